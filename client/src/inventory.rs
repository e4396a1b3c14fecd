//! Reads what the lint of quotas needs to know of a cluster.

use std::collections::BTreeSet;

use kquota_evaluators::lint::Inventory;
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{GroupResource, Quota};
use serde_json::value::RawValue;

use crate::{Account, ApiServer, Error};

impl ApiServer {
    /// The cluster's kinds, and its classes of the kinds that these quotas name. What cannot be
    /// read stays unknown.
    pub async fn inventory(&self, quotas: &[&Quota]) -> Inventory {
        let mut inventory = Inventory {
            countable: self.namespaced_resources().await.unwrap_or_default(),
            ..Inventory::default()
        };
        let classes = quotas.iter().flat_map(|quota| quota.named_classes());
        for resource in BTreeSet::from_iter(classes.map(|(resource, _)| resource)) {
            if let Ok(names) = self.names_of(&resource).await {
                inventory.classes.insert(resource, names);
            }
        }
        inventory
    }

    /// The `resources` that the cluster is known to lack, or that are not namespaced.
    pub async fn uncountable_resources(
        &self,
        resources: BTreeSet<GroupResource>,
    ) -> BTreeSet<GroupResource> {
        let mut uncountable = BTreeSet::new();
        for resource in resources {
            if let Ok(served) = self.discover(&resource).await
                && !served.is_some_and(|served| served.countable)
            {
                uncountable.insert(resource);
            }
        }
        uncountable
    }

    /// The `resources` that an account may not list or watch.
    pub async fn forbidden_resources(
        &self,
        account: Account<'_>,
        resources: BTreeSet<GroupResource>,
    ) -> Result<BTreeSet<GroupResource>, Error> {
        let mut forbidden = BTreeSet::new();
        for resource in resources {
            if !self.may_follow(account, &resource).await? {
                forbidden.insert(resource);
            }
        }
        Ok(forbidden)
    }

    async fn names_of(&self, resource: &GroupResource) -> Result<BTreeSet<String>, Error> {
        let mut names = BTreeSet::new();
        if let Some(served) = self.discover(resource).await? {
            let take = |raw: &RawValue| names.extend(Meta::of(raw).map(|meta| meta.name.into()));
            self.list(&served.collection(None), take).await?;
        }
        Ok(names)
    }
}
