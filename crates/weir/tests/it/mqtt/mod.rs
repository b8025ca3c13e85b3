//! Weir's own MQTT listener, and the sources that it feeds.

mod listening;
mod mapping;

use crate::support::*;

/// With the listener's address.
fn listening(contract: &str) -> (Project, String) {
    let mut project = Project::new();
    project.write("c0.odcs.yaml", contract);
    let address = project.start_listening("127.0.0.1:0");
    (project, address)
}
