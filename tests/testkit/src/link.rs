//! The network between one replica and the API server, which can go silent as a firewall or a NAT
//! makes it.

use std::path::PathBuf;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::ControlPlane;

/// A TCP proxy to the API server.
pub struct Link {
    /// Reaches the API server through this link, as kquota's ServiceAccount.
    pub kubeconfig: PathBuf,
    /// Each change silences the open connections. The value says whether new ones work.
    works: watch::Sender<bool>,
    _task: JoinSet<()>,
}

impl Link {
    /// Starts it on a free loopback port.
    pub async fn start(plane: &ControlPlane) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let kubeconfig = plane.kubeconfig_through(port).await;
        let works = watch::Sender::new(true);
        let server_port = plane.port();
        let state = works.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, server_port, state.subscribe()));
            }
        });
        Self {
            kubeconfig,
            works,
            _task: task,
        }
    }

    /// Open connections carry nothing more, and are not closed. New ones work.
    pub fn silence(&self) {
        self.works.send_replace(true);
    }

    /// As [`Link::silence`], and new connections are silent too, until that is called.
    pub fn cut(&self) {
        self.works.send_replace(false);
    }
}

async fn carry(mut client: TcpStream, server_port: u16, mut works: watch::Receiver<bool>) {
    let Ok(mut server) = TcpStream::connect(("127.0.0.1", server_port)).await else {
        return;
    };
    if *works.borrow_and_update() {
        tokio::select! {
            _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return,
            _ = works.changed() => {}
        }
    }
    std::future::pending::<()>().await;
}
