//! How a quota is shared: each member's floor and cap.

use std::collections::BTreeMap;

use crate::quota::shares_spec::{
    FLOOR_ABOVE_CAP, FLOOR_WITHOUT_LIMIT, FLOORS_ABOVE_HARD, MOST_IN_FLOOR, MOST_NAMED,
    NAMESPACE_NAME, NO_SUCH_MEMBER, SharesSpec,
};
use crate::{FieldError, Labels, Member, Quantity, ResourceList, ResourceName, Room};

/// A checked `spec.shares`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shares {
    by: String,
    default_cap: ResourceList,
    named: BTreeMap<Member, Named>,
    /// The sum of the floors.
    floors: ResourceList,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Named {
    floor: ResourceList,
    cap: ResourceList,
}

impl Shares {
    pub(crate) fn new(spec: &SharesSpec) -> Result<Self, FieldError> {
        let default_cap = spec.default.as_ref().and_then(|all| all.hard.as_ref());
        let mut shares = Self {
            by: spec.by.clone(),
            default_cap: ResourceList::parse_limits(default_cap, "spec.shares.default.hard")?,
            named: BTreeMap::new(),
            floors: ResourceList::default(),
        };
        for (name, member) in &spec.members {
            let field = format!("spec.shares.members.{name}");
            let floor =
                ResourceList::parse_limits(member.floor.as_ref(), &format!("{field}.floor"))?;
            let cap = ResourceList::parse_limits(member.hard.as_ref(), &format!("{field}.hard"))?;
            shares.floors.add(&floor);
            shares
                .named
                .insert(name.as_str().into(), Named { floor, cap });
        }
        Ok(shares)
    }

    /// Refuses what the API server does. A quota that was stored all the same is still enforced,
    /// with its caps and `hard` before its floors.
    pub fn validate(&self, hard: &ResourceList) -> Result<(), FieldError> {
        let field = "spec.shares.members";
        if self.named.len() > MOST_NAMED {
            let reason = format!("must have at most {MOST_NAMED} members");
            return Err(FieldError::new(field, reason));
        }
        for (member, Named { floor, cap }) in &self.named {
            if !member.can_exist() {
                return Err(FieldError::new(format!("{field}.{member}"), NO_SUCH_MEMBER));
            }
            if floor.names().count() > MOST_IN_FLOOR {
                let reason = format!("must have at most {MOST_IN_FLOOR} resources");
                return Err(FieldError::new(format!("{field}.{member}.floor"), reason));
            }
            let wrong = |name: &ResourceName, reason| {
                Err(FieldError::new(
                    format!("{field}.{member}.floor.{name}"),
                    reason,
                ))
            };
            if let Some(name) = floor.names().find(|name| hard.get(name).is_none()) {
                return wrong(name, FLOOR_WITHOUT_LIMIT);
            }
            if let Some((name, _)) = floor.iter().find(|(name, it)| is_above(cap, name, *it)) {
                return wrong(name, FLOOR_ABOVE_CAP);
            }
        }
        let over = Room::new(hard, &self.floors).overdrawn();
        if !over.is_empty() {
            let reason = format!("{FLOORS_ABOVE_HARD}, and they sum to {over}");
            return Err(FieldError::new(field, reason));
        }
        Ok(())
    }

    /// The namespace label whose values are the members.
    pub fn by(&self) -> &str {
        &self.by
    }

    /// Whether each namespace is a member of its own.
    pub fn is_by_namespace(&self) -> bool {
        self.by == NAMESPACE_NAME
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

/// Whether a cap has less than `amount` of a resource, under either of its names.
fn is_above(cap: &ResourceList, name: &ResourceName, amount: Quantity) -> bool {
    let limits = [cap.get(name), cap.get(&name.other_name())];
    limits.into_iter().flatten().any(|limit| amount > limit)
}
