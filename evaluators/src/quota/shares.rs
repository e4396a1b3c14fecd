//! How a quota is shared: each member's floor and cap.

use std::collections::BTreeMap;

use crate::{Labels, Member, NAMESPACE_NAME_LABEL, ResourceList, ResourceName};

/// A checked `spec.shares`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shares {
    by: String,
    default_cap: ResourceList,
    named: BTreeMap<Member, MemberLimits>,
    /// The sum of the floors.
    floors: ResourceList,
}

/// The floor and the cap of a member that the spec names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberLimits {
    /// The room that is kept for the member.
    pub floor: ResourceList,
    /// The most that the member may use.
    pub cap: ResourceList,
}

impl Shares {
    /// `by` is a namespace label, and `default_cap` is the cap of each member that is not `named`.
    pub fn new(
        by: String,
        default_cap: ResourceList,
        named: BTreeMap<Member, MemberLimits>,
    ) -> Self {
        let mut floors = ResourceList::default();
        for limits in named.values() {
            floors.add(&limits.floor);
        }
        Self {
            by,
            default_cap,
            named,
            floors,
        }
    }

    /// Adds to a member's floor, and to the limits that its cap has.
    pub(crate) fn raise(&mut self, member: &Member, floor: &ResourceList, cap: &ResourceList) {
        let unnamed = || MemberLimits {
            floor: ResourceList::default(),
            cap: self.default_cap.clone(),
        };
        let limits = self.named.entry(member.clone()).or_insert_with(unnamed);
        limits.floor.add(floor);
        limits.cap.add(&cap.only_in(&limits.cap));
        self.floors.add(floor);
    }

    /// The namespace label whose values are the members.
    pub fn by(&self) -> &str {
        &self.by
    }

    /// Whether each namespace is a member of its own.
    pub fn is_by_namespace(&self) -> bool {
        self.by == NAMESPACE_NAME_LABEL
    }

    /// The member that a namespace with these labels belongs to.
    pub fn member_of(&self, namespace: &Labels) -> Member {
        match namespace.get(&self.by) {
            Some(value) => value.into(),
            None => Member::unlabelled().clone(),
        }
    }

    /// The members that the spec names, in order.
    pub fn named(&self) -> impl Iterator<Item = &Member> {
        self.named.keys()
    }

    /// Whether the spec names the member, which then does not have the default cap.
    pub fn names(&self, member: &Member) -> bool {
        self.named.contains_key(member)
    }

    /// The room that is kept for a member.
    pub fn floor(&self, member: &Member) -> &ResourceList {
        self.named
            .get(member)
            .map_or(ResourceList::none(), |named| &named.floor)
    }

    /// The sum of all floors.
    pub fn floors(&self) -> &ResourceList {
        &self.floors
    }

    /// The most that a member may use.
    pub fn cap(&self, member: &Member) -> &ResourceList {
        self.named
            .get(member)
            .map_or(&self.default_cap, |named| &named.cap)
    }

    /// Every name in any cap, perhaps more than once.
    pub(crate) fn capped_names(&self) -> impl Iterator<Item = &ResourceName> {
        let caps = self.named.values().map(|named| &named.cap);
        caps.chain([&self.default_cap])
            .flat_map(ResourceList::names)
    }
}
