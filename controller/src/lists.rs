//! The consistent lists that tell how far a cache must have got before it is trusted for a quota.
//!
//! Each list yields the highest version of any item. The list's own version would not do: a quiet
//! watch reaches that only at its next bookmark, up to a minute later.

use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kquota_client::{Backoff, Collection, Error};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{GroupResource, QuotaKind, Uid, Version};
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tokio::time::{sleep, timeout};

use crate::cache::{ListPlan, are_many};
use crate::{Cache, Handle};

const LISTS_AT_ONCE: usize = 8;
/// Quotas that are applied together share one list, so it waits for a pause in their changes.
const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A list also becomes long as objects are added. No event says so, hence this timer.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

impl Handle {
    /// The highest item version in a new consistent list of all a quota's namespaces.
    pub async fn list_all_namespaces(
        &self,
        quota: &Uid,
        resource: &GroupResource,
    ) -> Result<Version, Error> {
        let plan = {
            let cache = self.read();
            cache.plan_list(resource, cache.namespaces_of(quota))
        };
        self.list(plan).await
    }

    /// A version at or past the highest in a consistent list of each of a quota's namespaces, made
    /// since the quota bound it. Only those that no list has covered yet are listed now.
    pub async fn list_new_namespaces(
        &self,
        quota: &Uid,
        resource: &GroupResource,
    ) -> Result<Version, Error> {
        let unlisted = |cache: &Cache| cache.unlisted(quota, resource);
        let of_the_rest = self.list_unless_listed(resource, unlisted).await?;
        Ok(of_the_rest.max(self.read().highest_listed(resource)))
    }

    /// `None` if the cluster has reached version `seen` of a kind. Otherwise the highest item
    /// version in a new consistent list of all its objects.
    pub async fn check_seen(
        &self,
        resource: &GroupResource,
        seen: Version,
    ) -> Result<Option<Version>, Error> {
        let all = if *resource == GroupResource::NAMESPACES {
            Collection::new(resource, "v1", None)
        } else if *resource == GroupResource::CLUSTER_QUOTAS {
            Collection::of_quotas(QuotaKind::ClusterQuota, None)
        } else if let Some(version) = self.api_version(resource).await? {
            Collection::new(resource, &version, None)
        } else {
            return Ok(None);
        };
        if self.api().current_version(&all).await? >= seen {
            return Ok(None);
        }
        let highest = self.highest_version_in(all.metadata_only(true)).await?;
        Ok(Some(highest))
    }

    async fn list_unless_listed(
        &self,
        resource: &GroupResource,
        unlisted: impl Fn(&Cache) -> Vec<SmolStr>,
    ) -> Result<Version, Error> {
        // A list of many namespaces waits for the one under way, which may cover them. A short list
        // does not wait.
        let turns = self
            .0
            .list_turns
            .lock()
            .entry(resource.clone())
            .or_default()
            .clone();
        let must_wait = are_many(&unlisted(&self.read()));
        let _turn = if must_wait {
            Some(turns.lock().await)
        } else {
            None
        };
        let plan = {
            let cache = self.read();
            let namespaces = unlisted(&cache);
            if namespaces.is_empty() {
                return Ok(Version(0));
            }
            cache.plan_list(resource, namespaces)
        };
        self.list(plan).await
    }

    async fn list(&self, plan: ListPlan) -> Result<Version, Error> {
        let mut collections = Vec::new();
        if let Some(version) = self.api_version(&plan.resource).await? {
            let within =
                |scope| Collection::new(&plan.resource, &version, scope).metadata_only(true);
            match &plan.namespaces {
                Some(names) => collections.extend(names.iter().map(|name| within(Some(name)))),
                None => collections.push(within(None)),
            }
        }
        let lists = stream::iter(collections).map(|collection| self.highest_version_in(collection));
        let of_each: Vec<_> = lists.buffer_unordered(LISTS_AT_ONCE).try_collect().await?;
        let highest = of_each.into_iter().max().unwrap_or_default();
        self.write(|cache| cache.note_list(plan, highest));
        Ok(highest)
    }

    async fn highest_version_in(&self, collection: Collection) -> Result<Version, Error> {
        let mut highest = Version(0);
        let take = |item: &RawValue| {
            highest = highest.max(Meta::version_of(item).unwrap_or_default());
        };
        self.api().list(&collection, take).await?;
        Ok(highest)
    }
}

/// Makes the long lists as soon as a quota binds, so that its first request need not wait for them.
pub(crate) async fn list_ahead(handle: Handle) -> Infallible {
    let due = &handle.0.cache.lists_due;
    let mut backoff = Backoff::default();
    loop {
        let _ = timeout(LOOK_AGAIN, due.notified()).await;
        let pause_in_changes = async { while timeout(PAUSE, due.notified()).await.is_ok() {} };
        // On a cluster whose namespaces keep changing there is no pause.
        let _ = timeout(LONGEST_WAIT, pause_in_changes).await;

        let resources = handle.read().long_lists().into_keys();
        let mut failure = None;
        for resource in resources {
            let unlisted = |cache: &Cache| {
                let namespaces = cache.long_lists().remove(&resource);
                Vec::from_iter(namespaces.unwrap_or_default())
            };
            if let Err(error) = handle.list_unless_listed(&resource, unlisted).await {
                tracing::warn!(%resource, %error, "cannot list a quota's objects");
                failure = Some(error);
            }
        }
        // A list can also have become short, and then none has been made.
        handle.write(Cache::touch_syncing);
        match failure {
            Some(error) => {
                sleep(backoff.pause(Some(&error))).await;
                due.notify_one();
            }
            None => backoff = Backoff::default(),
        }
    }
}
