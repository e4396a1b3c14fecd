//! What is wrong with a QuotaGrant that is being applied, and which grants an edit of a quota breaks.

use k8s_openapi::jiff::Timestamp;
use kquota_api::{GrantObject, Status, StoredQuota};
use kquota_client::{ApiServer, Collection};
use kquota_controller::Handle;
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{Grant, InvalidGrant, Quota, QuotaKind, RecordedGrant, Schedule, lint};
use serde_json::value::RawValue;

use super::reads::Unknown;
use super::words;

pub(super) async fn warnings(
    handle: &Handle,
    api: &ApiServer,
    object: &GrantObject,
) -> Result<Vec<String>, Unknown> {
    let name = &object.name;
    let invalid = |why: &InvalidGrant| vec![of_invalid(name, why)];
    let now = Timestamp::now();
    let stored = match &object.checked {
        Ok(stored) => stored,
        Err(why) => return Ok(invalid(why)),
    };
    let grant = &stored.grant;
    if grant.ends() <= now {
        let ends = grant.ends();
        let text = format!("QuotaGrant {name}: it ended at {ends}, and adds nothing");
        return Ok(vec![words::fitted(&text)]);
    }
    let Some((quota, status)) = read_quota(handle, api, &object.quota).await? else {
        return Ok(invalid(&InvalidGrant::UnknownQuota(object.quota.clone())));
    };

    let others = status
        .grants
        .iter()
        .filter(|entry| entry.grant.name != *name);
    let warnings = of_all(&quota, others.clone(), Some(grant), now);
    if !warnings.is_empty() {
        return Ok(warnings);
    }

    let begins = grant.begins().max(now);
    let others = others
        .filter(|it| it.phase.is_scheduled())
        .map(|it| &it.grant);
    let then = quota.with_grants(others.chain([grant]).map(|it| (it, it.phase_at(begins))));
    let present = handle
        .read()
        .namespaces_under(&quota)
        .into_iter()
        .map(|(_, member)| member)
        .collect();
    let mut mistakes = lint::grant(&then, grant, Some(&present));
    mistakes.extend(lint::new_amounts(&quota, &then, &status.usage_by_member()));
    let warning = |mistake| words::fitted(&format!("QuotaGrant {name}: {mistake}"));
    Ok(mistakes.iter().map(warning).collect())
}

/// A warning for each grant that would be invalid, of those `recorded` and a `new` one.
pub(super) fn of_all<'g>(
    quota: &Quota,
    recorded: impl Iterator<Item = &'g RecordedGrant>,
    new: Option<&'g Grant>,
    now: Timestamp,
) -> Vec<String> {
    let scheduled = recorded.filter(|it| it.phase.is_scheduled() && it.grant.ends() > now);
    let recorded: Vec<_> = scheduled.map(|entry| &entry.grant).collect();
    let results = Schedule::judge(quota, &recorded, new.as_slice(), now);
    let results = recorded.iter().chain(&new).zip(results);
    let invalid =
        results.filter_map(|(grant, result)| Some(of_invalid(&grant.name, &result.err()?)));
    invalid.collect()
}

fn of_invalid(name: &str, why: &InvalidGrant) -> String {
    words::fitted(&format!("QuotaGrant {name} will be Invalid: {why}"))
}

/// The quota is read, since it may have been applied a moment before its grant.
async fn read_quota(
    handle: &Handle,
    api: &ApiServer,
    name: &str,
) -> Result<Option<(Quota, Status)>, Unknown> {
    let kind = QuotaKind::ClusterQuota;
    let named = Collection::of_quotas(kind, None).named(name);
    let Some(raw) = api.list_all::<Box<RawValue>>(&named).await?.pop() else {
        return Ok(None);
    };
    let stored = StoredQuota::read(kind, &Meta::of(&raw)?, &raw);
    let quota = stored.to_quota(handle.read().context().version).ok();
    Ok(quota.map(|quota| (quota, stored.status)))
}
