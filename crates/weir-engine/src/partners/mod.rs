//! Partners: senders from outside, each with a token for its own streams.

mod description;
mod receipts;
mod scope;
mod scorecard;
mod terms;

pub use scorecard::PartnerScore;
