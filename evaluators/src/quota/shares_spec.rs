//! `spec.shares` of a ClusterQuota as it is written, with the rules that check it at
//! `kubectl apply`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::schema;
use crate::Member;
use crate::quantity::name::BARE_COUNTS;

// The API server bounds the cost of the rules below, which is members times resources.
pub(crate) const MOST_NAMED: usize = 1000;
pub(crate) const MOST_IN_FLOOR: usize = 64;
pub(crate) const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

pub(crate) const NO_SUCH_MEMBER: &str = "a member's name must be a label value, or (none)";
pub(crate) const FLOOR_ABOVE_CAP: &str = "a floor may not be above its member's cap";
pub(crate) const FLOOR_WITHOUT_LIMIT: &str = "a floor needs a limit on its resource in spec.hard";
pub(crate) const FLOORS_ABOVE_HARD: &str = "the floors may not sum to more than spec.hard";

pub(crate) type Amounts = BTreeMap<String, QuantityText>;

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
    #[schemars(schema_with = "schema::amounts")]
    pub hard: Option<Amounts>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct MemberSpec {
    /// Room that is kept for this member, and that no other may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amounts", extend("maxProperties" = MOST_IN_FLOOR))]
    pub floor: Option<Amounts>,
    /// The member's cap. It may name resources that spec.hard does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amounts")]
    pub hard: Option<Amounts>,
}

impl SharesSpec {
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
    NAMESPACE_NAME.into()
}

// The rules parse each quantity from a list that they make. Up to 1.32 at least, the API server
// estimates the cost of parsing such a field directly as that of 3 MiB, and refuses the CRD.

fn members(generator: &mut SchemaGenerator) -> Schema {
    let mut member = MemberSpec::json_schema(generator);
    // As in `ResourceName::other_name`.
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
        "maxProperties": MOST_NAMED,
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
