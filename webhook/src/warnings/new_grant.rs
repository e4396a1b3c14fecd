//! What is wrong with a QuotaGrant that is being applied, and which grants an edit of a quota breaks.

use k8s_openapi::jiff::Timestamp;
use kquota_api::GrantObject;
use kquota_api::StoredQuota;
use kquota_client::{ApiServer, Collection};
use kquota_controller::Handle;
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{Grant, InvalidGrant, Quota, QuotaKind, RecordedGrant, Schedule};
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
    let Some((quota, record)) = read_quota(handle, api, &object.quota).await? else {
        return Ok(invalid(&InvalidGrant::UnknownQuota(object.quota.clone())));
    };

    let others = record.iter().filter(|entry| entry.grant.name != *name);
    let mut warnings = of_all(&quota, others, Some(grant), now);
    if warnings.is_empty() {
        warnings.extend(without_effect(handle, &quota, grant));
    }
    Ok(warnings)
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
) -> Result<Option<(Quota, Vec<RecordedGrant>)>, Unknown> {
    let kind = QuotaKind::ClusterQuota;
    let named = Collection::of_quotas(kind, None).named(name);
    let Some(raw) = api.list_all::<Box<RawValue>>(&named).await?.pop() else {
        return Ok(None);
    };
    let stored = StoredQuota::read(kind, &Meta::of(&raw)?, &raw);
    let quota = stored.to_quota(handle.read().context().version).ok();
    Ok(quota.map(|quota| (quota, stored.status.grants)))
}

/// Why a valid grant would do nothing for its member, if that is so.
fn without_effect(handle: &Handle, quota: &Quota, grant: &Grant) -> Option<String> {
    let member = grant.member_name()?;
    let shares = quota.shares()?;
    let namespaces = handle.read().namespaces_under(quota);
    let uncapped = grant.cap().beyond(&grant.cap().only_in(shares.cap(member)));
    let text = if !namespaces.iter().any(|(_, present)| present == member) {
        let by = shares.by();
        format!("no namespace of the quota has the label {by}={member}")
    } else if !uncapped.is_empty() && grant.hard.is_empty() && grant.floor().is_empty() {
        format!("member {member} has no cap to add {uncapped} to")
    } else {
        return None;
    };
    Some(words::fitted(&format!("QuotaGrant {}: {text}", grant.name)))
}
