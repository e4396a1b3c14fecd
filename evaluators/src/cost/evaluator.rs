//! What the rest of kquota must know about a kind that is charged for more than its count.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{Metadata, NamespaceResourceScope, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{FieldError, GroupKind, GroupResource};

/// The evaluator of one kind. Its names and its version are those of its Rust type, so they cannot
/// disagree.
#[derive(Debug)]
pub struct Evaluator {
    group: &'static str,
    version: &'static str,
    earlier_versions: &'static [&'static str],
    /// Rewrites the spec of one of those versions as `version` has it.
    pub(super) upgrade_spec: Option<fn(&mut Value)>,
    kind: &'static str,
    plural: &'static str,
    /// Whether a quota's name, in its canonical form, is counted from this kind. `count/` names are
    /// not asked about.
    pub(super) counts: fn(&str) -> bool,
    raised_by: Updates,
}

/// The updates, other than of labels, that can raise an object's charge.
#[derive(Debug)]
pub(super) struct Updates {
    /// In the CEL of a webhook's `matchConditions`, on one line. An update that it leaves out is
    /// never checked, and one that it takes in fails while kquota is down.
    pub condition: &'static str,
    /// The subresources through which they can come, beside the object itself.
    pub subresources: &'static [&'static str],
}

/// An object that has not been decoded yet.
pub trait Decode {
    /// Why it cannot be decoded or evaluated.
    type Error: From<FieldError>;

    /// The object, with its metadata, as the type that its evaluator reads.
    fn object<T: DeserializeOwned + Metadata<Ty = ObjectMeta>>(&mut self)
    -> Result<T, Self::Error>;
}

impl Evaluator {
    pub(super) const fn of<T: Resource<Scope = NamespaceResourceScope>>(
        counts: fn(&str) -> bool,
        raised_by: Updates,
    ) -> Self {
        Self {
            group: T::GROUP,
            version: T::VERSION,
            earlier_versions: &[],
            upgrade_spec: None,
            kind: T::KIND,
            plural: T::URL_PATH_SEGMENT,
            counts,
            raised_by,
        }
    }

    /// For a kind that older clusters serve only at these versions.
    pub(super) const fn also_reading(
        self,
        earlier_versions: &'static [&'static str],
        upgrade_spec: fn(&mut Value),
    ) -> Self {
        Self {
            earlier_versions,
            upgrade_spec: Some(upgrade_spec),
            ..self
        }
    }

    /// The kind as quota and RBAC name it.
    pub fn resource(&self) -> GroupResource {
        GroupResource::new(self.group, self.plural)
    }

    /// The kind as a manifest names it.
    pub fn kind(&self) -> GroupKind {
        GroupKind::new(self.group, self.kind)
    }

    /// The API version of its Rust type.
    pub fn version(&self) -> &'static str {
        self.version
    }

    /// Whether it can read objects of this API version.
    pub fn reads(&self, version: &str) -> bool {
        self.versions().any(|own| own == version)
    }

    /// The API versions that it can read: that of its Rust type, and then any earlier ones.
    pub fn versions(&self) -> impl Iterator<Item = &'static str> {
        let earlier = self.earlier_versions.iter().copied();
        [self.version].into_iter().chain(earlier)
    }

    /// CEL that holds for each update of this kind that can raise its charge, apart from a change
    /// of labels.
    pub fn raising_condition(&self) -> &'static str {
        self.raised_by.condition
    }

    /// The subresources through which such an update can come.
    pub fn raising_subresources(&self) -> &'static [&'static str] {
        self.raised_by.subresources
    }

    pub(super) fn is_for(&self, resource: &GroupResource) -> bool {
        resource.resource() == self.plural && resource.group() == self.group
    }
}
