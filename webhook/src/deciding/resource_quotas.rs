//! Foresees refusals by a namespace's own ResourceQuotas, which Kubernetes enforces after every
//! webhook.
//!
//! Most admitted creates that are never stored end there, and each would hold its room for 40 s.
//! Nothing is admitted on the strength of this: it can only refuse what would be refused a moment
//! later.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ResourceQuota;
use kquota_client::{ApiServer, Change, Collection};
use kquota_evaluators::{Demand, Quota, QuotaName, Refusal, ResourceList, demands};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tokio::time::{sleep, timeout_at};

use super::InTreeQuota;
use super::review::Write;

/// How long after kquota's answer a write should show in the status of its ResourceQuotas.
const SHOWN_WITHIN: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(10);

struct Watched {
    stored: InTreeQuota,
    /// When its usage last went down.
    fell: Option<Instant>,
    expected: Option<Expected>,
}

/// The usage once the writes that this replica has just let through are shown.
struct Expected {
    used: ResourceList,
    until: Instant,
}

/// What the watched quotas, which may be behind, will say of a write.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Forecast {
    Passes,
    /// Writes in flight are about to take the room. A controller's batch meets this at the limit.
    Racing,
    Refused,
}

type ByNamespace = HashMap<SmolStr, BTreeMap<SmolStr, Watched>>;

/// `None` while they cannot be watched.
#[derive(Default)]
pub(crate) struct ResourceQuotas(Mutex<Option<ByNamespace>>);

impl ResourceQuotas {
    /// Foresee: the words with which the namespace's quotas will refuse the write. If there are
    /// none, it is expected to be stored, until it is [withdrawn](Self::withdraw).
    pub(crate) async fn refusal(
        &self,
        api: &ApiServer,
        write: &Write,
        deadline: Instant,
    ) -> Option<String> {
        let give_up = Instant::now() + SHOWN_WITHIN;
        loop {
            match self.forecast(write, Instant::now()) {
                Forecast::Racing if Instant::now() < give_up => sleep(POLL).await,
                Forecast::Passes | Forecast::Racing => return None,
                Forecast::Refused => {
                    return timeout_at(deadline.into(), confirmed_refusal(api, write))
                        .await
                        .ok()?;
                }
            }
        }
    }

    /// Those of a namespace, as the watch last showed them. `None` while there is no watch.
    pub(crate) fn of(&self, namespace: &str) -> Option<Vec<InTreeQuota>> {
        let all = self.0.lock();
        let quotas = all.as_ref()?.get(namespace).into_iter();
        let watched = quotas.flat_map(BTreeMap::values);
        Some(watched.map(|quota| quota.stored.clone()).collect())
    }

    /// Whether the usage of any of a namespace's has gone down `within` this time.
    pub(crate) fn has_fallen(&self, namespace: &str, within: Duration) -> bool {
        let all = self.0.lock();
        let quotas = all.as_ref().and_then(|all| all.get(namespace));
        let watched = quotas.into_iter().flat_map(BTreeMap::values);
        let mut falls = watched.filter_map(|quota| quota.fell);
        falls.any(|fell| fell.elapsed() < within)
    }

    /// For a write that kquota did not admit after all, so that nobody waits to see it.
    pub(crate) fn withdraw(&self, write: &Write) {
        let mut all = self.0.lock();
        let Some(quotas) = all
            .as_mut()
            .and_then(|all| all.get_mut(&write.object.namespace))
        else {
            return;
        };
        for quota in quotas.values_mut() {
            if let (Some(demand), Some(expected)) =
                (demand(&quota.stored.quota, write), &mut quota.expected)
            {
                expected.used.subtract(&demand.amount);
            }
        }
    }

    fn forecast(&self, write: &Write, now: Instant) -> Forecast {
        let mut all = self.0.lock();
        let Some(quotas) = all
            .as_mut()
            .and_then(|all| all.get_mut(&write.object.namespace))
        else {
            return Forecast::Passes;
        };
        let forecast = quotas
            .values()
            .map(|quota| quota.forecast(write, now))
            .max()
            .unwrap_or(Forecast::Passes);
        if forecast == Forecast::Passes {
            for quota in quotas.values_mut() {
                quota.expect(write, now);
            }
        }
        forecast
    }

    /// Without the right to list them, kquota only foresees less.
    pub(crate) async fn follow(&self, api: &ApiServer) -> Infallible {
        let mut is_failing = false;
        let read = |raw: &RawValue| serde_json::from_str(raw.get()).ok();
        let on_change = |change: Change<ResourceQuota>| match change {
            Change::Replaced(listed, _) => {
                let mut all = ByNamespace::new();
                for quota in listed {
                    store(&mut all, quota);
                }
                *self.0.lock() = Some(all);
                is_failing = false;
            }
            Change::Put(quota, _) => store(self.0.lock().get_or_insert_default(), quota),
            Change::Deleted(quota, _) => _ = remove(self.0.lock().get_or_insert_default(), &quota),
            Change::Failed(error) => {
                *self.0.lock() = None;
                if !is_failing {
                    tracing::warn!(%error, "cannot watch ResourceQuotas, so creates that they \
                        refuse will hold room");
                }
                is_failing = true;
            }
            _ => {}
        };
        api.follow_as(&Collection::of::<ResourceQuota>(None), read, on_change)
            .await
    }
}

/// The words with which the namespace's quotas refuse the write, by a fresh read. `None` also if
/// that fails.
async fn confirmed_refusal(api: &ApiServer, write: &Write) -> Option<String> {
    let quotas = Collection::of::<ResourceQuota>(Some(&write.object.namespace));
    let stored: Vec<ResourceQuota> = api.list_all(&quotas).await.ok()?;
    let refusal = stored
        .into_iter()
        .filter_map(InTreeQuota::of)
        .find_map(|stored| demand(&stored.quota, write)?.refusal(&stored.used))?;
    Some(refusal.to_string())
}

fn store(all: &mut ByNamespace, stored: ResourceQuota) {
    let earlier = remove(all, &stored);
    let Some(stored) = InTreeQuota::of(stored) else {
        return;
    };
    let fell = match &earlier {
        Some(earlier) if stored.used.covers(&earlier.stored.used) => earlier.fell,
        Some(_) => Some(Instant::now()),
        None => None,
    };
    let expected = earlier.and_then(|earlier| earlier.expected);
    let expected = expected.filter(|expected| !stored.used.covers(&expected.used));
    let QuotaName {
        namespace, name, ..
    } = stored.quota.name().clone();
    all.entry(namespace.unwrap_or_default())
        .or_default()
        .insert(
            name,
            Watched {
                stored,
                fell,
                expected,
            },
        );
}

fn remove(all: &mut ByNamespace, stored: &ResourceQuota) -> Option<Watched> {
    let namespace = stored.metadata.namespace.as_deref()?;
    let quotas = all.get_mut(namespace)?;
    let removed = quotas.remove(stored.metadata.name.as_deref()?);
    if quotas.is_empty() {
        all.remove(namespace);
    }
    removed
}

impl Watched {
    fn refusal(&self, write: &Write, used: &ResourceList) -> Option<Refusal> {
        demand(&self.stored.quota, write)?.refusal(used)
    }

    fn forecast(&self, write: &Write, now: Instant) -> Forecast {
        if self.refusal(write, &self.stored.used).is_some() {
            Forecast::Refused
        } else if self.refusal(write, &self.expected_usage(now)).is_some() {
            Forecast::Racing
        } else {
            Forecast::Passes
        }
    }

    fn expected_usage(&self, now: Instant) -> ResourceList {
        let mut used = self.stored.used.clone();
        if let Some(expected) = self
            .expected
            .as_ref()
            .filter(|expected| now < expected.until)
        {
            used.raise_to(&expected.used);
        }
        used
    }

    fn expect(&mut self, write: &Write, now: Instant) {
        let Some(demand) = demand(&self.stored.quota, write) else {
            return;
        };
        let mut used = self.expected_usage(now);
        used.add(&demand.amount);
        self.expected = Some(Expected {
            used,
            until: now + SHOWN_WITHIN,
        });
    }
}

fn demand<'q>(quota: &'q Quota, write: &Write) -> Option<Demand<'q, ()>> {
    let old = write.old.as_ref().map(|(old, _)| old);
    demands([((), quota)], &write.new, old).pop()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_fall_in_usage_is_remembered_through_later_rises() {
        let quotas = ResourceQuotas::default();
        for (used, has_fallen) in [("2", false), ("3", false), ("1", true), ("2", true)] {
            let quota = json!({
                "metadata": {"namespace": "a", "name": "team"},
                "spec": {},
                "status": {"used": {"pods": used}},
            });
            let quota = serde_json::from_value(quota).unwrap();
            store(quotas.0.lock().get_or_insert_default(), quota);
            assert_eq!(quotas.has_fallen("a", Duration::MAX), has_fallen, "{used}");
        }
        assert!(!quotas.has_fallen("a", Duration::ZERO));
        assert!(!quotas.has_fallen("b", Duration::MAX));
    }
}
