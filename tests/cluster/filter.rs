//! A way to a real API server, on which some calls are answered in its place.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use kquota_testkit::ControlPlane;
use kube::config::Kubeconfig;
use serde_json::json;
use tokio::task::JoinSet;

use crate::file;

/// Answers a call in the API server's place, or lets it pass.
pub(crate) type Filter = Arc<dyn Fn(&str) -> Option<Response> + Send + Sync>;

/// The router passes calls on as the user of `kubeconfig`.
fn filtered(kubeconfig: &Path, filter: Filter) -> Router {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    let real = kube::Client::try_from(kubeconfig).unwrap();
    Router::new().fallback(async move |request: Request| {
        let (head, body) = request.into_parts();
        if let Some(answer) = filter(&format!("{} {}", head.method, head.uri)) {
            return answer;
        }
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let request = http::Request::from_parts(head, body.into());
        real.send(request).await.unwrap().map(Body::new)
    })
}

/// Serves that router until the tasks are dropped, and returns a kubeconfig for it.
pub(crate) async fn serve_filtered(
    plane: &ControlPlane,
    user: &Path,
    filter: Filter,
) -> (PathBuf, JoinSet<io::Result<()>>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "filter",
        "clusters": [{"name": "filter", "cluster": cluster}],
        "contexts": [{"name": "filter", "context": {"cluster": "filter"}}],
    });
    let kubeconfig = file(plane, "filter.kubeconfig", &[config]);
    let mut server = JoinSet::new();
    server.spawn(axum::serve(listener, filtered(user, filter)).into_future());
    (kubeconfig.into(), server)
}
