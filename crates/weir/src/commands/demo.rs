use std::path::{Path, PathBuf};

use clap::Args;
use include_dir::{Dir, include_dir};
use weir_core::{Context, Result};

use super::Status;
use super::serve::ServerOptions;
use crate::inbox::Inbox;
use crate::{discovery, simulation, terminal};

static PLANT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../examples/plant");

/// Run a server that a simulated plant sends readings to, faults included
#[derive(Args)]
#[command(after_help = "Example:\n  weir demo")]
pub struct Demo {
    /// Where the demo's data and a copy of its project are kept
    #[arg(long, default_value = discovery::DEMO_FOLDER, value_name = "DIR")]
    data: PathBuf,
    /// The same seed gives the same reading at the same time
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    options: ServerOptions,
}

impl Demo {
    pub fn run(self) -> Result<Status> {
        // An existing copy is the user's to edit.
        let project = self.data.join("project");
        if !project.exists() {
            let copied = std::fs::create_dir_all(&project).and_then(|()| PLANT.extract(&project));
            copied.or_invalid(format_args!("cannot write {}", project.display()))?;
        }
        let inbox = Inbox::open(&project, self.data.join("inbox"))?;
        self.options.serve(&self.data, Some(&project), |connection| {
            tokio::spawn(async {
                inbox.receive().await.inspect_err(|error| tracing::error!(%error, "the inbox stopped"))
            });
            let (seed, project, data) = (self.seed, project.clone(), self.data.clone());
            std::thread::spawn(move || {
                let url = connection.url.clone().unwrap_or_default();
                let welcome = || terminal::note(&welcome(&url, &data, &project));
                if let Err(error) =
                    connection.open().and_then(|client| simulation::run(&client, &project, seed, welcome))
                {
                    tracing::error!(%error, "the simulated plant stopped");
                }
            });
        })
    }
}

fn welcome(url: &str, data: &Path, project: &Path) -> String {
    let find = if data == Path::new(discovery::DEMO_FOLDER) {
        String::new()
    } else {
        format!("  export WEIR_DATA={}\n", data.display())
    };
    let project = project.display();
    format!(
        "
Weir is at {url}. A simulated plant is sending readings to it, and some are wrong.
In another terminal, in this folder:

{find}  weir streams
  weir sql 'select device_id, count(*) as n, round(avg(value), 1) as mean from readings group by 1 order by 1'
  weir sql 'select _property, _rule, count(*) as n from quarantine.readings group by 1, 2 order by n desc'
  weir tail readings

Its machines wear out. Pipelines judge each of them every minute, and their mail and push alerts are shown here:

  weir pipelines
  weir sql 'select machine, minute, cycle_seconds, dust, verdict from maintenance order by minute desc limit 9'

The oven runs hotter than its contract allows. Raise `maximum` to 300 in {project}/contracts/readings.odcs.yaml, then:

  weir plan {project} && weir apply {project} && weir replay readings

The oven's readings get in; those with other faults stay in quarantine. Ctrl-C stops the demo."
    )
}
