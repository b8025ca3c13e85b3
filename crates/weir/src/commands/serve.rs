use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;
use weir_console::Console;
use weir_core::{Context, ErrorKind, Result};
use weir_engine::{Engine, EngineOptions, Role};
use weir_sink::{AddressRule, ForTenant, Grants, SecretSource};
use weir_stream::StreamOptions;

use super::Status;
use crate::client::Connection;
use crate::discovery::{self, Announcement};
use crate::project;
use crate::terminal::{self, TextOrJson};

/// Run the server
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir serve .\n\nThe admin token is WEIR_ADMIN_TOKEN, or else admin.token in the data folder."
)]
pub struct Serve {
    /// A folder whose contracts and pipelines are applied to the default tenant at start
    project: Option<PathBuf>,
    /// Where everything is stored [default: .weir in the project, or in this folder]
    #[arg(long, env = "WEIR_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    options: ServerOptions,
}

#[derive(Args)]
pub struct ServerOptions {
    /// Port 0 takes any free one
    #[arg(long, env = "WEIR_LISTEN", default_value = "127.0.0.1:7400", value_name = "ADDR")]
    listen: String,
    /// Give requests with no token this role in the default tenant: producer, viewer, editor or admin
    #[arg(long, value_name = "ROLE")]
    anonymous: Option<Role>,
    /// Also answer PostgreSQL clients here, such as at 127.0.0.1:5432. They can only read, and a token is their password
    #[arg(long, env = "WEIR_PG", value_name = "ADDR")]
    pg: Option<String>,
    /// How often new records go from the log to the Delta tables
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    flush_every: Duration,
    /// Where files older than a contract's `archiveAfter` go: s3://BUCKET/PREFIX, with keys from AWS_* variables
    #[arg(long, env = "WEIR_ARCHIVE", value_name = "URL")]
    archive: Option<String>,
    /// How long a table file stays once it is replaced, expired or archived, for queries that are still reading it
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration, value_name = "TIME")]
    keep_old_files: Duration,
    /// Memory for all running queries together, beyond which they spill to disk
    #[arg(long, default_value_t = 2048, value_name = "MIB")]
    query_memory: u32,
    /// Memory for what sensor tests learn, about 2 KB for each property of each series. Further series are not tested
    #[arg(long, default_value_t = 2048, value_name = "MIB")]
    sensor_memory: u32,
    /// Stop a query that runs for longer
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration, value_name = "TIME")]
    query_timeout: Duration,
    /// Drop a client that sends nothing, or reads nothing of its answer, for this long
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration, value_name = "TIME")]
    client_timeout: Duration,
    /// Let connectors use the secret NAME, from that environment variable or a file. A grant is for the tenant
    /// `default`, unless it starts with TENANT= or *=
    #[arg(long, value_name = "NAME[:FILE]")]
    grant_secret: Vec<ForTenant<SecretSource>>,
    /// Let editors' connectors call `public` addresses, a host, an IP address or a network, perhaps with :PORT
    #[arg(long, value_name = "ADDRESS")]
    grant_address: Vec<ForTenant<AddressRule>>,
    /// Let editors' connectors write in this folder
    #[arg(long, value_name = "DIR")]
    grant_folder: Vec<ForTenant<PathBuf>>,
    #[command(flatten)]
    mqtt: super::mqtt_options::MqttOptions,
    #[command(flatten)]
    ngsi: super::ngsi_options::NgsiOptions,
    /// WEIR_LOG sets the level, such as `debug`
    #[arg(long, env = "WEIR_LOG_FORMAT", value_enum, default_value = "text")]
    log_format: TextOrJson,
}

impl Serve {
    pub fn run(self) -> Result<Status> {
        let data = self.data.unwrap_or_else(|| folder_of(self.project.as_deref()).join(discovery::DATA_FOLDER));
        self.options.serve(&data, self.project.as_deref(), |_, sign_in_link| {
            // The link lets its holder in, so it is for the operator's eyes and not for a log.
            if std::io::stderr().is_terminal() {
                terminal::note(&format!("Open the console: {sign_in_link}"));
            }
        })
    }
}

impl ServerOptions {
    /// Serves until told to stop. `on_ready` is given the way in for clients, and a link that signs in to the console.
    pub fn serve(
        &self,
        data: &Path,
        project: Option<&Path>,
        on_ready: impl FnOnce(Connection, String),
    ) -> Result<Status> {
        refuse_huge_pages();
        self.start_logging();
        // Each connection and each key index is an open file.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let runtime = runtime()?;
        let outcome = runtime.block_on(self.run(data, project, on_ready));
        runtime.shutdown_background();
        outcome.map(|()| Status::Passed)
    }

    async fn run(&self, data: &Path, project: Option<&Path>, on_ready: impl FnOnce(Connection, String)) -> Result<()> {
        let resources = project.map(project::resources).transpose()?;
        let checks = project.map(project::scheduled_checks).transpose()?;
        let options = EngineOptions {
            streams: StreamOptions {
                flush_every: self.flush_every.max(Duration::from_millis(10)),
                keep_old_files: self.keep_old_files,
                archive: self.archive.as_deref().map(weir_connect::s3::archive).transpose()?,
                ..StreamOptions::default()
            },
            query_memory_bytes: (self.query_memory as usize) << 20,
            query_timeout: self.query_timeout,
            sensor_memory_bytes: (self.sensor_memory as usize) << 20,
            runs_pipelines: true,
            listens_to_mqtt: self.mqtt.listens(),
            grants: Grants::new(&self.grant_secret, &self.grant_folder, &self.grant_address, folder_of(project))?,
            ngsi: self.ngsi.read()?,
        };
        let engine = Engine::open(data, options).await?;
        let token = discovery::admin_token(engine.folder())?;
        engine.admit_operator(&token)?;
        if let Some(resources) = resources {
            let applied = engine.session_as(Role::Admin, "operator", None)?.apply(resources).await;
            if let Some(applied) = unless_hindered(applied, "the project's changes are not applied")? {
                applied.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
                tracing::info!(streams = applied.streams.len(), "read the project");
            }
        }

        let client_timeout = self.client_timeout.clamp(Duration::from_secs(1), Duration::from_secs(u32::MAX.into()));
        let mut postgres = JoinSet::new();
        if let Some(address) = &self.pg {
            let listener = listen(address, "--pg").await?;
            tracing::info!(address = %listener.local_addr().context("listening")?, "answering PostgreSQL clients");
            postgres.spawn(weir_pg::serve(listener, engine.clone(), self.anonymous, client_timeout));
        }
        let listener = listen(&self.listen, "--listen").await?;
        let address = listener.local_addr().context("listening")?;
        let reachable = if address.ip().is_unspecified() {
            SocketAddr::new(Ipv4Addr::LOCALHOST.into(), address.port())
        } else {
            address
        };
        let (url, stopping) = (format!("http://{reachable}"), CancellationToken::new());
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let (mut signals, stopping) = (signal(kind).context("listening for signals")?, stopping.clone());
            tokio::spawn(async move { signals.recv().await.inspect(|()| stopping.cancel()) });
        }
        let mqtt = weir_server::serve_mqtt(self.mqtt.bind().await?, engine.clone(), self.anonymous, stopping.clone());
        let mqtt = tokio::spawn(mqtt);
        let _announced =
            unless_hindered(Announcement::new(engine.folder(), &url), "clients need WEIR_URL and WEIR_TOKEN")?;
        tracing::info!(url, console = format!("{url}/console"), data = %engine.folder().display(), "ready");
        let console = Console::new(engine.clone(), self.anonymous);
        let sign_in_link = format!("{url}{}", console.invite(&token));
        let connection = Connection { url: Some(url), token: Some(token), ..Connection::default() };
        checks.into_iter().flatten().for_each(|check| check.start(connection.clone()));
        on_ready(connection, sign_in_link);

        tokio::select! {
            () = weir_server::serve(listener, engine.clone(), console.router(), self.anonymous, client_timeout, stopping) => {}
            failure = engine.failure() => return Err(failure.hint("all that was acknowledged is safe; see to the disk, and start again")),
        }
        mqtt.await.context("stopping")?;
        postgres.shutdown().await;
        unless_hindered(engine.close().await, "the newest records stay in the log")?;
        tracing::info!("stopped");
        Ok(())
    }

    fn start_logging(&self) {
        let level = std::env::var("WEIR_LOG").unwrap_or_else(|_| "info".to_owned());
        let filter = EnvFilter::new(if level.contains('=') { level } else { format!("error,opcua=off,weir={level}") });
        let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
        match self.log_format {
            TextOrJson::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
            TextOrJson::Json => logger.json().flatten_event(true).init(),
        }
    }
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_all().thread_stack_size(weir_sql::STACK_BYTES).build().context("starting threads")
}

pub(super) async fn listen(address: &str, option: &str) -> Result<TcpListener> {
    let listening = TcpListener::bind(address).await.or_invalid(format_args!("cannot listen on {address}"));
    listening.map_err(|error| error.hint(format!("choose another address with {option}")))
}

fn folder_of(project: Option<&Path>) -> &Path {
    project.filter(|project| project.is_dir()).unwrap_or(Path::new("."))
}

/// A full disk, or an archive that is away, must not keep the server from starting to answer queries, or from stopping.
fn unless_hindered<T>(outcome: Result<T>, consequence: &str) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::DiskFull => {
            tracing::warn!(%error, "the disk is full, so {consequence}");
            Ok(None)
        }
        Err(error) if error.kind == ErrorKind::Unavailable => {
            tracing::warn!("{error}, so {consequence}");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// The allocator asks for 2 MiB pages. They suit a check, which fills them; in a server each thread's few bytes hold one.
#[allow(unsafe_code)]
fn refuse_huge_pages() {
    #[cfg(target_os = "linux")]
    // SAFETY: this option takes only numbers, and touches none of the process's memory.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_u64, 0_u64, 0_u64, 0_u64);
    }
}
