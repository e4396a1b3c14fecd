//! Finds the parts of a quota that do not limit what their author meant.
//!
//! The warnings at `kubectl apply`, `kquota check` and the `Ready` condition all take their words
//! from here. Each passes what it knows of the cluster, and what is not known gives no finding.

mod mistake;
mod suggestion;

use std::collections::{BTreeMap, BTreeSet};

pub use mistake::Mistake;

use crate::{
    Grant, GroupResource, Headroom, Member, MemberUsage, Quota, QuotaKind, ResourceList,
    ResourceName,
};

/// What is known of a cluster's kinds and classes. The default knows nothing.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// Kinds that a quota can count. Suggestions are taken from these, so some may be left out.
    pub countable: BTreeSet<GroupResource>,
    /// Kinds that the cluster lacks, or that are not namespaced.
    pub uncountable: BTreeSet<GroupResource>,
    /// Kinds that kquota's account may not list or watch.
    pub forbidden: BTreeSet<GroupResource>,
    /// The names of all the classes of a kind.
    pub classes: BTreeMap<GroupResource, BTreeSet<String>>,
}

/// The kinds that a quota needs and that kquota may not read.
pub fn rights(quota: &Quota, cluster: &Inventory) -> Vec<Mistake> {
    // No right would help with a kind that the cluster lacks.
    let needed = &quota.inputs() - &cluster.uncountable;
    let lacking = needed.intersection(&cluster.forbidden).cloned();
    lacking
        .map(|resource| Mistake::Forbidden { resource })
        .collect()
}

/// The limits that count nothing.
pub fn limits(quota: &Quota, cluster: &Inventory) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    // Only a ClusterQuota can limit a Meter. See `meters` for what can be wrong with that.
    let is_of_meter = |name: &ResourceName| {
        quota.name().kind == QuotaKind::ClusterQuota && name.meter().is_some()
    };
    let is_absent = |resource: GroupResource| cluster.uncountable.contains(&resource);
    let names = quota.limits().iter().map(|limit| &limit.name);
    let of_absent_kinds = names.filter(|name| name.counted_from().is_some_and(is_absent));
    for name in BTreeSet::from_iter(quota.unknown_names().chain(of_absent_kinds)) {
        if is_of_meter(name) {
            continue;
        }
        mistakes.push(Mistake::UnknownResource {
            name: name.clone(),
            meant: suggestion::for_resource(name, &cluster.countable),
        });
    }
    for limit in quota.limits() {
        if limit.meter().is_some() && cluster.uncountable.contains(&limit.resource) {
            mistakes.push(Mistake::UnknownKind {
                name: limit.name.clone(),
                resource: limit.resource.clone(),
            });
        }
    }
    for name in BTreeSet::from_iter(quota.names_out_of_scope()) {
        mistakes.push(Mistake::OutOfScope { name: name.clone() });
    }
    let is_undefined =
        |name: &ResourceName| is_of_meter(name) && quota.unknown_names().any(|it| it == name);
    let surging = quota.surge().names().filter(|name| !is_undefined(name));
    for name in surging.filter(|name| !quota.charges_pods_under(name)) {
        let mut limits = quota.limits().iter();
        let same =
            limits.find(|limit| limit.name.canonical() == name.canonical() && limit.name != *name);
        mistakes.push(Mistake::UnusableSurge {
            name: name.clone(),
            meant: same.map(|limit| limit.name.clone()),
        });
    }

    for (resource, name) in quota.named_classes() {
        if let Some(known) = cluster.classes.get(&resource)
            && !known.contains(name)
        {
            mistakes.push(Mistake::UnknownClass {
                resource,
                name: name.into(),
                meant: suggestion::nearest(name, known).cloned(),
            });
        }
    }
    mistakes
}

/// The Meters that a ClusterQuota names and has not been given. `existing` has the names of the
/// cluster's Meters.
pub fn meters(quota: &Quota, existing: &[&str]) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    for meter in quota.unknown_names().filter_map(ResourceName::meter) {
        mistakes.push(Mistake::UnknownMeter {
            meter: meter.into(),
            meant: suggestion::nearest(meter, existing).map(|name| (*name).into()),
        });
    }
    mistakes
}

/// What selects no namespace. `present` has the member of each namespace that the quota covers.
pub fn selectors(quota: &Quota, present: &BTreeSet<Member>) -> Vec<Mistake> {
    if present.is_empty() {
        return vec![Mistake::NoNamespace];
    }
    let Some(shares) = quota.shares() else {
        return Vec::new();
    };
    // A member that the spec names already is not the one that was meant.
    let unnamed = present.iter().filter(|member| !shares.names(member));
    let unnamed: Vec<_> = unnamed.map(Member::as_str).collect();
    let absent = shares.named().filter(|member| !present.contains(member));
    let mistake = |member: &Member| Mistake::UnknownMember {
        member: member.clone(),
        by: shares.by().into(),
        meant: suggestion::nearest(member.as_str(), &unnamed).map(|name| (*name).into()),
    };
    absent.map(mistake).collect()
}

/// What a valid grant does not do for its member. `present` has the members that have a namespace,
/// if those are known.
pub fn grant(quota: &Quota, grant: &Grant, present: Option<&BTreeSet<Member>>) -> Vec<Mistake> {
    let (Some(shares), Some(member)) = (quota.shares(), grant.member_name()) else {
        return Vec::new();
    };
    let mut mistakes = Vec::new();
    if let Some(present) = present.filter(|present| !present.contains(member)) {
        let names: Vec<_> = present.iter().map(Member::as_str).collect();
        mistakes.push(Mistake::UnknownMember {
            member: member.clone(),
            by: shares.by().into(),
            meant: suggestion::nearest(member.as_str(), &names).map(|name| (*name).into()),
        });
    }
    let adds_only_to_cap = grant.hard.is_empty() && grant.floor().is_empty();
    if adds_only_to_cap && grant.cap().only_in(shares.cap(member)).is_empty() {
        mistakes.push(Mistake::NoCap {
            member: member.clone(),
        });
    }
    mistakes
}

/// The [`amounts`] of a `new` version of a quota, unless it takes no room from anyone in the `old`.
pub fn new_amounts(
    old: &Quota,
    new: &Quota,
    usage: &BTreeMap<Member, ResourceList>,
) -> Vec<Mistake> {
    // A raise that leaves too little has still made nothing worse.
    let takes_nothing = |member: &Member| match old.shares().zip(new.shares()) {
        Some((old, new)) => new.cap(member).covers(old.cap(member)),
        None => true,
    };
    let unpromised = |quota: &Quota| {
        let floors = quota
            .shares()
            .map_or(ResourceList::none(), |it| it.floors());
        quota.hard().beyond(floors)
    };
    let is_raise = new.hard().covers(old.hard())
        && unpromised(new).covers(&unpromised(old))
        && usage.keys().all(takes_nothing);
    if is_raise {
        Vec::new()
    } else {
        amounts(new, usage)
    }
}

/// The limits, caps and floors that present usage leaves too little for.
pub fn amounts(quota: &Quota, usage: &BTreeMap<Member, ResourceList>) -> Vec<Mistake> {
    let mut total = ResourceList::default();
    let mut members = MemberUsage::new(quota);
    for (member, used) in usage {
        total.add(used);
        members.adjust(quota, member, ResourceList::none(), used);
    }
    let with_grants = if quota.without_grants() == quota {
        ""
    } else {
        " with its grants"
    };
    let hard = format!("hard{with_grants}");
    let mut mistakes = below_usage(&hard, quota.hard(), &total);
    let Some(shares) = quota.shares() else {
        return mistakes;
    };

    // The members that the spec does not name are not named here either.
    let mut largest_unnamed = ResourceList::default();
    let mut default_cap = ResourceList::none();
    for (member, used) in usage {
        if shares.names(member) {
            let field = format!("shares.members.{member}.{hard}");
            mistakes.extend(below_usage(&field, shares.cap(member), used));
        } else {
            largest_unnamed.raise_to(used);
            default_cap = shares.cap(member);
        }
    }
    let of_default = below_usage("shares.default.hard", default_cap, &largest_unnamed);
    mistakes.extend(of_default);

    let mut with_floors = total.clone();
    with_floors.add(members.idle_floors());
    for (name, needed) in quota.headroom(&with_floors).overdrawn().iter() {
        let idle = members.idle_floors().amount(name);
        if idle.is_positive() {
            mistakes.push(Mistake::TooLittleForFloors {
                name: name.clone(),
                field: hard.clone(),
                idle,
                hard: quota.hard().amount(name),
                needed,
            });
        }
    }
    mistakes
}

fn below_usage(field: &str, limits: &ResourceList, used: &ResourceList) -> Vec<Mistake> {
    let over = Headroom::new(limits, used).overdrawn();
    let mistakes = over.iter().map(|(name, used)| Mistake::BelowUsage {
        name: name.clone(),
        field: field.into(),
        limit: limits.amount(name),
        used,
    });
    mistakes.collect()
}
