//! A webhook other than kquota, which gives every pod the same answer.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::objects::{labelled, object, pod};
use crate::{ControlPlane, eventually, free_port};

/// Answers reviews with kquota's TLS settings, and with the API server's own certificate from
/// `folder`.
pub async fn serve(port: u16, folder: PathBuf, allowed: bool) {
    respond(port, folder, json!({"allowed": allowed}), Duration::ZERO).await;
}

async fn respond(port: u16, folder: PathBuf, response: Value, delay: Duration) {
    let chain = vec![CertificateDer::from_pem_file(folder.join("serving.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("serving.key")).unwrap();
    let builder = rustls::ServerConfig::builder_with_provider(crate::tls_provider());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let mut config = builder
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    config.send_tls13_tickets = 0;
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));

    let answer = async move |Json(review): Json<Value>| {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let mut response = response.clone();
        response["uid"] = review["request"]["uid"].clone();
        Json(
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
        )
    };
    let router = Router::new().route("/", post(answer));
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let tls = tls.clone();
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true).ok()?;
            let stream = TokioIo::new(tls.accept(stream).await.ok()?);
            hyper::server::conn::http1::Builder::new()
                .serve_connection(stream, service)
                .await
                .ok()
        });
    }
}

/// Sends the creates of pods to what [`serve`] runs on `port`.
pub fn configuration(name: &str, port: u16, folder: &Path) -> Value {
    let bundle = k8s_openapi::ByteString(std::fs::read(folder.join("serving.crt")).unwrap());
    let mut configuration = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        name,
        Value::Null,
    );
    configuration["webhooks"] = json!([{
        "name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun",
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": bundle},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    }]);
    configuration
}

/// Denies every pod whose `app` label is `app`, until the result is dropped.
pub async fn deny(plane: &ControlPlane, app: &str) -> JoinSet<()> {
    let port = free_port();
    let mut server = JoinSet::new();
    server.spawn(serve(port, plane.folder().into(), false));
    let mut policy = configuration("policy", port, plane.folder());
    policy["webhooks"][0]["objectSelector"] = json!({"matchLabels": {"app": app}});
    plane.client.create([policy]).await;

    let trial = labelled(pod("default/trial", "1"), "app", app);
    let is_denied = async || {
        let result = plane
            .client
            .send("POST", "/api/v1/namespaces/default/pods?dryRun=All", &trial)
            .await;
        result.is_err_and(|refused| refused.message.contains("denied the request"))
    };
    eventually(true, is_denied).await;
    server
}

/// Admits every pod after `delay`, until the result is dropped.
pub async fn admit_slowly(plane: &ControlPlane, delay: Duration) -> JoinSet<()> {
    let response = json!({"allowed": true, "warnings": ["slow"]});
    let port = free_port();
    let mut server = JoinSet::new();
    server.spawn(respond(port, plane.folder().into(), response, delay));
    let slow = configuration("slow", port, plane.folder());
    plane.client.create([slow]).await;

    let trial = pod("default/trial", "1");
    let is_called = async || {
        let path = "/api/v1/namespaces/default/pods?dryRun=All";
        let warnings = plane.client.warnings("POST", path, &trial).await;
        warnings.is_ok_and(|warnings| !warnings.is_empty())
    };
    eventually(true, is_called).await;
    server
}

/// Adds this container to every pod, until the result is dropped.
pub async fn inject(plane: &ControlPlane, container: Value) -> JoinSet<()> {
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": container}]);
    let patch = k8s_openapi::ByteString(patch.to_string().into());
    let response = json!({"allowed": true, "patchType": "JSONPatch", "patch": patch});
    let port = free_port();
    let mut server = JoinSet::new();
    server.spawn(respond(
        port,
        plane.folder().into(),
        response,
        Duration::ZERO,
    ));
    let mut injector = configuration("injector", port, plane.folder());
    injector["kind"] = json!("MutatingWebhookConfiguration");
    plane.client.create([injector]).await;

    let trial = pod("default/trial", "1");
    let is_injected = async || {
        let result = plane
            .client
            .send("POST", "/api/v1/namespaces/default/pods?dryRun=All", &trial)
            .await;
        result.is_ok_and(|stored| stored["spec"]["containers"][1].is_object())
    };
    eventually(true, is_injected).await;
    server
}
