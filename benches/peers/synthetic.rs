//! An API server in this process that makes up its objects as they are asked for, so that they take
//! no memory.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{StreamExt, stream};
use kquota_testkit::objects::{cluster_quota, namespace};
use serde_json::{Value, json};

use crate::padded_pod;

/// Kubernetes' envelope has 30 pods in each namespace. Each ClusterQuota covers five namespaces.
pub(crate) const PODS_PER_NAMESPACE: usize = 30;
const NAMESPACES_PER_QUOTA: usize = 5;

pub(crate) struct Synthetic {
    pub pods: usize,
    version: AtomicU64,
    pod_watch: std::sync::Mutex<Option<UnboundedSender<String>>>,
}

impl Synthetic {
    pub(crate) fn new(pods: usize) -> Arc<Self> {
        Arc::new(Self {
            pods,
            version: AtomicU64::new(1),
            pod_watch: None.into(),
        })
    }

    pub(crate) fn next_version(&self) -> u64 {
        self.version.fetch_add(1, SeqCst) + 1
    }

    pub(crate) fn client(self: &Arc<Self>) -> kube::Client {
        kube::Client::new(
            Router::new().fallback(answer).with_state(self.clone()),
            "default",
        )
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.pod_watch.lock().unwrap().is_some()
    }

    pub(crate) fn send(&self, line: String) {
        self.pod_watch
            .lock()
            .unwrap()
            .as_ref()
            .unwrap()
            .unbounded_send(line)
            .unwrap();
    }

    /// Every five pods are a workload, with a size and labels that no other has.
    pub(crate) fn pod(&self, index: usize, version: u64) -> Value {
        let workload = index % self.pods / 5;
        let path = format!(
            "team-{}/service-{workload}-5d4f7c9b8d-{index:05x}",
            index % self.pods / PODS_PER_NAMESPACE
        );
        let mut pod = stored(padded_pod(&path, 2), index, version);
        pod["metadata"]["labels"] = json!({"app.kubernetes.io/name": format!("service-{workload}"), "pod-template-hash": "5d4f7c9b8d"});
        let size = json!({"cpu": format!("{}m", 100 + version % 7), "memory": format!("{}Ki", 65_536 + workload)});
        pod["spec"]["containers"][0]["resources"] = json!({"requests": size, "limits": size});
        pod
    }

    fn page(
        &self,
        query: &HashMap<String, String>,
        total: usize,
        item: impl Fn(usize) -> Value,
    ) -> Value {
        let from = query
            .get("continue")
            .map_or(0, |token| token.parse().unwrap());
        let to = total.min(from + query["limit"].parse::<usize>().unwrap());
        let metadata = json!({"resourceVersion": self.version.load(SeqCst).to_string(), "continue": (to < total).then(|| to.to_string())});
        json!({"metadata": metadata, "items": (from..to).map(item).collect::<Value>()})
    }
}

fn stored(mut object: Value, index: usize, version: u64) -> Value {
    object["metadata"]["uid"] = json!(format!("{index:08x}-0000-4000-8000-000000000000"));
    object["metadata"]["resourceVersion"] = json!(version.to_string());
    object
}

async fn answer(
    State(api): State<Arc<Synthetic>>,
    method: Method,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    // A real connection lets other tasks run between two calls.
    tokio::task::yield_now().await;
    let namespaces = api.pods / PODS_PER_NAMESPACE;
    let path = uri.path();
    let team = |index: usize| format!("team-{}", index / NAMESPACES_PER_QUOTA);
    let body = match path {
        "/api/v1/pods" if query.contains_key("watch") => {
            let (sender, lines) = unbounded();
            *api.pod_watch.lock().unwrap() = Some(sender);
            return Body::from_stream(lines.map(Ok::<_, Infallible>)).into_response();
        }
        _ if query.contains_key("watch") => {
            return Body::from_stream(stream::pending::<Result<String, Infallible>>())
                .into_response();
        }
        "/api/v1" => {
            json!({"groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod", "namespaced": true, "verbs": ["watch"]}]})
        }
        "/api/v1/pods" => api.page(&query, api.pods, |index| api.pod(index, 1)),
        "/api/v1/namespaces" => api.page(&query, namespaces, |index| {
            stored(namespace(&format!("team-{index}"), &team(index)), index, 1)
        }),
        "/apis/kquota.dev/v1alpha1/clusterquotas" => {
            api.page(&query, namespaces / NAMESPACES_PER_QUOTA, |index| {
                stored(
                    cluster_quota(
                        &format!("team-{index}"),
                        json!({"pods": "1M", "requests.cpu": "1M", "requests.memory": "1Pi"}),
                    ),
                    index,
                    1,
                )
            })
        }
        _ if path.ends_with("/pods") => api.page(&query, 0, |_| Value::Null),
        _ if path.contains("quotaledgers") && method == Method::GET => {
            return StatusCode::NOT_FOUND.into_response();
        }
        // A ledger write is acknowledged, and the Lease is another replica's.
        _ => {
            json!({"metadata": {"resourceVersion": api.next_version().to_string()}, "spec": {"holderIdentity": "other"}})
        }
    };
    body.to_string().into_response()
}
