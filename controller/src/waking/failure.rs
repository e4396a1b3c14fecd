//! Why a controller could not create a pod, as it says in an Event or a condition.

use k8s_openapi::api::core::v1::Event;
use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{Refusal, ResourceList, Uid};
use serde_json::value::RawValue;
use smol_str::SmolStr;

/// The most resources that are taken from one message.
const MOST_RESOURCES: usize = 16;

/// How kquota, and Kubernetes' own quota, say that they could not decide.
const UNDECIDED: [&str; 3] = [
    " cannot be admitted yet: ",
    "Operation cannot be fulfilled on resourcequotas",
    "status unknown for quota",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Failure {
    /// A quota of this name had no room. `requested` has only the resources that did not fit. It
    /// shows what a template cannot, such as an injected sidecar or a LimitRange's default.
    NoRoom {
        quota: SmolStr,
        requested: ResourceList,
    },
    /// kquota was down, or a quota could not decide.
    Undecided,
    /// Something that room would not cure.
    Other,
}

impl Failure {
    pub(super) fn of(message: &str) -> Self {
        if let Some(no_room) = Self::no_room(message) {
            return no_room;
        }
        let called = message.split_once("failed calling webhook \"");
        let called = called.and_then(|(_, rest)| rest.split_once('"'));
        let was_down = called.is_some_and(|(name, _)| name.ends_with(".kquota.dev"));
        if was_down || UNDECIDED.iter().any(|words| message.contains(words)) {
            return Self::Undecided;
        }
        Self::Other
    }

    fn no_room(message: &str) -> Option<Self> {
        let (_, rest) = message.split_once("is forbidden: exceeded quota: ")?;
        let (quota, requested) = Refusal::read_requested(rest, MOST_RESOURCES)?;
        Some(Self::NoRoom {
            quota: quota.into(),
            requested,
        })
    }
}

/// An Event with the reason `FailedCreate`. A tenant can write one, so it is only a hint, and only
/// about its own namespace.
pub(super) struct FailedCreate {
    pub namespace: SmolStr,
    pub controller: Uid,
    pub failure: Failure,
    /// When the Event was stored, which its writer cannot choose.
    pub created: Timestamp,
    /// When the failure last happened.
    pub last: Timestamp,
}

impl FailedCreate {
    pub(super) fn read(event: &RawValue) -> Option<Self> {
        // A controller's Event is a tenth of this.
        if event.get().len() > 16 << 10 {
            return None;
        }
        let event: Event = serde_json::from_str(event.get()).ok()?;
        let created = event.metadata.creation_timestamp?.0;
        Some(Self {
            namespace: event.metadata.namespace?.into(),
            controller: event.involved_object.uid?.as_str().into(),
            failure: Failure::of(&event.message?),
            created,
            last: event.last_timestamp.map_or(created, |last| last.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_that_room_or_a_running_kquota_would_cure_is_waited_out() {
        let no_room = Failure::NoRoom {
            quota: "team".into(),
            requested: serde_json::from_str(r#"{"cpu": "500m", "pods": "1"}"#).unwrap(),
        };
        let cases = [
            (
                "pods \"a\" is forbidden: exceeded quota: team, requested: cpu=500m,pods=1, used: \
                 cpu=1,pods=2, limited: cpu=1,pods=2",
                no_room,
            ),
            (
                "failed calling webhook \"create.kquota.dev\": refused",
                Failure::Undecided,
            ),
            (
                "pods \"a\" cannot be admitted yet: behind; try again",
                Failure::Undecided,
            ),
            (
                "failed calling webhook \"policy.example\": refused",
                Failure::Other,
            ),
            (
                "pods \"a\" is forbidden: failed quota: team: must specify cpu",
                Failure::Other,
            ),
            (
                "is forbidden: exceeded quota: team, requested: cpu=much, used: ",
                Failure::Other,
            ),
        ];
        for (message, want) in cases {
            assert_eq!(Failure::of(message), want, "{message}");
        }
    }
}
