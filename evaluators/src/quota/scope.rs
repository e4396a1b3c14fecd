//! Quota scopes: which pods or claims a quota applies to.

use k8s_openapi::api::core::v1::ScopeSelector;

use crate::cost::footprint::Traits;
use crate::meta::labels::Test;
use crate::{FieldError, GroupResource, ResourceName};

/// The scopes that Kubernetes has.
pub const SCOPE_NAMES: [&str; 7] = [
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
];

/// The names under which a quota can limit CPU and memory.
pub const CPU_AND_MEMORY: [&str; 6] = [
    "cpu",
    "memory",
    "requests.cpu",
    "requests.memory",
    "limits.cpu",
    "limits.memory",
];

/// One term of `spec.scopes` or `spec.scopeSelector`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(
    missing_docs,
    reason = "the variants have the names that Kubernetes gives them"
)]
pub enum Scope {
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
    pub fn all(
        plain: Option<&[String]>,
        selector: Option<&ScopeSelector>,
    ) -> Result<Vec<Self>, FieldError> {
        let mut listed = Vec::new();
        for (index, name) in plain.unwrap_or_default().iter().enumerate() {
            let locate =
                |error: FieldError| FieldError::new(format!("spec.scopes[{index}]"), error.reason);
            listed.push(Self::new(name, Test::Exists).map_err(locate)?);
        }
        let mut selected = Vec::new();
        let terms = selector.and_then(|selector| selector.match_expressions.as_deref());
        for (index, term) in terms.unwrap_or_default().iter().enumerate() {
            let locate = |error: FieldError| {
                error.under(format!("spec.scopeSelector.matchExpressions[{index}]"))
            };
            let test = Test::new(&term.operator, term.values.as_deref()).map_err(locate)?;
            selected.push(Self::new(&term.scope_name, test).map_err(locate)?);
        }
        // Kubernetes looks for a conflict within each field, and not between the two.
        Self::refuse_conflicts(&listed, "spec.scopes")?;
        Self::refuse_conflicts(&selected, "spec.scopeSelector")?;
        Ok([listed, selected].concat())
    }

    fn refuse_conflicts(scopes: &[Self], field: &str) -> Result<(), FieldError> {
        let opposites = [
            (Self::Terminating, Self::NotTerminating),
            (Self::BestEffort, Self::NotBestEffort),
        ];
        for (one, other) in opposites {
            if scopes.contains(&one) && scopes.contains(&other) {
                let reason = format!("{one:?} and {other:?} are conflicting scopes; keep one");
                return Err(FieldError::new(field, reason));
            }
        }
        Ok(())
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
                let reason = format!(
                    "{name:?} is not a scope; use one of {}",
                    SCOPE_NAMES.join(", ")
                );
                return Err(FieldError::new("scopeName", reason));
            }
        };
        match test {
            Test::Exists => Ok(scope),
            _ => Err(FieldError::new(
                "operator",
                format!("must be Exists for the scope {name}"),
            )),
        }
    }

    /// The PriorityClasses of which an object must have one.
    pub(crate) fn wanted_classes(&self) -> impl Iterator<Item = (GroupResource, &str)> {
        let names = match self {
            Self::PriorityClass(test) => test.wanted_values(),
            _ => &[],
        };
        // The empty name stands for no class.
        let named = names.iter().filter(|name| !name.is_empty());
        named.map(|name| (GroupResource::PRIORITY_CLASSES, name.as_str()))
    }

    /// Whether any object that this selects can be charged under `name`, which counts objects of
    /// `resource`.
    pub(crate) fn reaches(&self, resource: &GroupResource, name: &ResourceName) -> bool {
        match self {
            Self::VolumeAttributesClass(_) => *resource == GroupResource::VOLUME_CLAIMS,
            Self::BestEffort if CPU_AND_MEMORY.contains(&name.as_str()) => false,
            _ => *resource == GroupResource::PODS,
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
            (Self::PriorityClass(test), Traits::Pod(pod)) => {
                test.passes(pod.priority_class.as_deref())
            }
            (Self::VolumeAttributesClass(test), Traits::Claim { attributes_classes }) => {
                (attributes_classes.is_empty() && test.passes(None))
                    || attributes_classes
                        .iter()
                        .any(|class| test.passes(Some(class)))
            }
            _ => false,
        }
    }
}
