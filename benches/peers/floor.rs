//! A webhook that allows everything: the least that any webhook can cost.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::routing::post;
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// It ends if its watch does, so that the creates fail and are not measured without one.
pub async fn serve(port: u16, kubeconfig: &Path, watch: Option<&str>) {
    let webhook = tokio::spawn(allow_all(port, kubeconfig.parent().unwrap().into()));
    match watch {
        Some(media) => discard_pods(kubeconfig, media).await,
        None => webhook.await.unwrap(),
    }
}

/// It has kquota's TLS settings, and the API server's own certificate.
async fn allow_all(port: u16, folder: PathBuf) {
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

/// The least that knowing of each stored pod can cost.
async fn discard_pods(kubeconfig: &Path, media: &str) {
    let client = kube::Client::try_from(kube::config::Kubeconfig::read_from(kubeconfig).unwrap()).unwrap();
    let request =
        http::Request::get("/api/v1/pods?watch=true&resourceVersion=0").header("accept", media).body(Vec::new());
    let events = client.request_stream(request.unwrap()).await.unwrap();
    futures::io::copy_buf(events, &mut futures::io::sink()).await.unwrap();
}
