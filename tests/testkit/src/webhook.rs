//! A webhook other than kquota, for the creates of pods.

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
    respond(port, folder, json!({"allowed": allowed}), at_once).await;
}

async fn at_once(_namespace: String) {}

/// Gives every review the same `response`, once `wait` has returned for its namespace.
async fn respond<F: Future<Output = ()> + Send>(
    port: u16,
    folder: PathBuf,
    response: Value,
    wait: impl Fn(String) -> F + Clone + Send + Sync + 'static,
) {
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

    let answer = move |Json(review): Json<Value>| async move {
        wait(review["request"]["namespace"].as_str().unwrap().into()).await;
        let mut response = response;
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
    server.spawn(respond(port, plane.folder().into(), response, move |_| {
        tokio::time::sleep(delay)
    }));
    let slow = configuration("slow", port, plane.folder());
    plane.client.create([slow]).await;
    wait_for_warning(plane, &pod("default/trial", "1")).await;
    server
}

/// Holds each pod whose `app` label is `app` until `wait` has returned for its namespace. That is
/// before any quota is asked.
pub async fn hold<F: Future<Output = ()> + Send + 'static>(
    plane: &ControlPlane,
    app: &str,
    wait: impl Fn(String) -> F + Clone + Send + Sync + 'static,
) -> JoinSet<()> {
    let response = json!({"allowed": true, "warnings": ["held"]});
    let port = free_port();
    let mut server = JoinSet::new();
    server.spawn(respond(port, plane.folder().into(), response, wait));
    let mut holder = configuration("holder", port, plane.folder());
    holder["kind"] = json!("MutatingWebhookConfiguration");
    holder["webhooks"][0]["objectSelector"] = json!({"matchLabels": {"app": app}});
    holder["webhooks"][0]["timeoutSeconds"] = json!(30);
    plane.client.create([holder]).await;
    wait_for_warning(plane, &labelled(pod("default/trial", "1"), "app", app)).await;
    server
}

async fn wait_for_warning(plane: &ControlPlane, trial: &Value) {
    let is_called = async || {
        let path = "/api/v1/namespaces/default/pods?dryRun=All";
        let warnings = plane.client.warnings("POST", path, trial).await;
        warnings.is_ok_and(|warnings| !warnings.is_empty())
    };
    eventually(true, is_called).await;
}

/// Adds this container to every pod, until the result is dropped.
pub async fn inject(plane: &ControlPlane, container: Value) -> JoinSet<()> {
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": container}]);
    let patch = k8s_openapi::ByteString(patch.to_string().into());
    let response = json!({"allowed": true, "patchType": "JSONPatch", "patch": patch});
    let port = free_port();
    let mut server = JoinSet::new();
    server.spawn(respond(port, plane.folder().into(), response, at_once));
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
