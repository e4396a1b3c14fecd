//! A round-robin TCP proxy, in the place of a Service.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Hands each connection to the next backend.
pub struct Proxy {
    /// Where it listens.
    pub address: SocketAddr,
    backends: Arc<Mutex<Vec<u16>>>,
    _task: JoinSet<()>,
}

impl Proxy {
    /// Starts it with no backend.
    pub async fn start(address: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let backends = Arc::new(Mutex::new(Vec::<u16>::new()));
        let mut task = JoinSet::new();
        let ports = backends.clone();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            for turn in 0_usize.. {
                let Ok((mut client, _)) = listener.accept().await else {
                    return;
                };
                let ports = ports.lock().clone();
                while connections.try_join_next().is_some() {}
                connections.spawn(async move {
                    let mut server =
                        TcpStream::connect(("127.0.0.1", *ports.get(turn % ports.len().max(1))?))
                            .await
                            .ok()?;
                    client
                        .set_nodelay(true)
                        .and(server.set_nodelay(true))
                        .ok()?;
                    tokio::io::copy_bidirectional(&mut client, &mut server)
                        .await
                        .ok()
                });
            }
        });
        Self {
            address,
            backends,
            _task: task,
        }
    }

    /// Adds the backend at a loopback port.
    pub fn add(&self, port: u16) {
        self.backends.lock().push(port);
    }

    /// As when a pod stops being ready: its open connections stay.
    pub fn remove(&self, port: u16) {
        self.backends.lock().retain(|backend| *backend != port);
    }
}
