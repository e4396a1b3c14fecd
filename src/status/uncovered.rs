//! `kquota status --uncovered`: the namespaces that no ClusterQuota covers.

use kquota_api::StoredQuota;
use kquota_client::{ApiServer, Collection, ReadError};
use kquota_dryrun::{printable, table};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{GroupResource, QuotaKind};
use serde::Serialize;
use serde_json::value::RawValue;

/// The namespaces that no ClusterQuota selects, in order of name. One that is not valid selects none.
#[derive(Serialize)]
pub(super) struct Uncovered {
    uncovered: Vec<String>,
}

impl Uncovered {
    /// It needs the rights to list namespaces and ClusterQuotas.
    pub(super) async fn read(api: &ApiServer) -> Result<Self, ReadError> {
        let api = api.patient();
        let kind = QuotaKind::ClusterQuota;
        let stored = list(&api, &Collection::of_quotas(kind, None), "ClusterQuotas").await?;
        // Which namespaces a quota selects does not depend on the version of Kubernetes.
        let valid = |raw: &RawValue| {
            StoredQuota::read(kind, &Meta::of(raw).ok()?, raw)
                .to_quota(Default::default())
                .ok()
        };
        let quotas: Vec<_> = stored.iter().filter_map(|raw| valid(raw)).collect();

        let all = Collection::new(&GroupResource::NAMESPACES, "v1", None).metadata_only(true);
        let mut uncovered = Vec::new();
        for namespace in list(&api, &all, "namespaces").await? {
            let Ok(Meta { name, labels, .. }) = Meta::of(&namespace) else {
                continue;
            };
            if !quotas
                .iter()
                .any(|quota| quota.covers_namespace(&name, &labels))
            {
                uncovered.push(name.to_string());
            }
        }
        uncovered.sort();
        Ok(Self { uncovered })
    }

    /// On one line.
    pub(super) fn to_json(&self) -> String {
        printable(&serde_json::to_string(self).unwrap_or_default()) + "\n"
    }

    /// As a person reads it in a terminal.
    pub(super) fn to_table(&self) -> String {
        if self.uncovered.is_empty() {
            return "A ClusterQuota covers every namespace.\n".into();
        }
        let rows: Vec<_> = self
            .uncovered
            .iter()
            .map(|name| vec![name.clone()])
            .collect();
        table(&["NAMESPACE"], &rows)
    }
}

async fn list(
    api: &ApiServer,
    from: &Collection,
    what: &str,
) -> Result<Vec<Box<RawValue>>, ReadError> {
    match api.list_all(from).await {
        Ok(objects) => Ok(objects),
        // A cluster without kquota's CRDs has none of their objects.
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        Err(error) => Err(ReadError::Unreadable {
            what: what.into(),
            reason: error.to_string(),
        }),
    }
}
