//! Weir's own MQTT listener. It takes messages in, and is no broker: nothing passes from one client to another.

mod connection;
mod greeting;
mod lane;
mod memory;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_engine::{Engine, Role};
use weir_mqtt::{Socket, Wire};

/// For TLS and CONNECT together.
const GREETING_TIME: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: usize = 50_000;
/// Connections that may each be receiving a large packet at one time.
const MOST_LARGE_PACKETS: usize = 32;

pub struct MqttListener {
    pub socket: TcpListener,
    pub tls: Option<Arc<ServerConfig>>,
}

struct Hub {
    engine: Arc<Engine>,
    anonymous: Option<Role>,
    stopping: CancellationToken,
    lanes: lane::Lanes,
    memories: memory::Memories,
    large_packets: Arc<Semaphore>,
}

/// Returns once `stopping` is cancelled, and what was being stored has been acknowledged.
pub async fn serve_mqtt(
    listeners: Vec<MqttListener>,
    engine: Arc<Engine>,
    anonymous: Option<Role>,
    stopping: CancellationToken,
) {
    let (lanes, memories, large_packets) =
        (Default::default(), Default::default(), Semaphore::new(MOST_LARGE_PACKETS).into());
    let (hub, connections) =
        (Arc::new(Hub { engine, anonymous, stopping, lanes, memories, large_packets }), TaskTracker::new());
    let accept = async |MqttListener { mut socket, tls }| {
        // axum's `accept` waits and tries again when the process is out of files.
        while let Some((client, _)) = hub.stopping.run_until_cancelled(axum::serve::Listener::accept(&mut socket)).await
        {
            if connections.len() < MOST_CONNECTIONS {
                connections.spawn(hub.clone().attend(client, tls.clone()));
            }
        }
    };
    futures::future::join_all(listeners.into_iter().map(accept)).await;
    connections.close();
    let _ = tokio::time::timeout(crate::GRACE, connections.wait()).await;
}

impl Hub {
    async fn attend(self: Arc<Self>, socket: TcpStream, tls: Option<Arc<ServerConfig>>) {
        let _ = socket.set_nodelay(true);
        let greet = async {
            let socket: Box<dyn Socket> = match tls {
                Some(config) => Box::new(TlsAcceptor::from(config).accept(socket).await?),
                None => Box::new(socket),
            };
            self.greet(Wire::accept(socket).await?).await
        };
        match self.stopping.run_until_cancelled(tokio::time::timeout(GREETING_TIME, greet)).await {
            Some(Ok(Ok(connection))) => connection.run(&self).await,
            Some(Ok(Err(error))) => tracing::debug!(%error, "an MQTT client was not let in"),
            Some(Err(_)) | None => {}
        }
    }
}
