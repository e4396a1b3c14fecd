//! Accepts TLS connections, and ends those that stall.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: u32 = 2048;
const MAX_HEADERS: usize = 64 << 10;
/// For a handshake, and for a request's headers once they have begun.
const STALL: Duration = Duration::from_secs(5);
/// Longer than the API server's own 90 s. If this end closed first, a request could be sent into the closing
/// connection, and the API server does not retry.
const IDLE: Duration = Duration::from_secs(120);

pub struct Server {
    pub tls: TlsAcceptor,
    pub router: Router,
    /// From then on each response asks the client to take its next request elsewhere.
    pub draining: CancellationToken,
    /// From then on nothing is accepted, and connections end after their present request.
    pub closing: CancellationToken,
}

#[derive(Clone, Copy)]
enum Phase {
    Idle(Instant),
    Headers(Instant),
    Answering,
}

impl Server {
    /// Returns once it has closed and every connection has ended.
    pub async fn run(self, listener: TcpListener) {
        let (server, slots) = (Arc::new(self), Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)));
        let accept = async {
            while let Ok(slot) = slots.clone().acquire_owned().await {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        let (server, slots) = (server.clone(), slots.clone());
                        tokio::spawn(async move {
                            server.converse(stream, &slots).await;
                            drop(slot);
                        });
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        server.closing.run_until_cancelled(accept).await;
        drop(listener);
        let _ = slots.acquire_many(MAX_CONNECTIONS).await;
    }

    async fn converse(&self, stream: TcpStream, slots: &Semaphore) {
        let _ = stream.set_nodelay(true);
        let stream = match timeout(STALL, self.tls.accept(stream)).await {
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
        let routes = &TowerToHyperService::new(self.router.clone());
        let service = service_fn(|request| async move {
            *phase.lock() = Phase::Answering;
            let Ok(mut response) = routes.call(request).await;
            *phase.lock() = Phase::Idle(Instant::now());
            if self.draining.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        });
        let mut builder = http1::Builder::new();
        builder.max_buf_size(MAX_HEADERS).header_read_timeout(None);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            () = stalled(phase, slots) => return,
            () = self.closing.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = timeout(STALL, connection).await;
    }
}

/// Hyper's own timeout cannot tell an idle connection from one that stopped in the middle of its headers.
async fn stalled(phase: &Mutex<Phase>, slots: &Semaphore) {
    loop {
        sleep(Duration::from_secs(1)).await;
        let patience = if slots.available_permits() == 0 { STALL } else { IDLE };
        match *phase.lock() {
            Phase::Idle(since) if since.elapsed() > patience => return,
            Phase::Headers(since) if since.elapsed() > STALL => return,
            _ => {}
        }
    }
}
