//! Accepts the webhook's connections, and ends those that are a tenant's, that stall, or that
//! another replica would serve better.
//!
//! A Service moves only new connections away from an unready replica, and the API server keeps its
//! own for ever.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use kquota_webhook::LONGEST_WAIT;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::callers::Callers;
use super::health::Health;
use super::listener::accept;

const MAX_CONNECTIONS: u32 = 2048;
const MAX_HEADERS: usize = 64 << 10;
/// The time allowed for a handshake, and for a request's headers once they have begun. It equals
/// the webhooks' timeout: a busy API server can take seconds over either, and fails the write whose
/// connection is closed.
const STALL: Duration = Duration::from_secs(10);
/// The time allowed for the request that a connection has when the server closes.
const LAST_ANSWER: Duration = LONGEST_WAIT.saturating_add(Duration::from_secs(1));
/// Longer than the API server's own 90 s. If this end closed first, a request could be sent into
/// the closing connection, and the API server does not retry.
const IDLE: Duration = Duration::from_secs(120);

pub(super) struct Server {
    pub tls: TlsAcceptor,
    pub router: Router,
    pub callers: Callers,
    /// While it is not ready, each response asks the client to take its next request elsewhere.
    pub health: Arc<Health>,
    /// From then on nothing is accepted, and connections end after their present request.
    pub closing: CancellationToken,
}

/// What the connections of a server share.
struct Shared {
    server: Server,
    slots: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
enum Phase {
    Idle(Instant),
    Headers(Instant),
    Answering,
}

impl Server {
    /// Returns once it has closed and every connection has ended, or when the task of one has died.
    pub(super) async fn run(self, listener: TcpListener) -> Result<(), JoinError> {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        let shared = Arc::new(Shared {
            server: self,
            slots,
        });
        let mut connections = JoinSet::new();
        loop {
            let next = async {
                let slot = shared.slots.clone().acquire_owned().await;
                (slot, accept(&listener).await)
            };
            tokio::select! {
                () = shared.server.closing.cancelled() => break,
                Some(ended) = connections.join_next() => ended?,
                (slot, (stream, peer)) = next => {
                    let shared = shared.clone();
                    connections.spawn(async move {
                        shared.converse(stream, peer.ip()).await;
                        drop(slot);
                    });
                }
            }
        }
        drop(listener);
        while let Some(ended) = connections.join_next().await {
            ended?;
        }
        Ok(())
    }
}

impl Shared {
    async fn converse(&self, stream: TcpStream, peer: IpAddr) {
        if !self.server.callers.admits(peer).await {
            return;
        }
        let _ = stream.set_nodelay(true);
        let stream = match timeout(STALL, self.server.tls.accept(stream)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => return tracing::debug!(%error, "a TLS handshake failed"),
            Err(_) => return,
        };
        let phase = &Mutex::new(Phase::Idle(Instant::now()));
        let stream = InspectReader::new(stream, |_| {
            let mut phase = phase.lock();
            if let Phase::Idle(_) = *phase {
                *phase = Phase::Headers(Instant::now());
            }
        });
        let routes = &TowerToHyperService::new(self.server.router.clone());
        let service = service_fn(|request| async move {
            // A pod's address is stored a moment after the pod can use it.
            if self.server.callers.refuses(peer) {
                return Err(io::Error::from(io::ErrorKind::PermissionDenied));
            }
            *phase.lock() = Phase::Answering;
            let Ok(mut response) = routes.call(request).await;
            *phase.lock() = Phase::Idle(Instant::now());
            // An error may leave the body unread, and hyper then closes without a word.
            let is_error = !response.status().is_success();
            if is_error || !self.server.health.missing().is_empty() {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(response)
        });
        let mut builder = http1::Builder::new();
        builder.max_buf_size(MAX_HEADERS).header_read_timeout(None);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            () = self.should_end(phase, peer) => return,
            () = self.server.closing.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = timeout(LAST_ANSWER, connection).await;
    }

    /// Hyper's own timeout cannot tell an idle connection from one that stopped in the middle of
    /// its headers.
    async fn should_end(&self, phase: &Mutex<Phase>, peer: IpAddr) {
        loop {
            sleep(Duration::from_secs(1)).await;
            let phase = *phase.lock();
            match phase {
                _ if self.server.callers.refuses(peer) => return,
                Phase::Idle(since) if self.should_end_idle(since) => return,
                Phase::Headers(since) if since.elapsed() > STALL => return,
                _ => {}
            }
        }
    }

    /// A request can be sent into a closing connection, and then fails. So a replica that can
    /// decide never takes that risk to move a client, not even while it stops or is behind. A 429
    /// at least says why, and whether to try again.
    fn should_end_idle(&self, since: Instant) -> bool {
        let patience = if self.slots.available_permits() == 0 {
            STALL
        } else {
            IDLE
        };
        since.elapsed() > patience || self.server.health.is_blind()
    }
}
