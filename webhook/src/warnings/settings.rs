//! The cluster's LimitRanges and classes, as small values.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;

use futures::future::{select_all, try_join_all};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kquota_client::{ApiServer, Change, Collection};
use kquota_evaluators::{GroupResource, KubernetesVersion};
use kquota_workloads::{Defaults, Setting};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::reads::{self, Unknown};

const LIMIT_RANGE: &str = "LimitRange";
/// Each Kind, with its resource.
const KINDS: [(&str, &str); 4] = [
    (LIMIT_RANGE, "limitranges"),
    ("PriorityClass", "priorityclasses.scheduling.k8s.io"),
    ("RuntimeClass", "runtimeclasses.node.k8s.io"),
    ("StorageClass", "storageclasses.storage.k8s.io"),
];

pub(super) struct Named {
    /// The LimitRange's namespace. It is empty for a class.
    pub namespace: String,
    pub name: String,
    pub setting: Setting,
}

/// The objects of one Kind, by namespace and name.
type OfKind = BTreeMap<(String, String), Arc<Named>>;

/// The LimitRanges and the classes, for each Kind that is being watched.
#[derive(Default)]
pub(super) struct Settings(RwLock<HashMap<&'static str, OfKind>>);

impl Settings {
    /// The objects that apply in a namespace, as the watches last showed them. `None` while a watch
    /// is down.
    pub(super) fn watched(&self, namespace: &str) -> Option<Vec<Arc<Named>>> {
        let all = self.0.read();
        let mut applying = Vec::new();
        for (kind, _) in KINDS {
            let scope = scope_of(kind, namespace).unwrap_or_default();
            let onwards = all.get(kind)?.range((scope.to_owned(), String::new())..);
            let within = onwards.take_while(|(_, named)| named.namespace == scope);
            applying.extend(within.map(|(_, named)| named.clone()));
        }
        Some(applying)
    }

    /// The objects that apply in a namespace, by a fresh read.
    pub(super) async fn read(api: &ApiServer, namespace: &str) -> Result<Vec<Arc<Named>>, Unknown> {
        let lists = KINDS.map(async |(kind, resource)| {
            let mut listed = Vec::new();
            let take = |raw: &RawValue| {
                listed.push(Named::of(kind, raw).ok_or(Unknown::Undecoded)?);
                Ok(())
            };
            let from = collection(resource, scope_of(kind, namespace));
            reads::each(api, from, take).await?;
            Ok::<_, Unknown>(listed)
        });
        Ok(try_join_all(lists).await?.concat())
    }

    pub(super) async fn follow(&self, api: &ApiServer) -> Infallible {
        let watches = KINDS.map(|(kind, resource)| Box::pin(self.follow_kind(api, kind, resource)));
        select_all(watches).await.0
    }

    async fn follow_kind(
        &self,
        api: &ApiServer,
        kind: &'static str,
        resource: &'static str,
    ) -> Infallible {
        let mut is_failing = false;
        let on_change = |change: Change<Arc<Named>>| {
            let mut all = self.0.write();
            match change {
                Change::Replaced(listed, _) => {
                    let keyed = listed.into_iter().map(|named| (named.key(), named));
                    all.insert(kind, keyed.collect());
                    is_failing = false;
                }
                Change::Put(named, _) => {
                    all.entry(kind).or_default().insert(named.key(), named);
                }
                Change::Deleted(named, _) => _ = all.entry(kind).or_default().remove(&named.key()),
                Change::Failed(error) => {
                    all.remove(kind);
                    if !is_failing {
                        tracing::warn!(%error, resource, "cannot watch what pods get their \
                            defaults from, so workloads may get no warning");
                    }
                    is_failing = true;
                }
                _ => {}
            }
        };
        let read = |raw: &RawValue| Named::of(kind, raw);
        api.follow_as(&collection(resource, None), read, on_change)
            .await
    }
}

impl Named {
    fn of(kind: &str, raw: &RawValue) -> Option<Arc<Self>> {
        let object: Value = serde_json::from_str(raw.get()).ok()?;
        let metadata = ObjectMeta::deserialize(&object["metadata"]).ok()?;
        let setting = Setting::decode(kind, &metadata, &mut &object).ok()??;
        Some(Arc::new(Self {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name?,
            setting,
        }))
    }

    fn key(&self) -> (String, String) {
        (self.namespace.clone(), self.name.clone())
    }
}

/// What the API server would give to pods and claims under these settings.
pub(super) fn defaults(version: KubernetesVersion, settings: &[Arc<Named>]) -> Defaults<'_> {
    let mut defaults = Defaults::new(version);
    for named in settings {
        defaults.add(&named.namespace, &named.name, &named.setting);
    }
    defaults
}

/// `None` for a kind whose objects apply in every namespace.
fn scope_of<'n>(kind: &str, namespace: &'n str) -> Option<&'n str> {
    (kind == LIMIT_RANGE).then_some(namespace)
}

fn collection(resource: &'static str, namespace: Option<&str>) -> Collection {
    Collection::new(&GroupResource::from_static(resource), "v1", namespace)
}
