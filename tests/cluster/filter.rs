//! A way to a real API server, on which some calls are answered in its place.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use kquota_testkit::ControlPlane;
use kube::config::Kubeconfig;

/// Answers a call in the API server's place, or lets it pass.
pub(crate) type Filter = Arc<dyn Fn(&str) -> Option<Response> + Send + Sync>;

/// It passes calls on with the administrator's rights.
pub(crate) fn filtered(plane: &ControlPlane, filter: Filter) -> Router {
    let real = kube::Client::try_from(Kubeconfig::read_from(&plane.kubeconfig).unwrap()).unwrap();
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
