//! Opens a replica's ports.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;

/// The API server opens a connection for each request in flight.
const BACKLOG: u32 = 1024;

/// A bound port. It stays open while a replica starts over, so no other program can take it.
pub(super) struct Port {
    socket: std::net::TcpListener,
}

impl Port {
    pub(super) async fn open(address: SocketAddr) -> anyhow::Result<Self> {
        let socket = bind(address).await.and_then(TcpListener::into_std);
        let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { socket })
    }

    pub(super) fn listener(&self) -> io::Result<TcpListener> {
        TcpListener::from_std(self.socket.try_clone()?)
    }
}

/// The next connection. A failure is usually a lack of file descriptors, which passes.
pub(super) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// `[::]` means every address of either family, as an empty host does in Go. One Deployment must
/// serve clusters of both, and nodes whose kernel has no IPv6.
async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    if address.ip() != Ipv6Addr::UNSPECIFIED {
        return TcpListener::bind(address).await;
    }
    let Ok(socket) = Socket::new(Domain::IPV6, Type::STREAM, None) else {
        return TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await;
    };
    socket.set_only_v6(false)?;
    socket.set_nonblocking(true)?;
    let socket = TcpSocket::from_std_stream(socket.into());
    // A restarted container must not wait for its former connections to time out.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
