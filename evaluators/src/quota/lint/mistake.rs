//! What can be wrong with a quota, and the words for it.

use std::fmt;

use crate::{GroupResource, Member, Quantity, ResourceName};

/// A part of a quota that does not do what it seems to. `meant` is a likely correction.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the words below explain the fields")]
pub enum Mistake {
    /// kquota lacks the right to read a kind that a limit depends on.
    Forbidden { resource: GroupResource },
    /// No object is ever charged under a name.
    UnknownResource {
        name: ResourceName,
        meant: Option<ResourceName>,
    },
    /// A limit names a Meter that the cluster lacks.
    UnknownMeter {
        meter: String,
        meant: Option<String>,
    },
    /// A Meter charges a kind that the cluster lacks.
    UnknownKind {
        name: ResourceName,
        resource: GroupResource,
    },
    /// The scopes or the node pool leave out every object that is charged under a name.
    OutOfScope { name: ResourceName },
    /// The surge has a name under which the quota charges no pod.
    UnusableSurge {
        name: ResourceName,
        meant: Option<ResourceName>,
    },
    /// A name or a scope refers to a class that the cluster lacks.
    UnknownClass {
        resource: GroupResource,
        name: String,
        meant: Option<String>,
    },
    /// The namespace selector matches nothing.
    NoNamespace,
    /// None of the quota's namespaces belongs to a member that the spec names.
    UnknownMember {
        member: Member,
        by: String,
        meant: Option<Member>,
    },
    /// A limit or a cap is exceeded already.
    BelowUsage {
        name: ResourceName,
        field: String,
        limit: Quantity,
        used: Quantity,
    },
    /// A grant adds only to a cap that its member does not have.
    NoCap { member: Member },
    /// Some member cannot reach its floor.
    TooLittleForFloors {
        name: ResourceName,
        field: String,
        idle: Quantity,
        hard: Quantity,
        needed: Quantity,
    },
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forbidden { resource } => write!(
                f,
                "kquota cannot count without the rights to list and watch {resource}; grant them in a \
                 ClusterRole with the label kquota.dev/aggregate-to-count=true"
            ),
            Self::UnknownResource { name, meant } => {
                write!(f, "nothing counts {name}, so it limits nothing")?;
                if name.as_str().contains('*') {
                    f.write_str("; a name takes no wildcard, so list each resource")?;
                }
                suggest(f, meant.as_ref())
            }
            Self::UnknownMeter { meter, meant } => {
                write!(
                    f,
                    "there is no Meter {meter}, so meter/{meter} is not enforced until there is"
                )?;
                suggest(f, meant.as_ref())
            }
            Self::UnknownKind { name, resource } => write!(
                f,
                "{name} cannot be counted, since the cluster has no namespaced {resource}"
            ),
            Self::OutOfScope { name } => write!(
                f,
                "the quota selects nothing that uses {name}, so that limits nothing"
            ),
            Self::UnusableSurge { name, meant } => {
                write!(
                    f,
                    "spec.surge has {name}, which is no limit of this quota on pods"
                )?;
                suggest(f, meant.as_ref())
            }
            Self::UnknownClass {
                resource,
                name,
                meant,
            } => {
                let classes = resource.resource();
                write!(f, "none of the cluster's {classes} is named {name}")?;
                suggest(f, meant.as_ref())
            }
            Self::NoNamespace => {
                f.write_str("spec.namespaceSelector matches no namespace, so it limits nothing yet")
            }
            Self::UnknownMember { member, by, meant } => {
                write!(
                    f,
                    "member {member} has none of the quota's namespaces, by their label {by}"
                )?;
                suggest(f, meant.as_ref())
            }
            Self::NoCap { member } => {
                write!(f, "member {member} has no such cap, so this adds nothing")
            }
            Self::BelowUsage {
                name,
                field,
                limit,
                used,
            } => write!(
                f,
                "{name} is {limit} in spec.{field}, below the present usage of {used}"
            ),
            Self::TooLittleForFloors {
                name,
                field,
                idle,
                hard,
                needed,
            } => write!(
                f,
                "{name} is {hard} in spec.{field}, too little for the floors, of which members have yet \
                 to use {idle}; raise it to {needed}"
            ),
        }
    }
}

fn suggest(f: &mut fmt::Formatter<'_>, meant: Option<&impl fmt::Display>) -> fmt::Result {
    match meant {
        Some(meant) => write!(f, "; did you mean {meant}?"),
        None => Ok(()),
    }
}
