//! What leaves Weir: alerts, deliveries and lookups.
//!
//! A [`Watcher`] turns a stream's changes into episodes in `system.alerts`. A [`Courier`] takes those, or a stream's
//! changes, to one connector, and records how it went in `system.deliveries`. A [`Fetcher`] fills a lookup's stream.
//! Each reaches the network, files and secrets only through a [`Permit`].

mod alert;
mod broker;
mod call;
mod connector;
mod delivery;
mod follower;
mod grants;
mod http;
#[cfg(feature = "kafka")]
pub mod kafka;
mod lookup;
mod outlet;
pub mod records;
mod registry;
mod spec;
mod template;
mod tls;

pub use alert::{ALERTS_CONTRACT, Herald, Watch, Watcher, check_alert};
pub use broker::{Broker, BrokerSettings};
pub use call::Calls;
pub use connector::{Connector, Use, typed_settings};
pub use delivery::{Attempts, Courier, DELIVERIES_CONTRACT, Delivery, Route, State, Stretch, Tally};
pub use grants::{AddressRule, ForTenant, Grants, Permit, Secret, SecretSource, Text, Vault};
pub use http::{headers as granted_headers, retry_after, url as granted_url};
pub use lookup::{Failing, Fetch, Fetcher, lookup_object};
pub use outlet::{Failure, first_that_answers};
pub use registry::{OpenRegistry, Registry};
pub use spec::{Alert, Field, FieldType, Lookup, Span};
pub use tls::{Pems, Tls, server_config};
