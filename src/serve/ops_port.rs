//! Accepts the connections of probes and scrapers.
//!
//! The port takes both plain HTTP and TLS. A scraper's token needs TLS. The probes need neither,
//! and keep working in Deployments and health checks that call them in plain HTTP.

use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::listener::accept;
use super::ops::Transport;

/// The first byte of a TLS handshake. No HTTP request starts with it.
const TLS_HANDSHAKE: u8 = 0x16;
/// Each connection serves one request, within this time.
const LIFETIME: Duration = Duration::from_secs(30);
/// Any pod can connect. Past either limit the oldest connection is closed, so that a tenant can
/// neither fill the replica's memory nor keep a probe or a scraper waiting.
const MOST_CONNECTIONS: usize = 256;
const MOST_OF_ONE_PEER: usize = 16;
const MAX_HEADERS: usize = 32 << 10;

/// Connections end when this is dropped.
pub(super) async fn serve(listener: TcpListener, tls: TlsAcceptor, router: Router) -> Infallible {
    let mut connections = JoinSet::new();
    let mut oldest_first = Vec::<(IpAddr, AbortHandle)>::new();
    loop {
        let (stream, peer) = accept(&listener).await;
        while connections.try_join_next().is_some() {}
        oldest_first.retain(|(_, connection)| !connection.is_finished());
        if let Some(index) = to_close(&oldest_first, peer.ip()) {
            let (_, connection) = oldest_first.remove(index);
            connection.abort();
        }
        let conversation = converse(stream, tls.clone(), router.clone());
        let connection = connections.spawn(timeout(LIFETIME, conversation));
        oldest_first.push((peer.ip(), connection));
    }
}

/// The connection that must make room for a new one from `peer`, if any must.
fn to_close(oldest_first: &[(IpAddr, AbortHandle)], peer: IpAddr) -> Option<usize> {
    let peers = || oldest_first.iter().map(|(address, _)| *address);
    if peers().filter(|address| *address == peer).count() >= MOST_OF_ONE_PEER {
        peers().position(|address| address == peer)
    } else {
        (oldest_first.len() >= MOST_CONNECTIONS).then_some(0)
    }
}

async fn converse(stream: TcpStream, tls: TlsAcceptor, router: Router) -> std::io::Result<()> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first == [TLS_HANDSHAKE] {
        answer(tls.accept(stream).await?, router, Transport::Tls).await
    } else {
        answer(stream, router, Transport::Plain).await
    }
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    transport: Transport,
) -> std::io::Result<()> {
    let service = TowerToHyperService::new(router.layer(Extension(transport)));
    let mut builder = http1::Builder::new();
    builder.keep_alive(false);
    builder.max_buf_size(MAX_HEADERS).header_read_timeout(None);
    let served = builder.serve_connection(TokioIo::new(stream), service);
    served.await.map_err(std::io::Error::other)
}
