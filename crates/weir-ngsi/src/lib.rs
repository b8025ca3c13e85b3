//! NGSI-LD and NGSIv2, over one entity store. A [`Broker`] is one tenant's, and answers whole HTTP requests.

mod broker;
mod call;
mod courier;
mod fault;
mod host;
mod ld;
mod page;
mod registrations;
mod shape;
mod subscriptions;
mod v2;

pub use broker::{Broker, Options};
pub use call::{Api, Reply};
pub use host::{Caller, Host, Need};
pub use ld::Declared;
pub use subscriptions::Subscriber;
