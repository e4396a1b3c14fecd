//! `spec.shares` of a ClusterQuota as it is written, with the rules that check it at
//! `kubectl apply`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use kquota_evaluators::{
    BARE_COUNTS, FieldError, Headroom, Member, MemberLimits, NAMESPACE_NAME_LABEL, Quota,
    ResourceList, ResourceName, Shares, is_label_letter,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::schema;
use crate::common_schema::amounts;

/// How many members a quota can name. The API server bounds the cost of the rules below, which is
/// members times resources.
pub const MOST_NAMED_MEMBERS: usize = 1000;
const MOST_IN_FLOOR: usize = 64;
const LONGEST_LABEL_VALUE: usize = 63;

pub(crate) const NO_SUCH_MEMBER: &str = "a member's name must be a label value, or (none)";
const FLOOR_ABOVE_CAP: &str = "a floor may not be above its member's cap";
const FLOOR_WITHOUT_LIMIT: &str = "a floor needs a limit on its resource in spec.hard";
const FLOORS_ABOVE_HARD: &str = "the floors may not sum to more than spec.hard";

type Amounts = BTreeMap<String, QuantityText>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SharesSpec {
    /// The namespace label whose values are the members. The namespaces without it are one more member.
    #[serde(default = "by_namespace")]
    #[schemars(length(max = 317), pattern(schema::label_key_pattern()))]
    pub by: String,
    /// For each member that is not named under members.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<DefaultSpec>,
    /// By the value of the label. A member that is named here does not get the default cap.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "members")]
    pub members: BTreeMap<String, MemberSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DefaultSpec {
    /// The cap of each such member. It may name resources that spec.hard does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amounts")]
    pub hard: Option<Amounts>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct MemberSpec {
    /// Room that is kept for this member, and that no other may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amounts", extend("maxProperties" = MOST_IN_FLOOR))]
    pub floor: Option<Amounts>,
    /// The member's cap. It may name resources that spec.hard does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amounts")]
    pub hard: Option<Amounts>,
}

impl SharesSpec {
    pub(super) fn to_shares(&self) -> Result<Shares, FieldError> {
        let default_cap = self.default.as_ref().and_then(|all| all.hard.as_ref());
        let default_cap = ResourceList::parse_limits(default_cap, "spec.shares.default.hard")?;
        let mut named = BTreeMap::new();
        for (name, member) in &self.members {
            let parse = |amounts: &Option<Amounts>, field| {
                let field = format!("spec.shares.members.{name}.{field}");
                ResourceList::parse_limits(amounts.as_ref(), &field)
            };
            let limits = MemberLimits {
                floor: parse(&member.floor, "floor")?,
                cap: parse(&member.hard, "hard")?,
            };
            named.insert(name.as_str().into(), limits);
        }
        Ok(Shares::new(self.by.clone(), default_cap, named))
    }

    /// Without all that is only for other members.
    pub(crate) fn for_member(&self, member: &Member) -> Self {
        let own = self.members.get_key_value(member.as_str());
        Self {
            by: self.by.clone(),
            default: match own {
                Some(_) => None,
                None => self.default.clone(),
            },
            members: BTreeMap::from_iter(own.map(|(name, own)| (name.clone(), own.clone()))),
        }
    }
}

fn by_namespace() -> String {
    NAMESPACE_NAME_LABEL.into()
}

// The rules parse each quantity from a list that they make. Up to 1.32 at least, the API server
// estimates the cost of parsing such a field directly as that of 3 MiB, and refuses the CRD.

fn members(generator: &mut SchemaGenerator) -> Schema {
    let mut member = MemberSpec::json_schema(generator);
    // The same as the function `other_name`.
    let other_name = format!(
        "r.startsWith('requests.') ? r.substring(9) : r.startsWith('count/') ? r.substring(6) \
         : r in {BARE_COUNTS:?} ? 'count/' + r : 'requests.' + r"
    );
    let within_cap = json_schema!({
        "rule": format!("!has(self.floor) || !has(self.hard) || self.floor.all(r, \
            [r, {other_name}].all(name, !(name in self.hard) \
            || [self.floor[r]].all(floor, [self.hard[name]].all(cap, \
            !quantity(string(floor)).isGreaterThan(quantity(string(cap)))))))"),
        "message": FLOOR_ABOVE_CAP,
    });
    member.insert("x-kubernetes-validations".into(), vec![within_cap].into());
    let names = format!(
        "self.all(m, m == '{}' || m.matches('{}'))",
        Member::unlabelled(),
        schema::label_value_pattern()
    );
    json_schema!({
        "type": "object",
        "maxProperties": MOST_NAMED_MEMBERS,
        "additionalProperties": member,
        "x-kubernetes-validations": [{"rule": names, "message": NO_SUCH_MEMBER}],
    })
}

/// The rules that compare floors with `hard`, and so stand on the whole spec.
pub(crate) fn floor_rules() -> [Schema; 2] {
    let rule = |holds: &str, message: &str| {
        json_schema!({
            "rule": format!("!has(self.shares) || !has(self.shares.members) || {holds}"),
            "message": message,
            "fieldPath": ".shares.members",
        })
    };
    let is_limited = "self.shares.members.all(m, !has(self.shares.members[m].floor) \
        || self.shares.members[m].floor.all(r, r in self.hard))";
    // CEL can sum a list only as floats. The margin lets 0.1 and 0.2 fill 0.3, and no safety rests
    // on this rule.
    let as_floats = "map(amount, quantity(string(amount)).asApproximateFloat())";
    let fit = format!(
        "[self.shares.members.map(m, has(self.shares.members[m].floor), self.shares.members[m].floor)]\
         .all(floors, self.hard.all(r, floors.map(floor, r in floor, floor[r]).{as_floats}.sum() \
         <= [self.hard[r]].{as_floats}[0] * 1.0000000000002))"
    );
    [
        rule(is_limited, FLOOR_WITHOUT_LIMIT),
        rule(&fit, FLOORS_ABOVE_HARD),
    ]
}

/// Refuses the shares that the rules above refuse, for a manifest that no API server has seen. A
/// quota that was stored all the same is still enforced, with its caps and `hard` before its floors.
pub fn validate_shares(quota: &Quota) -> Result<(), FieldError> {
    let field = "spec.shares.members";
    let Some(shares) = quota.shares() else {
        return Ok(());
    };
    if shares.named().count() > MOST_NAMED_MEMBERS {
        let reason = format!("must have at most {MOST_NAMED_MEMBERS} members");
        return Err(FieldError::new(field, reason));
    }
    for member in shares.named() {
        if !can_exist(member) {
            return Err(FieldError::new(format!("{field}.{member}"), NO_SUCH_MEMBER));
        }
        let field = format!("{field}.{member}.floor");
        let floor = shares.floor(member);
        if floor.names().count() > MOST_IN_FLOOR {
            let reason = format!("must have at most {MOST_IN_FLOOR} resources");
            return Err(FieldError::new(field, reason));
        }
        if let Some(name) = floor.names().find(|name| quota.hard().get(name).is_none()) {
            return Err(FieldError::new(
                format!("{field}.{name}"),
                FLOOR_WITHOUT_LIMIT,
            ));
        }
        for (name, amount) in floor.iter() {
            let caps = [name, &other_name(name)].map(|name| shares.cap(member).get(name));
            if caps.into_iter().flatten().any(|cap| amount > cap) {
                return Err(FieldError::new(format!("{field}.{name}"), FLOOR_ABOVE_CAP));
            }
        }
    }
    let over = Headroom::new(quota.hard(), shares.floors()).overdrawn();
    if !over.is_empty() {
        let reason = format!("{FLOORS_ABOVE_HARD}, and they sum to {over}");
        return Err(FieldError::new(field, reason));
    }
    Ok(())
}

/// The names that a member can have.
pub(crate) fn member_pattern() -> String {
    format!(r"^\(none\)$|{}", schema::label_value_pattern())
}

/// Whether any namespace could belong to a member of this name.
pub(crate) fn can_exist(member: &Member) -> bool {
    let name = member.as_str();
    let is_label_value = name.len() <= LONGEST_LABEL_VALUE
        && name.chars().all(is_label_letter)
        && name.trim_matches(|letter: char| !letter.is_ascii_alphanumeric()) == name;
    is_label_value || member == Member::unlabelled()
}

/// The name without `requests.` or `count/` if it has one, and otherwise with it. Like the CRD's
/// rule, this pairs some names that are not one resource.
fn other_name(name: &ResourceName) -> ResourceName {
    let name = name.as_str();
    match name
        .strip_prefix("requests.")
        .or(name.strip_prefix("count/"))
    {
        Some(bare) => bare.into(),
        None if BARE_COUNTS.contains(&name) => format!("count/{name}").as_str().into(),
        None => format!("requests.{name}").as_str().into(),
    }
}
