//! The PostgreSQL wire protocol, for reading. The SQL is Weir's own; only the questions that tools ask of PostgreSQL's
//! catalog are translated.

mod answer;
mod catalog;
mod command;
mod connection;
mod parameters;
mod prepared;
mod rows;
mod settings;
mod sign_in;
mod types;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use pgwire::api::{ConnectionManager, RandomPidSecretKeyGenerator};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use weir_engine::{Engine, Role};

const MOST_CONNECTIONS: usize = 1000;

struct Server {
    engine: Arc<Engine>,
    anonymous: Option<Role>,
    /// How long a client may take to sign in, or leave an answer unread.
    patience: Duration,
    keys: RandomPidSecretKeyGenerator,
    running: Arc<ConnectionManager>,
}

/// Serves until it is dropped, which closes every connection.
pub async fn serve(listener: TcpListener, engine: Arc<Engine>, anonymous: Option<Role>, patience: Duration) {
    let running = Arc::new(ConnectionManager::new());
    let server = Arc::new(Server { engine, anonymous, patience, keys: Default::default(), running });
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                while connections.try_join_next().is_some() {}
                let (server, has_room) = (server.clone(), connections.len() < MOST_CONNECTIONS);
                connections.spawn(async move {
                    let conversation = connection::converse(server.clone(), socket, has_room);
                    if let Err(error) = server.engine.among_queries(conversation).await {
                        tracing::debug!(%error, "a PostgreSQL client's connection ended");
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a PostgreSQL client");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}
