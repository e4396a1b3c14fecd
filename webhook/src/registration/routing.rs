//! Which namespaces each webhook is called for, worked out from the quotas' own selectors.
//!
//! Names, or labels that kquota would add, would leave a new namespace unbound until kquota had
//! seen it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use kquota_controller::WatchedLabels;
use kquota_evaluators::{GroupResource, NAMESPACE_NAME_LABEL, Quota};

use super::raising;
use super::region::{NamespaceSet, disjoint};
use super::rules::Interests;

/// The most entries in one configuration. The API server tries each on every write in the cluster.
pub(super) const MOST_ENTRIES: usize = 16;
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

    /// `None` if all of the term's namespaces are exempt.
    pub(super) fn take_from(&self, term: NamespaceSet) -> Option<NamespaceSet> {
        term.and([self.requirement()])
    }
}

/// Requests that must be sent to kquota.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RequiredRule {
    pub failing: Failing,
    pub resource: GroupResource,
    pub interest: WatchedLabels,
    pub namespaces: NamespaceSet,
}

pub(super) type RequiredRules = BTreeSet<RequiredRule>;

impl RequiredRule {
    /// One for each kind that the quota limits.
    pub(super) fn of(quota: &Quota, exempt: &Exempt) -> Vec<Self> {
        // A ResourceQuota can appear in any namespace, and must bind from then on.
        let selected = quota
            .namespace_selector()
            .into_iter()
            .flat_map(|selector| selector.requirements());
        let Some(namespaces) = NamespaceSet::of(selected).and_then(|term| exempt.take_from(term))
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
            resource,
            interest: WatchedLabels::of(quota),
            namespaces: namespaces.clone(),
        };
        quota.resources().into_iter().map(need).collect()
    }

    /// A need for the same requests and perhaps more, whose selectors take about `bytes` each.
    fn cut_to(&self, bytes: usize) -> Self {
        let interest = match &self.interest {
            WatchedLabels::Labels(keys) if keys.iter().map(String::len).sum::<usize>() > bytes => {
                WatchedLabels::AnyLabel
            }
            short => short.clone(),
        };
        Self {
            failing: self.failing,
            resource: self.resource.clone(),
            interest,
            namespaces: self.namespaces.cut_to(bytes),
        }
    }
}

/// A webhook for creates and one for updates, with the same selector.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct WebhookPair {
    pub namespaces: NamespaceSet,
    pub interests: Interests,
}

/// The entries of both configurations. No request matches two.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Routing {
    pub closed: Vec<WebhookPair>,
    pub open: Vec<WebhookPair>,
}

/// How closely entries follow the quotas.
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
    /// No harm to bystanders: all quotas share one configuration. If one of them made that too
    /// large to store, no later quota would bind. So the longest selectors are widened first.
    pub(super) fn of(needs: &RequiredRules, exempt: &Exempt) -> (Self, bool) {
        let (exact, is_widened) = Self::with_few_entries(needs, exempt);
        if exact.can_be_stored() {
            return (exact, is_widened);
        }
        let cut_to = |bytes| needs.iter().map(|need| need.cut_to(bytes)).collect();
        for bytes in SELECTOR_SIZES {
            let (routing, _) = Self::with_few_entries(&cut_to(bytes), exempt);
            if routing.can_be_stored() {
                return (routing, true);
            }
        }
        (Self::everywhere(&cut_to(0), exempt), true)
    }

    fn can_be_stored(&self) -> bool {
        [&self.closed, &self.open].into_iter().all(|entries| {
            let mut bytes = 0;
            for entry in entries {
                let condition = raising::condition(&entry.interests).len();
                if condition > MOST_CONDITION_BYTES {
                    return false;
                }
                // The webhooks for creates and for updates both have the selector.
                bytes += 2 * entry.namespaces.size() + condition;
            }
            bytes <= MOST_BYTES
        })
    }

    fn with_few_entries(needs: &RequiredRules, exempt: &Exempt) -> (Self, bool) {
        let widths = [Width::Exact, Width::Coarse, Width::Everywhere];
        // Failing closed does more harm, so those entries are widened last.
        for closed in widths {
            for open in widths {
                if let Some(routing) = Self::with_widths(needs, exempt, closed, open) {
                    return (routing, (closed, open) != (Width::Exact, Width::Exact));
                }
            }
        }
        (Self::everywhere(needs, exempt), true)
    }

    /// One entry that fails closed for every kind in every namespace.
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

    /// `None` if that takes too many entries, or too much work to keep them from overlapping.
    fn with_widths(
        needs: &RequiredRules,
        exempt: &Exempt,
        closed_width: Width,
        open_width: Width,
    ) -> Option<Self> {
        let terms = |failing: Failing,
                     width: Width,
                     resource: Option<&GroupResource>|
         -> Vec<NamespaceSet> {
            let chosen = needs.iter().filter(|need| {
                need.failing == failing
                    && resource.is_none_or(|resource| need.resource == *resource)
            });
            let widened = chosen.map(|need| match width {
                Width::Exact => need.namespaces.clone(),
                Width::Coarse => need.namespaces.on_one_label(),
                Width::Everywhere => NamespaceSet::default(),
            });
            widened.filter_map(|term| exempt.take_from(term)).collect()
        };
        let mut closed = BTreeMap::<NamespaceSet, Interests>::new();
        let mut open = BTreeMap::<NamespaceSet, Interests>::new();
        for (resource, interest) in interests(needs) {
            let is_needed = |failing| {
                needs
                    .iter()
                    .any(|need| need.failing == failing && need.resource == resource)
            };
            // Where one quota fails closed and another open, the request fails closed.
            let mut closed_region = Vec::new();
            if is_needed(Failing::Closed) {
                let only_this_resource = (closed_width == Width::Exact).then_some(&resource);
                closed_region = disjoint(
                    terms(Failing::Closed, closed_width, only_this_resource),
                    &[],
                )?;
            }
            if is_needed(Failing::Open) {
                // Every kind gets the same namespaces, so that they share an entry and with it
                // their audit key.
                for term in disjoint(terms(Failing::Open, open_width, None), &closed_region)? {
                    open.entry(term)
                        .or_default()
                        .insert(resource.clone(), interest.clone());
                }
            }
            for term in closed_region {
                closed
                    .entry(term)
                    .or_default()
                    .insert(resource.clone(), interest.clone());
            }
            if closed.len().max(open.len()) > MOST_ENTRIES {
                return None;
            }
        }
        Some(Self {
            closed: entries(closed),
            open: entries(open),
        })
    }

    /// Whether these entries send all of the need's requests. Failing closed serves a need to fail
    /// open too.
    pub(super) fn meets(&self, need: &RequiredRule) -> bool {
        let open = if need.failing == Failing::Open {
            &self.open[..]
        } else {
            &[]
        };
        let sends_resource = |entry: &&WebhookPair| {
            entry
                .interests
                .get(&need.resource)
                .is_some_and(|sent| sent.covers(&need.interest))
        };
        let entries = self.closed.iter().chain(open).filter(sends_resource);
        need.namespaces
            .is_within(entries.map(|entry| &entry.namespaces))
    }

    /// The needs from which the same requests would be sent.
    pub(super) fn needs(&self) -> RequiredRules {
        let mut needs = RequiredRules::new();
        for (failing, entries) in [(Failing::Closed, &self.closed), (Failing::Open, &self.open)] {
            for WebhookPair {
                namespaces,
                interests,
            } in entries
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

    /// Whether some request would be sent twice. Stored entries can be so after an edit, or a write
    /// that failed.
    pub(super) fn overlaps(&self) -> bool {
        let entries: Vec<_> = self.closed.iter().chain(&self.open).collect();
        let overlap = |a: &WebhookPair, b: &WebhookPair| {
            a.interests
                .keys()
                .any(|resource| b.interests.contains_key(resource))
                && a.namespaces.overlaps(&b.namespaces)
        };
        entries
            .iter()
            .enumerate()
            .any(|(index, a)| entries.iter().take(index).any(|b| overlap(a, b)))
    }
}

/// For each kind, all that the needs ask for.
fn interests(needs: &RequiredRules) -> Interests {
    let mut interests = Interests::new();
    for need in needs {
        let interest = interests
            .entry(need.resource.clone())
            .or_insert(WatchedLabels::NO_LABEL);
        *interest = interest.with(&need.interest);
    }
    interests
}

/// The first entry has the names that messages and audit keys are known by, so it goes to pods.
fn entries(by_namespaces: BTreeMap<NamespaceSet, Interests>) -> Vec<WebhookPair> {
    let entry = |(namespaces, interests)| WebhookPair {
        namespaces,
        interests,
    };
    let mut entries: Vec<_> = by_namespaces.into_iter().map(entry).collect();
    entries.sort_by_key(|entry| !entry.interests.contains_key(&GroupResource::PODS));
    entries
}

#[cfg(test)]
mod tests;
