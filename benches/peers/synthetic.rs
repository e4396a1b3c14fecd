//! An API server that makes up its objects as they are asked for, so that they take no memory.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::configurations::{self, Configurations};
use crate::layout::{CROWDED, Layout, METERS};

type Parameters = HashMap<String, String>;

/// Whether a replica finds the Lease taken, and so does not lead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lease {
    Taken,
    Free,
}

pub(crate) struct Synthetic {
    pub layout: Layout,
    lease: Lease,
    version: AtomicU64,
    configurations: Mutex<Configurations>,
    /// The open watch of pods, and the version that it began from.
    pod_watch: Mutex<Option<(UnboundedSender<String>, u64)>>,
}

impl Synthetic {
    pub(crate) fn new(layout: Layout, lease: Lease) -> Arc<Self> {
        Arc::new(Self {
            layout,
            lease,
            version: AtomicU64::new(1),
            configurations: Mutex::default(),
            pod_watch: None.into(),
        })
    }

    pub(crate) fn next_version(&self) -> u64 {
        self.version.fetch_add(1, SeqCst) + 1
    }

    /// Serves on loopback, off the thread that is measured, and returns how to get there.
    pub(crate) fn serve(self: &Arc<Self>) -> kube::Config {
        let router = Router::new().fallback(answer).with_state(self.clone());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime.unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
                axum::serve(listener, router).await
            })
        });
        kube::Config::new(url.parse().unwrap())
    }

    /// Whether pods have been listed at this version or later, and are being watched.
    pub(crate) fn is_watched_from(&self, version: u64) -> bool {
        let watch = self.pod_watch.lock().unwrap();
        watch.as_ref().is_some_and(|(_, from)| *from >= version)
    }

    /// Shows pods to the watch, each at a new version. Returns the last of those.
    pub(crate) fn show(&self, indices: impl Iterator<Item = usize>) -> u64 {
        self.show_as("MODIFIED", indices)
    }

    /// The same, for any type of event.
    pub(crate) fn show_as(&self, event: &str, indices: impl Iterator<Item = usize>) -> u64 {
        let mut version = 0;
        for index in indices {
            version = self.next_version();
            self.send(json!({"type": event, "object": self.layout.pod(index, version)}));
        }
        version
    }

    /// Returns a version that the next list will have reached. That undoes all that was shown.
    pub(crate) fn expire_watch(&self) -> u64 {
        let version = self.next_version();
        self.send(json!({"type": "ERROR", "object": {"code": 410}}));
        version
    }

    fn send(&self, event: Value) {
        let watch = self.pod_watch.lock().unwrap();
        let (sender, _) = watch.as_ref().unwrap();
        sender.unbounded_send(format!("{event}\n")).unwrap();
    }

    fn watch(&self, path: &str, query: &Parameters) -> Body {
        if path == configurations::PATH {
            let lines = self.configurations.lock().unwrap().watch(name_in(query));
            return Body::from_stream(lines.map(Ok::<_, Infallible>));
        }
        if path != "/api/v1/pods" {
            return Body::from_stream(stream::pending::<Result<String, Infallible>>());
        }
        let (sender, lines) = unbounded();
        let from = query["resourceVersion"].parse().unwrap();
        *self.pod_watch.lock().unwrap() = Some((sender, from));
        Body::from_stream(lines.map(Ok::<_, Infallible>))
    }

    fn page(&self, path: &str, query: &Parameters) -> Value {
        let layout = self.layout;
        let configuration = self.configurations.lock().unwrap().get(name_in(query));
        let (total, item): (usize, &dyn Fn(usize) -> Value) = match path {
            "/api/v1/pods" => (layout.pods(), &|index| layout.pod(index, 1)),
            "/api/v1/namespaces" => (layout.namespaces(), &Layout::namespace),
            "/api/v1/nodes" => (layout.namespaces(), &Layout::node),
            "/api/v1/limitranges" => (layout.namespaces(), &Layout::limit_range),
            "/apis/kquota.dev/v1alpha1/clusterquotas" => {
                (layout.quotas(), &|index| layout.quota(index))
            }
            "/apis/kquota.dev/v1alpha1/meters" => (METERS, &Layout::meter),
            "/apis/kquota.dev/v1alpha1/appliedclusterquotas" => (layout.views(), &Layout::view),
            "/apis/apps/v1/deployments" => (layout.workloads(), &Layout::deployment),
            // A selector asks for those that are no Deployment's.
            "/apis/apps/v1/replicasets" if !query.contains_key("labelSelector") => {
                (layout.workloads(), &Layout::replica_set)
            }
            configurations::PATH => (configuration.iter().len(), &|_| json!(configuration)),
            _ => (0, &|_| Value::Null),
        };
        let from = query
            .get("continue")
            .map_or(0, |token| token.parse().unwrap());
        let to = total.min(from + query["limit"].parse::<usize>().unwrap());
        let items: Value = (from..to).map(item).collect();
        let metadata = json!({
            "resourceVersion": self.version.load(SeqCst).to_string(),
            "continue": (to < total).then(|| to.to_string()),
        });
        json!({"metadata": metadata, "items": items})
    }
}

/// The name that a list or a watch is narrowed to, or nothing.
fn name_in(query: &Parameters) -> &str {
    let selector = query.get("fieldSelector").map_or("", String::as_str);
    selector.strip_prefix("metadata.name=").unwrap_or_default()
}

async fn answer(
    State(api): State<Arc<Synthetic>>,
    method: Method,
    uri: Uri,
    Query(query): Query<Parameters>,
    body: String,
) -> Response {
    let path = uri.path().to_owned();
    let is_ledger = path.contains("quotaledgers");
    let reply = match path.as_str() {
        _ if query.contains_key("watch") => return api.watch(&path, &query).into_response(),
        _ if query.contains_key("limit") => api.page(&path, &query),
        "/apis" => json!({"groups": []}),
        "/version" => json!({"gitVersion": "v1.34.3"}),
        "/api/v1" => {
            let pods =
                json!({"name": "pods", "kind": "Pod", "namespaced": true, "verbs": ["watch"]});
            json!({"groupVersion": "v1", "resources": [pods]})
        }
        _ if path.starts_with(configurations::PATH) => {
            let body = serde_json::from_str(&body).unwrap();
            let mut configurations = api.configurations.lock().unwrap();
            configurations.write(&path, &body, api.next_version())
        }
        // As if the API server had called the webhook, which refuses its own probe.
        _ if is_ledger && body.contains("kquota.dev/probe") => {
            let status = json!({"status": "Failure", "reason": "KquotaProbeArrived", "code": 403});
            return (StatusCode::FORBIDDEN, status.to_string()).into_response();
        }
        _ if is_ledger && method == Method::GET => return StatusCode::NOT_FOUND.into_response(),
        _ if is_ledger && body.contains(CROWDED) => std::future::pending().await,
        // A write is acknowledged, and any other read is taken for one of the Lease.
        _ => {
            let metadata = json!({"resourceVersion": api.next_version().to_string()});
            let holder = (api.lease == Lease::Taken).then_some("other");
            json!({"metadata": metadata, "spec": {"holderIdentity": holder}})
        }
    };
    reply.to_string().into_response()
}
