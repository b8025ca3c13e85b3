//! OpenLineage: jobs that run elsewhere join the graph, and Weir's pipelines are told to other catalogs.

mod export;
mod job;

pub use export::{Described, job_event};
pub use job::{Event, JOBS_CONTRACT, Job, own_name};

/// With `://` and the tenant's name after it, or alone, the namespace of a tenant's own datasets.
const NAMESPACE: &str = "weir";

fn namespace_of(tenant: &str) -> String {
    format!("{NAMESPACE}://{tenant}")
}
