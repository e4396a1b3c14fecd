//! Names for kinds, objects and their versions.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smol_str::SmolStr;

use crate::Labels;

/// A kind of object as the API names it in paths: `pods`, `deployments.apps`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GroupResource(SmolStr);

impl GroupResource {
    /// The resource of Pod.
    pub const PODS: Self = Self::from_static("pods");
    /// The resource of PersistentVolumeClaim.
    pub const VOLUME_CLAIMS: Self = Self::from_static("persistentvolumeclaims");
    /// The resource of ResourceClaim.
    pub const RESOURCE_CLAIMS: Self = Self::from_static("resourceclaims.resource.k8s.io");
    /// The resource of Namespace.
    pub const NAMESPACES: Self = Self::from_static("namespaces");
    /// The resource of Node.
    pub const NODES: Self = Self::from_static("nodes");
    /// The resource of ResourceQuota.
    pub const RESOURCE_QUOTAS: Self = Self::from_static("resourcequotas");
    /// The resource of ClusterQuota.
    pub const CLUSTER_QUOTAS: Self = Self::from_static("clusterquotas.kquota.dev");
    /// The resource of QuotaGrant.
    pub const QUOTA_GRANTS: Self = Self::from_static("quotagrants.kquota.dev");
    /// The resource of Meter.
    pub const METERS: Self = Self::from_static("meters.kquota.dev");
    /// The resource of Secret.
    pub const SECRETS: Self = Self::from_static("secrets");
    /// The resource of DeviceClass.
    pub const DEVICE_CLASSES: Self = Self::from_static("deviceclasses.resource.k8s.io");
    /// The resource of PriorityClass.
    pub const PRIORITY_CLASSES: Self = Self::from_static("priorityclasses.scheduling.k8s.io");
    /// The resource of StorageClass.
    pub const STORAGE_CLASSES: Self = Self::from_static("storageclasses.storage.k8s.io");

    /// From the `resource.group` form.
    pub const fn from_static(name: &'static str) -> Self {
        Self(SmolStr::new_static(name))
    }

    /// `group` is empty for the core group, and `resource` is a plural such as `pods`.
    pub fn new(group: &str, resource: &str) -> Self {
        Self(if group.is_empty() {
            resource.into()
        } else {
            smol_str::format_smolstr!("{resource}.{group}")
        })
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.0.split_once('.').map_or("", |(_, group)| group)
    }

    /// The plural, without the group.
    pub fn resource(&self) -> &str {
        self.0
            .split_once('.')
            .map_or(&self.0, |(resource, _)| resource)
    }

    /// How the API server words the refusal of an object of this kind.
    pub fn forbidden(&self, name: &str, reason: impl fmt::Display) -> String {
        format!("{self} {name:?} is forbidden: {reason}")
    }
}

impl fmt::Display for GroupResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A kind of object as a manifest names it: `Pod`, `Deployment.apps`. Quota, RBAC and paths go by
/// [`GroupResource`], and only discovery or a CRD can say which of those a kind is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    group: SmolStr,
    kind: SmolStr,
}

impl GroupKind {
    /// The core group is `""`.
    pub fn new(group: &str, kind: &str) -> Self {
        Self {
            group: group.into(),
            kind: kind.into(),
        }
    }

    /// The API group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The value of `kind` in a manifest.
    pub fn kind(&self) -> &str {
        &self.kind
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// A resource version. Two of them compare only if they are of the same kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u64);

impl Version {
    /// The version of a stored object. It is zero for an object that was never stored.
    pub fn of(metadata: &ObjectMeta) -> Self {
        let number = metadata
            .resource_version
            .as_ref()
            .and_then(|text| text.parse().ok());
        Self(number.unwrap_or_default())
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = SmolStr::deserialize(deserializer)?;
        let number = text
            .parse()
            .map_err(|_| serde::de::Error::custom("a resource version is not a decimal integer"));
        number.map(Self)
    }
}

/// Where an object is stored. At most one object has a given key at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    /// The collection that the object is in.
    pub resource: GroupResource,
    /// Its `metadata.namespace`.
    pub namespace: SmolStr,
    /// Its `metadata.name`.
    pub name: SmolStr,
}

/// No pod, workload or class has a longer name.
pub(crate) const LONGEST_NAME: usize = 253;

/// The workload that an object belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    /// A Kind, such as `Deployment`.
    pub kind: String,
    /// Its name, in the object's own namespace.
    pub name: String,
}

impl Owner {
    /// The controlling owner. A Deployment's pod names the Deployment, which its ReplicaSet's name
    /// gives away.
    pub fn of(references: &[OwnerReference], labels: &Labels) -> Option<Self> {
        let owner = references
            .iter()
            .find(|owner| owner.controller == Some(true))?;
        if owner.kind == "ReplicaSet"
            && let Some(hash) = labels.get("pod-template-hash")
            && let Some(deployment) = owner.name.strip_suffix(&format!("-{hash}"))
        {
            return Some(Self::new("Deployment", deployment));
        }
        Some(Self::new(&owner.kind, &owner.name))
    }

    /// Reads the form in which it prints, such as `Deployment/web`.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, name) = text.split_once('/')?;
        Some(Self::new(kind, name))
    }

    /// Cuts a long name. The API server takes a reference of any length, and this goes into ledgers
    /// and Events.
    pub fn new(kind: &str, name: &str) -> Self {
        let cut = |text: &str| text.chars().take(LONGEST_NAME).collect();
        Self {
            kind: cut(kind),
            name: cut(name),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// Orders the changes that one replica has seen to quotas and to their namespaces. It means nothing
/// to other replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub u64);

/// Whether a namespace can have this name, which must be an RFC 1123 label.
pub fn is_namespace_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(is_allowed) && name.trim_matches('-') == name
}
