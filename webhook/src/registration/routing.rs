//! Which namespaces each webhook is called for, worked out from the quotas' own selectors.
//!
//! Names, or labels that kquota would add, would leave a new namespace unbound until kquota had
//! seen it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use kquota_controller::{Interest, WatchedFields};
use kquota_evaluators::{GroupResource, NAMESPACE_NAME_LABEL, Quota};

use super::raising;
use super::region::{NamespaceSet, disjoint};
use super::rules::WatchedResources;

/// The most webhook pairs in one configuration. The API server tries each on every write in the
/// cluster.
pub(super) const MOST_PAIRS: usize = 16;
/// The most that the selectors and conditions of one configuration take: half of etcd's limit on an
/// object.
const MOST_BYTES: usize = 768 << 10;
/// The API server compiles no CEL expression of more than 100,000 characters.
const MOST_CONDITION_BYTES: usize = 90_000;
/// The sizes that each quota's selectors are cut to in turn, until the configuration can be stored.
const SELECTOR_SIZES: [usize; 7] = [256 << 10, 64 << 10, 16 << 10, 4 << 10, 1 << 10, 256, 0];

/// What the API server does with a request when it gets no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failing {
    Closed,
    Open,
}

/// The namespaces that are never intercepted.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Exempt(pub Vec<String>);

impl Exempt {
    pub(super) fn requirement(&self) -> LabelSelectorRequirement {
        LabelSelectorRequirement {
            key: NAMESPACE_NAME_LABEL.into(),
            operator: "NotIn".into(),
            values: Some(self.0.clone()),
        }
    }

    /// The set without the exempt namespaces. `None` if that leaves none.
    pub(super) fn take_from(&self, set: NamespaceSet) -> Option<NamespaceSet> {
        set.and([self.requirement()])
    }
}

/// Requests that must be sent to kquota.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RequiredRule {
    pub failing: Failing,
    pub resource: GroupResource,
    pub interest: Interest,
    pub namespaces: NamespaceSet,
}

pub(super) type RequiredRules = BTreeSet<RequiredRule>;

impl RequiredRule {
    /// The rules that a quota requires: one for each resource that it limits.
    pub(super) fn of(quota: &Quota, exempt: &Exempt) -> Vec<Self> {
        // A ResourceQuota can appear in any namespace, and must bind from then on.
        let selected = quota
            .namespace_selector()
            .into_iter()
            .flat_map(|selector| selector.requirements());
        let Some(namespaces) = NamespaceSet::of(selected).and_then(|set| exempt.take_from(set))
        else {
            return Vec::new();
        };
        let failing = if quota.fails_closed() {
            Failing::Closed
        } else {
            Failing::Open
        };
        let need = |resource| Self {
            failing,
            interest: Interest::of(quota, &resource),
            resource,
            namespaces: namespaces.clone(),
        };
        quota.resources().into_iter().map(need).collect()
    }

    /// The same rule, for objects in this API version. Without a version, it is for no fields.
    pub(super) fn at_version(mut self, version: Option<&str>) -> Self {
        let fields = self.interest.fields.take().zip(version);
        self.interest.fields = fields.map(|(fields, version)| WatchedFields {
            version: version.into(),
            ..fields
        });
        self
    }

    /// A need for the same requests and perhaps more, whose selectors take about `bytes` each.
    fn cut_to(&self, bytes: usize) -> Self {
        Self {
            failing: self.failing,
            resource: self.resource.clone(),
            interest: self.interest.cut_to(bytes),
            namespaces: self.namespaces.cut_to(bytes),
        }
    }
}

/// A webhook for creates and one for updates, with the same selector.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct WebhookPair {
    pub namespaces: NamespaceSet,
    pub interests: WatchedResources,
}

/// The webhook pairs of both configurations. No request matches two pairs.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Routing {
    pub closed: Vec<WebhookPair>,
    pub open: Vec<WebhookPair>,
}

/// How closely the pairs' selectors follow the quotas'.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    Exact,
    /// Each selector is cut down to one label, and every kind is intercepted wherever any is.
    Coarse,
    Everywhere,
}

impl Routing {
    /// The narrowest routing that can be stored, and whether it had to be widened for that.
    ///
    /// All quotas share one configuration. If one quota made that too large to store, no later
    /// quota would bind. So the longest selectors are widened first.
    pub(super) fn of(needs: &RequiredRules, exempt: &Exempt) -> (Self, bool) {
        let (exact, is_widened) = Self::with_few_pairs(needs, exempt);
        if exact.can_be_stored() {
            return (exact, is_widened);
        }
        let cut_to = |bytes| needs.iter().map(|need| need.cut_to(bytes)).collect();
        for bytes in SELECTOR_SIZES {
            let (routing, _) = Self::with_few_pairs(&cut_to(bytes), exempt);
            if routing.can_be_stored() {
                return (routing, true);
            }
        }
        (Self::everywhere(&cut_to(0), exempt), true)
    }

    fn can_be_stored(&self) -> bool {
        [&self.closed, &self.open].into_iter().all(|pairs| {
            let mut bytes = 0;
            for pair in pairs {
                let condition = raising::condition(&pair.interests).len();
                if condition > MOST_CONDITION_BYTES {
                    return false;
                }
                // The webhooks for creates and for updates both have the selector.
                bytes += 2 * pair.namespaces.size() + condition;
            }
            bytes <= MOST_BYTES
        })
    }

    fn with_few_pairs(needs: &RequiredRules, exempt: &Exempt) -> (Self, bool) {
        let widths = [Width::Exact, Width::Coarse, Width::Everywhere];
        // Failing closed does more harm, so those pairs are widened last.
        for closed in widths {
            for open in widths {
                if let Some(routing) = Self::with_widths(needs, exempt, closed, open) {
                    return (routing, (closed, open) != (Width::Exact, Width::Exact));
                }
            }
        }
        (Self::everywhere(needs, exempt), true)
    }

    /// One pair that fails closed for every resource in every namespace.
    fn everywhere(needs: &RequiredRules, exempt: &Exempt) -> Self {
        let interests = interests(needs);
        if interests.is_empty() {
            return Self::default();
        }
        let namespaces = exempt.take_from(NamespaceSet::default());
        Self {
            closed: Vec::from_iter(namespaces.map(|namespaces| WebhookPair {
                namespaces,
                interests,
            })),
            open: Vec::new(),
        }
    }

    /// `None` if that takes too many pairs, or too much work to keep them from overlapping.
    fn with_widths(
        needs: &RequiredRules,
        exempt: &Exempt,
        closed_width: Width,
        open_width: Width,
    ) -> Option<Self> {
        let sets = |failing: Failing, width: Width, is_chosen: &dyn Fn(&RequiredRule) -> bool| {
            let chosen = needs
                .iter()
                .filter(|need| need.failing == failing && is_chosen(need));
            let widened = chosen.map(|need| match width {
                Width::Exact => need.namespaces.clone(),
                Width::Coarse => need.namespaces.on_one_label(),
                Width::Everywhere => NamespaceSet::default(),
            });
            Vec::from_iter(widened.filter_map(|set| exempt.take_from(set)))
        };
        let mut closed = BTreeMap::<NamespaceSet, WatchedResources>::new();
        let mut open = BTreeMap::<NamespaceSet, WatchedResources>::new();
        for (resource, interest) in interests(needs) {
            let is_needed = |failing| {
                needs
                    .iter()
                    .any(|need| need.failing == failing && need.resource == resource)
            };
            let is_metered =
                |need: &RequiredRule| need.resource == resource && need.interest.fields.is_some();
            let interest_in = |set: &NamespaceSet| {
                if needs
                    .iter()
                    .any(|need| is_metered(need) && need.namespaces.overlaps(set))
                {
                    interest.clone()
                } else {
                    interest.labels.clone().into()
                }
            };
            // Where one quota fails closed and another open, the request fails closed.
            let mut closed_region = Vec::new();
            if is_needed(Failing::Closed) {
                let is_shared =
                    |need: &RequiredRule| closed_width != Width::Exact || need.resource == resource;
                let all = sets(Failing::Closed, closed_width, &is_shared);
                // Namespaces under a Meter get pairs of their own, so that others' updates of the same
                // fields do not depend on kquota.
                closed_region = disjoint(sets(Failing::Closed, closed_width, &is_metered), &[])?;
                closed_region.extend(disjoint(all, &closed_region)?);
            }
            if is_needed(Failing::Open) {
                // Every resource gets the same namespaces, so that all share one pair and with it
                // one key in the audit log.
                for set in disjoint(sets(Failing::Open, open_width, &|_| true), &closed_region)? {
                    let interest = interest_in(&set);
                    open.entry(set)
                        .or_default()
                        .insert(resource.clone(), interest);
                }
            }
            for set in closed_region {
                let interest = interest_in(&set);
                closed
                    .entry(set)
                    .or_default()
                    .insert(resource.clone(), interest);
            }
            if closed.len().max(open.len()) > MOST_PAIRS {
                return None;
            }
        }
        Some(Self {
            closed: pairs(closed),
            open: pairs(open),
        })
    }

    /// Whether these pairs send all the requests that a rule requires. A pair that fails closed
    /// also serves a rule that fails open.
    pub(super) fn meets(&self, need: &RequiredRule) -> bool {
        let open = if need.failing == Failing::Open {
            &self.open[..]
        } else {
            &[]
        };
        let sends_resource = |pair: &&WebhookPair| {
            pair.interests
                .get(&need.resource)
                .is_some_and(|sent| sent.covers(&need.interest))
        };
        let pairs = self.closed.iter().chain(open).filter(sends_resource);
        need.namespaces
            .is_within(pairs.map(|pair| &pair.namespaces))
    }

    /// The API version in which objects of a kind are sent, if that is for their fields.
    pub(super) fn version_of(&self, resource: &GroupResource) -> Option<&str> {
        let mut pairs = self.closed.iter().chain(&self.open);
        let fields = pairs.find_map(|pair| pair.interests.get(resource)?.fields.as_ref())?;
        Some(&fields.version)
    }

    /// The needs from which the same requests would be sent.
    pub(super) fn needs(&self) -> RequiredRules {
        let mut needs = RequiredRules::new();
        for (failing, pairs) in [(Failing::Closed, &self.closed), (Failing::Open, &self.open)] {
            for WebhookPair {
                namespaces,
                interests,
            } in pairs
            {
                for (resource, interest) in interests {
                    needs.insert(RequiredRule {
                        failing,
                        resource: resource.clone(),
                        interest: interest.clone(),
                        namespaces: namespaces.clone(),
                    });
                }
            }
        }
        needs
    }

    /// Whether some request would be sent twice. That can be so after an edit, or a write that
    /// failed.
    pub(super) fn overlaps(&self) -> bool {
        let pairs: Vec<_> = self.closed.iter().chain(&self.open).collect();
        let overlap = |a: &WebhookPair, b: &WebhookPair| {
            a.interests
                .keys()
                .any(|resource| b.interests.contains_key(resource))
                && a.namespaces.overlaps(&b.namespaces)
        };
        pairs
            .iter()
            .enumerate()
            .any(|(index, a)| pairs.iter().take(index).any(|b| overlap(a, b)))
    }
}

/// The `needs`, and `earlier` rules beside them. A kind is sent in only one API version, so the
/// earlier rules take that of the needs.
pub(super) fn joined(needs: &RequiredRules, earlier: RequiredRules) -> RequiredRules {
    let interests = interests(needs);
    let follow = |rule: RequiredRule| {
        let fields = interests
            .get(&rule.resource)
            .and_then(|it| it.fields.as_ref());
        match fields {
            Some(fields) => rule.at_version(Some(&fields.version)),
            None => rule,
        }
    };
    earlier
        .into_iter()
        .map(follow)
        .chain(needs.clone())
        .collect()
}

/// For each resource, all the labels and fields that any of the rules must watch.
fn interests(needs: &RequiredRules) -> WatchedResources {
    let mut interests = WatchedResources::new();
    for need in needs {
        let interest = interests
            .entry(need.resource.clone())
            .or_insert(Interest::NONE);
        *interest = interest.with(&need.interest);
    }
    interests
}

/// The first pair has the names that users know from messages and the audit log, so it goes to
/// pods.
fn pairs(by_namespaces: BTreeMap<NamespaceSet, WatchedResources>) -> Vec<WebhookPair> {
    let pair = |(namespaces, interests)| WebhookPair {
        namespaces,
        interests,
    };
    let mut pairs: Vec<_> = by_namespaces.into_iter().map(pair).collect();
    pairs.sort_by_key(|pair| !pair.interests.contains_key(&GroupResource::PODS));
    pairs
}

#[cfg(test)]
mod tests;
