//! Quota scopes: which pods or claims a quota applies to.

use k8s_openapi::api::core::v1::ScopeSelector;

use crate::footprint::Traits;
use crate::labels::Test;
use crate::{FieldError, GroupResource, ResourceName};

pub(crate) const NAMES: [&str; 7] = [
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
];

pub(crate) const CPU_AND_MEMORY: [&str; 6] =
    ["cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Terminating,
    NotTerminating,
    BestEffort,
    NotBestEffort,
    CrossNamespacePodAffinity,
    PriorityClass(Test),
    VolumeAttributesClass(Test),
}

impl Scope {
    /// Joins `spec.scopes` and `spec.scopeSelector`: an object must match every term of both.
    pub(crate) fn all(plain: Option<&[String]>, selector: Option<&ScopeSelector>) -> Result<Vec<Self>, FieldError> {
        let plain = plain.into_iter().flatten().enumerate().map(|(index, name)| {
            Self::new(name, Test::Exists)
                .map_err(|error| FieldError::new(format!("spec.scopes[{index}]"), error.reason))
        });
        let terms = selector.into_iter().flat_map(|selector| selector.match_expressions.iter().flatten());
        let selected = terms.enumerate().map(|(index, term)| {
            Test::new(&term.operator, term.values.as_deref())
                .and_then(|test| Self::new(&term.scope_name, test))
                .map_err(|error| error.under(format!("spec.scopeSelector.matchExpressions[{index}]")))
        });
        let (plain, selected) = (plain.collect::<Result<Vec<_>, _>>()?, selected.collect::<Result<Vec<_>, _>>()?);
        for (field, scopes) in [("spec.scopes", &plain), ("spec.scopeSelector", &selected)] {
            for (one, other) in [(Self::Terminating, Self::NotTerminating), (Self::BestEffort, Self::NotBestEffort)] {
                if scopes.contains(&one) && scopes.contains(&other) {
                    return Err(FieldError::new(
                        field,
                        format!("{one:?} and {other:?} are conflicting scopes; keep one"),
                    ));
                }
            }
        }
        Ok([plain, selected].concat())
    }

    fn new(name: &str, test: Test) -> Result<Self, FieldError> {
        let scope = match name {
            "PriorityClass" => return Ok(Self::PriorityClass(test)),
            "VolumeAttributesClass" => return Ok(Self::VolumeAttributesClass(test)),
            "Terminating" => Self::Terminating,
            "NotTerminating" => Self::NotTerminating,
            "BestEffort" => Self::BestEffort,
            "NotBestEffort" => Self::NotBestEffort,
            "CrossNamespacePodAffinity" => Self::CrossNamespacePodAffinity,
            _ => {
                let reason = format!("{name:?} is not a scope; use one of {}", NAMES.join(", "));
                return Err(FieldError::new("scopeName", reason));
            }
        };
        match test {
            Test::Exists => Ok(scope),
            _ => Err(FieldError::new("operator", format!("must be Exists for the scope {name}"))),
        }
    }

    /// Whether any object that this selects can be charged under `name`, which counts objects of `kind`.
    pub(crate) fn reaches(&self, kind: &GroupResource, name: &ResourceName) -> bool {
        match self {
            Self::VolumeAttributesClass(_) => *kind == GroupResource::VOLUME_CLAIMS,
            Self::BestEffort if CPU_AND_MEMORY.contains(&name.as_str()) => false,
            _ => *kind == GroupResource::PODS,
        }
    }

    /// A pod scope matches pods only and a claim scope claims only, whatever the operator.
    pub(crate) fn matches(&self, traits: &Traits) -> bool {
        match (self, traits) {
            (Self::Terminating, Traits::Pod(pod)) => pod.has_deadline,
            (Self::NotTerminating, Traits::Pod(pod)) => !pod.has_deadline,
            (Self::BestEffort, Traits::Pod(pod)) => pod.best_effort,
            (Self::NotBestEffort, Traits::Pod(pod)) => !pod.best_effort,
            (Self::CrossNamespacePodAffinity, Traits::Pod(pod)) => pod.cross_namespace_affinity,
            (Self::PriorityClass(test), Traits::Pod(pod)) => test.passes(pod.priority_class.as_deref()),
            (Self::VolumeAttributesClass(test), Traits::Claim { attributes_classes }) => {
                (attributes_classes.is_empty() && test.passes(None))
                    || attributes_classes.iter().any(|class| test.passes(Some(class)))
            }
            _ => false,
        }
    }
}
