//! A client that sends JSON and never retries, so that a test sees every status code.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kquota_evaluators::ResourceList;
use kube::config::Kubeconfig;
use kube_runtime::watcher::{self, Event, watcher};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::objects::{collection_path, object_path};
use crate::{amounts, eventually};

/// Talks JSON to one control plane, with the rights of its kubeconfig.
#[derive(Clone)]
pub struct Client(kube::Client);

/// An error from the API server; code 0 if there was no answer.
#[derive(Debug, PartialEq)]
pub struct Refused {
    /// The HTTP status.
    pub code: u16,
    /// The API server's words.
    pub message: String,
    /// Whether it came with Retry-After, on which client-go repeats the request by itself.
    pub retry_after: bool,
}

impl Refused {
    /// The message of kquota's webhook, without the API server's introduction.
    pub fn by_kquota(&self) -> (u16, &str) {
        let (_, message) = self
            .message
            .split_once(".kquota.dev\" denied the request: ")
            .unwrap_or_else(|| panic!("{self:?}"));
        (self.code, message)
    }
}

impl Client {
    /// Connects as the kubeconfig says.
    pub async fn new(kubeconfig: &Path) -> Self {
        let file = Kubeconfig::read_from(kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default())
            .await
            .unwrap();
        config.default_retry = false;
        Self(config.try_into().unwrap())
    }

    async fn exchange(
        &self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<(String, Vec<String>), Refused> {
        let media = if method == "PATCH" {
            "application/strategic-merge-patch+json"
        } else {
            "application/json"
        };
        let is_custom = path.contains("kquota.dev") || path.starts_with("/apis/example.com/");
        let media = if method == "PATCH" && is_custom {
            "application/merge-patch+json"
        } else {
            media
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", media)
            .body(body.into());
        let unanswered = |error: kube::Error| Refused {
            code: 0,
            message: error.to_string(),
            retry_after: false,
        };
        let (head, body) = self
            .0
            .send(request.unwrap())
            .await
            .map_err(unanswered)?
            .into_parts();
        let text =
            String::from_utf8_lossy(&body.collect_bytes().await.map_err(unanswered)?).into_owned();
        if head.status.is_success() {
            return Ok((
                text,
                head.headers
                    .get_all("warning")
                    .iter()
                    .map(|value| value.to_str().unwrap().to_owned())
                    .collect(),
            ));
        }
        let message = serde_json::from_str::<Value>(&text)
            .ok()
            .and_then(|status| Some(status["message"].as_str()?.to_owned()));
        let retry_after = head.headers.contains_key("retry-after");
        Err(Refused {
            code: head.status.as_u16(),
            message: message.unwrap_or(text),
            retry_after,
        })
    }

    /// The body at a path, which need not be JSON.
    pub async fn text(&self, path: &str) -> Result<String, Refused> {
        Ok(self.exchange("GET", path, &Value::Null).await?.0)
    }

    /// Makes any call, and returns the JSON of its answer.
    pub async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refused> {
        Ok(serde_json::from_str(&self.exchange(method, path, body).await?.0).unwrap())
    }

    /// `null` if it cannot be read.
    pub async fn get(&self, path: &str) -> Value {
        self.send("GET", path, &Value::Null)
            .await
            .unwrap_or_default()
    }

    /// The items of the list at a path.
    pub async fn items(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.send("GET", path, &Value::Null).await.unwrap()["items"].take())
            .unwrap()
    }

    /// The stored state of `object`.
    pub async fn read(&self, object: &Value) -> Value {
        self.get(&object_path(object)).await
    }

    /// Returns the warnings.
    pub async fn try_create(&self, object: &Value) -> Result<Vec<String>, Refused> {
        self.warnings("POST", &collection_path(object), object)
            .await
    }

    /// Makes any call, and returns the `Warning` headers of its answer.
    pub async fn warnings(
        &self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<Vec<String>, Refused> {
        Ok(self.exchange(method, path, body).await?.1)
    }

    /// Creates each object in turn. All must be admitted.
    pub async fn create(&self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            self.try_create(&object).await.unwrap();
        }
    }

    /// Patches `object`, or a subresource such as `/status`.
    pub async fn patch(
        &self,
        object: &Value,
        subresource: &str,
        patch: Value,
    ) -> Result<(), Refused> {
        self.send("PATCH", &(object_path(object) + subresource), &patch)
            .await
            .map(drop)
    }

    /// Deletes the stored object of this kind and name.
    pub async fn delete(&self, object: &Value) -> Result<(), Refused> {
        self.exchange("DELETE", &object_path(object), &Value::Null)
            .await
            .map(drop)
    }

    /// The sum of the API server's own series of this name whose labels have all these texts.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let metrics = self.text("/metrics").await.unwrap();
        let series = metrics
            .lines()
            .filter_map(|line| line.strip_prefix(name)?.strip_prefix('{'))
            .filter(|line| labels.iter().all(|label| line.contains(label)));
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        series.map(value).sum()
    }

    /// How many pages of pods the API server has listed, in a `scope` of `cluster` or `namespace`.
    pub async fn pod_lists(&self, scope: &str) -> f64 {
        let scope = format!("scope=\"{scope}\"");
        let labels = ["resource=\"pods\"", "verb=\"LIST\"", &scope];
        self.metric("apiserver_request_total", &labels).await
    }

    /// Waits until a ClusterQuota is ready under its present spec.
    pub async fn wait_until_ready(&self, quota: &Value) {
        eventually(true, async || {
            let stored = self.read(quota).await;
            let ready = &stored["status"]["conditions"][0];
            ready["status"] == "True"
                && ready["observedGeneration"] == stored["metadata"]["generation"]
        })
        .await;
    }

    /// The `status.used` of a quota.
    pub async fn used(&self, quota: &Value) -> ResourceList {
        amounts(&self.read(quota).await["status"]["used"])
    }

    /// Creates a quota, and waits until all that it limits is counted and enforced.
    pub async fn enforce(&self, quota: &Value) {
        self.try_create(quota).await.unwrap();
        eventually(
            amounts(&quota["spec"]["hard"]).names().count(),
            async || self.used(quota).await.names().count(),
        )
        .await;
    }

    /// Marks a pod as running and ready, as a kubelet would.
    pub async fn mark_ready(&self, namespace: &str, name: &str) -> Result<(), Refused> {
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        self.send(
            "PATCH",
            &format!("/api/v1/namespaces/{namespace}/pods/{name}/status"),
            &ready,
        )
        .await
        .map(drop)
    }

    /// Every change to the objects of a kind, from a list of them on. It is kube-runtime's watch,
    /// so that no test rests on kquota's own.
    pub fn watch<K>(&self) -> impl Stream<Item = Event<K>> + Send + use<K>
    where
        K: kube::Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let events = watcher(kube::Api::all(self.0.clone()), watcher::Config::default());
        events.filter_map(async |event| {
            if event.is_err() {
                // The API server may be restarting. The watcher goes on by itself.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            event.ok()
        })
    }
}
