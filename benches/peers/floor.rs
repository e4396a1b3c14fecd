//! A webhook that allows everything: the least that any webhook can cost.

use std::path::Path;
use std::sync::Arc;

use axum::routing::post;
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// It has kquota's TLS settings, and the API server's own certificate.
pub async fn serve(port: u16, folder: &Path) {
    let chain = vec![CertificateDer::from_pem_file(folder.join("serving.crt")).unwrap()];
    let builder = rustls::ServerConfig::builder_with_provider(kquota_testkit::tls_provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let mut config = builder
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(folder.join("serving.key")).unwrap())
        .unwrap();
    (config.alpn_protocols, config.send_tls13_tickets) = (vec![b"http/1.1".to_vec()], 0);
    let allow = async |Json(review): Json<Value>| {
        Json(
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": review["request"]["uid"], "allowed": true}}),
        )
    };
    let (tls, router) = (tokio_rustls::TlsAcceptor::from(Arc::new(config)), Router::new().route("/", post(allow)));
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, service) = (tls.clone(), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            stream.set_nodelay(true).ok()?;
            let stream = TokioIo::new(tls.accept(stream).await.ok()?);
            hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
        });
    }
}
