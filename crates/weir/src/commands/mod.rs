pub mod access;
pub mod advise;
pub mod apply;
pub mod backup;
pub mod catalog;
pub mod check;
mod connector_test;
pub mod connectors;
pub mod demo;
pub mod diff;
pub mod docs;
pub mod doctor;
pub mod exchange;
pub mod forecast;
pub mod incidents;
pub mod infer;
pub mod lineage;
pub mod lint;
mod mqtt_options;
mod ngsi_options;
pub mod partners;
pub mod pipelines;
pub mod profile;
pub mod push;
pub mod queries;
pub mod rename;
pub mod replay;
pub mod retract;
pub mod serve;
pub mod sql;
pub mod status;
pub mod streams;
pub mod tail;
pub mod templates;
pub mod test;
pub mod trace;

/// The exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Passed = 0,
    /// The data or the contract.
    Failed = 1,
    CouldNotRun = 2,
}

impl Status {
    pub fn failed_if(has_failed: bool) -> Self {
        if has_failed { Self::Failed } else { Self::Passed }
    }
}
