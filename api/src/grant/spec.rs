//! The QuotaGrant as it is written, and its conversion to a checked [`Grant`].

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{FieldError, Grant, GrantPhase, MemberGrant, ResourceList, whole_seconds};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, json_schema};
use serde::{Deserialize, Serialize};

use crate::cluster_quota::shares::{NO_SUCH_MEMBER, can_exist, member_pattern};
use crate::common_schema::amounts;

const ADDS_NOTHING: &str = "a grant must add to hard, member.floor or member.hard";
const ENDS_BEFORE_IT_BEGINS: &str = "must be after notBefore";

type Amounts = BTreeMap<String, QuantityText>;

/// What is added to a ClusterQuota, and for how long.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "kquota.dev",
    version = "v1alpha1",
    kind = "QuotaGrant",
    shortname = "qgrant",
    status = "GrantStatus"
)]
#[kube(doc = "A raise of a ClusterQuota, or of one member's floor or cap, that ends by itself.")]
#[kube(printcolumn = r#"{"name": "Quota", "type": "string", "jsonPath": ".spec.quota"}"#)]
#[kube(printcolumn = r#"{"name": "Member", "type": "string", "jsonPath": ".spec.member.name"}"#)]
#[kube(printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#)]
#[kube(printcolumn = r#"{"name": "In use", "type": "boolean", "jsonPath": ".status.inUse"}"#)]
#[kube(printcolumn = r#"{"name": "From", "type": "string", "jsonPath": ".spec.notBefore"}"#)]
#[kube(printcolumn = r#"{"name": "Until", "type": "string", "jsonPath": ".spec.notAfter"}"#)]
#[kube(printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".spec.reason"}"#)]
#[kube(
    printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules()))]
pub struct QuotaGrantSpec {
    /// The name of the ClusterQuota. It cannot be changed.
    #[schemars(
        length(min = 1, max = 253),
        pattern("^[a-z0-9][-a-z0-9.]*$"),
        extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot be changed"}])
    )]
    pub quota: String,
    /// What is added to the quota's hard. Only an owner of the quota may set it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amounts")]
    hard: Option<Amounts>,
    /// What is added for one member, which the quota need not name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    member: Option<MemberGrantSpec>,
    /// When the grant begins, such as 2027-11-26T00:00:00Z. By default it begins at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("format" = "date-time"))]
    not_before: Option<String>,
    /// When the grant ends.
    #[schemars(length(max = 64), extend("format" = "date-time"))]
    not_after: String,
    /// What the grant is for, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct MemberGrantSpec {
    /// The member's value of the label in spec.shares.by, or (none).
    #[schemars(length(max = 63), pattern(member_pattern()))]
    name: String,
    /// What is added to the member's floor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amounts")]
    floor: Option<Amounts>,
    /// What is added to the member's cap. A resource in which the member has no cap stays without one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amounts")]
    hard: Option<Amounts>,
}

/// What has become of a grant. Admission reads the ClusterQuota's status.grants, and not this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GrantStatus {
    /// Pending: it has not begun. Active: it is in force. Draining: it is over, and usage is still above the limits. Ended: usage is within them. Invalid: it is not in force; see the message.
    pub phase: GrantPhase,
    /// Why it is Invalid, as one word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Why it is Invalid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// While it is Active: whether the present usage would be above the limits at its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_use: Option<bool>,
    /// The generation of the spec that this describes.
    pub observed_generation: i64,
}

fn rules() -> [Schema; 2] {
    let adds = "has(self.hard) && size(self.hard) > 0 || has(self.member) \
        && (has(self.member.floor) && size(self.member.floor) > 0 \
        || has(self.member.hard) && size(self.member.hard) > 0)";
    [
        json_schema!({"rule": adds, "message": ADDS_NOTHING}),
        json_schema!({
            "rule": "!has(self.notBefore) || self.notBefore < self.notAfter",
            "message": ENDS_BEFORE_IT_BEGINS,
            "fieldPath": ".notAfter",
        }),
    ]
}

impl QuotaGrantSpec {
    /// Checks the spec as the API server does. The error names the field at fault.
    pub fn to_grant(&self, name: &str) -> Result<Grant, FieldError> {
        let not_before = self.not_before.as_deref();
        let member = self.member.as_ref();
        let grant = Grant {
            name: name.into(),
            hard: ResourceList::parse_limits(self.hard.as_ref(), "spec.hard")?,
            member: member.map(MemberGrantSpec::to_grant).transpose()?,
            not_before: not_before
                .map(|it| time(it, "spec.notBefore"))
                .transpose()?,
            not_after: time(&self.not_after, "spec.notAfter")?,
        };
        if grant.hard.is_empty() && grant.floor().is_empty() && grant.cap().is_empty() {
            return Err(FieldError::new("spec", ADDS_NOTHING));
        }
        if grant.ends() <= grant.begins() {
            return Err(FieldError::new("spec.notAfter", ENDS_BEFORE_IT_BEGINS));
        }
        Ok(grant)
    }
}

impl MemberGrantSpec {
    fn to_grant(&self) -> Result<MemberGrant, FieldError> {
        let name = self.name.as_str().into();
        if !can_exist(&name) {
            return Err(FieldError::new("spec.member.name", NO_SUCH_MEMBER));
        }
        Ok(MemberGrant {
            name,
            floor: ResourceList::parse_limits(self.floor.as_ref(), "spec.member.floor")?,
            hard: ResourceList::parse_limits(self.hard.as_ref(), "spec.member.hard")?,
        })
    }
}

/// In whole seconds, as a quota's status stores it.
fn time(text: &str, field: &str) -> Result<Time, FieldError> {
    match text.parse::<Timestamp>() {
        // The API server takes no other letter between the day and the hour.
        Ok(time) if text.contains('T') => Ok(Time(whole_seconds(time))),
        _ => {
            let reason = format!(
                "{text:?} is not a time before the year 9999; use a form like 2027-11-30T00:00:00Z"
            );
            Err(FieldError::new(field, reason))
        }
    }
}
