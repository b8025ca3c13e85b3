use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use include_dir::{Dir, include_dir};
use weir_core::{Context, Result, clock};

use super::Status;
use super::serve::ServerOptions;
use crate::inbox::Inbox;
use crate::simulation::Plant;
use crate::{discovery, terminal};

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
    /// How much of the past the plant sends first
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration, value_name = "TIME")]
    history: Duration,
    /// A plant whose machines still wear, and whose sensors all work
    #[arg(long)]
    no_faults: bool,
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
        let faults_from = (!self.no_faults).then(|| first_start(&self.data)).transpose()?;
        let plant = Plant { seed: self.seed, history: self.history, faults_from };
        self.options.serve(&self.data, Some(&project), |connection, sign_in_link| {
            tokio::spawn(async {
                inbox.receive().await.inspect_err(|error| tracing::error!(%error, "the inbox stopped"))
            });
            let (project, data) = (project.clone(), self.data.clone());
            std::thread::spawn(move || {
                let welcome = || terminal::note(&welcome(&sign_in_link, &data, &project));
                if let Err(error) = connection.open().and_then(|client| plant.run(&client, welcome)) {
                    tracing::error!(%error, "the simulated plant stopped");
                }
            });
        })
    }
}

/// In seconds since 1970. It is kept, so that a restart sends the same readings again.
fn first_start(data: &Path) -> Result<i64> {
    let (path, now) = (data.join("demo-started"), clock::now_micros() / clock::MICROS_PER_SECOND);
    match std::fs::read_to_string(&path).ok().and_then(|text| text.parse().ok()) {
        Some(seconds) => Ok(seconds),
        None => std::fs::write(&path, now.to_string()).map(|()| now).context("starting the demo"),
    }
}

fn welcome(sign_in_link: &str, data: &Path, project: &Path) -> String {
    let find = if data == Path::new(discovery::DEMO_FOLDER) {
        String::new()
    } else {
        format!("  export WEIR_DATA={}\n", data.display())
    };
    let project = project.display();
    format!(
        "
A simulated plant is sending readings to Weir, and some are wrong. See them in the console:

  {sign_in_link}

Or in another terminal, in this folder:

{find}  weir streams
  weir sql 'select device_id, count(*) as n, round(avg(value), 1) as mean from readings group by 1 order by 1'
  weir sql 'select _property, _rule, count(*) as n from quarantine.readings group by 1, 2 order by n desc'
  weir tail readings

Some sensors are stuck, lying or silent. No rule says so; Weir has learnt what is normal:

  weir status
  weir sql 'select device_id, test, count(*) as n, min(reason) as reason from flags.readings group by 1, 2 order by n desc'

Its machines wear out. Pipelines judge each of them every minute, and their mail and push alerts are shown here:

  weir pipelines
  weir sql 'select machine, minute, cycle_seconds, dust, verdict from maintenance order by minute desc limit 9'

Devices, machines and buildings are entities, which FIWARE's clients can read too. Each shows how it is doing:

  weir sql 'select id, isSilent from entities.Device order by 2 desc limit 5'
  weir sql 'select name, maintenance from entities.ManufacturingMachine'

The oven runs hotter than its contract allows. Raise `maximum` to 300 in {project}/contracts/readings.odcs.yaml, then:

  weir plan {project} && weir apply {project} && weir replay readings

The oven's readings get in; those with other faults stay in quarantine. Ctrl-C stops the demo."
    )
}
