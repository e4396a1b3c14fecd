//! Resource names.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use crate::GroupResource;
use crate::meta::labels::is_label_letter;

const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// Kinds whose count has a name from before `count/`.
pub const BARE_COUNTS: [&str; 6] = [
    "configmaps",
    "persistentvolumeclaims",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
];
/// Kubernetes' quota leaves events out, so that a full quota can still be reported.
const NEVER_COUNTED: [&str; 2] = ["events", "events.events.k8s.io"];
/// Before the name of a DeviceClass, it is a container resource for that class's devices.
const OF_CLASS: &str = "deviceclass.resource.kubernetes.io/";
/// Between the name of a StorageClass and what is limited of it.
pub(crate) const STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
/// After the name of a DeviceClass, it limits that class's devices.
pub(crate) const CLASS_DEVICES: &str = ".deviceclass.resource.k8s.io/devices";
/// Before the name of a Meter, it limits what that Meter charges.
const METER: &str = "meter/";
/// The longest name of a class or of an API group, with all that may stand around it.
const LONGEST: usize = 330;

/// The name of a resource in a container (`cpu`) or in a quota (`requests.cpu`,
/// `count/jobs.batch`).
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ResourceName(SmolStr);

impl ResourceName {
    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it is a size of huge page, such as `hugepages-2Mi`, with no `requests.` before it.
    pub fn is_huge_pages(&self) -> bool {
        self.0.starts_with("hugepages-")
    }

    /// Whether this is a container resource from outside Kubernetes, such as `nvidia.com/gpu`.
    pub fn is_extended(&self) -> bool {
        let name = self.as_str();
        name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.")
    }

    /// Whether this is `cpu`, `memory` or `ephemeral-storage`.
    pub fn is_compute(&self) -> bool {
        COMPUTE.contains(&self.as_str())
    }

    /// Whether a quota of this name limits bytes: of memory, huge pages or storage.
    pub fn is_size(&self) -> bool {
        // A StorageClass's limit has the class before the slash.
        let name = self
            .0
            .split_once(STORAGE_CLASS)
            .map_or(self.as_str(), |(_, name)| name);
        let name = name
            .trim_start_matches("requests.")
            .trim_start_matches("limits.");
        ["memory", "storage", "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-")
    }

    /// Whether quota charges a container's request for this.
    pub(crate) fn is_charged_as_request(&self) -> bool {
        self.is_compute() || self.is_huge_pages() || self.is_extended()
    }

    /// The container resource that stands for any device of a class.
    pub(crate) fn of_class(class: &str) -> Self {
        Self::from(class).prefixed(OF_CLASS)
    }

    /// Whether it is a name that [`Self::of_class`] gives.
    pub(crate) fn is_of_class(&self) -> bool {
        self.0.starts_with(OF_CLASS)
    }

    /// The name under which a quota limits a Meter.
    pub fn of_meter(meter: &str) -> Self {
        Self::from(meter).prefixed(METER)
    }

    /// The Meter that a quota of this name limits.
    pub fn meter(&self) -> Option<&str> {
        self.0.strip_prefix(METER)
    }

    /// The StorageClass or the DeviceClass that a quota of this name limits, with its kind.
    pub(crate) fn class(&self) -> Option<(GroupResource, &str)> {
        if let Some((class, _)) = self.0.split_once(STORAGE_CLASS) {
            return Some((GroupResource::STORAGE_CLASSES, class));
        }
        let as_request = || self.0.strip_prefix("requests.")?.strip_prefix(OF_CLASS);
        let class = self.0.strip_suffix(CLASS_DEVICES).or_else(as_request)?;
        Some((GroupResource::DEVICE_CLASSES, class))
    }

    /// Whether Kubernetes would take it as a name. That leaves out a wildcard, for one.
    pub(crate) fn is_well_formed(&self) -> bool {
        let is_allowed = |letter| is_label_letter(letter) || letter == '/';
        self.0.len() <= LONGEST && self.0.chars().all(is_allowed)
    }

    /// The container resource whose requests a quota of this name limits.
    pub(crate) fn requested(&self) -> Option<Self> {
        self.0.strip_prefix("requests.").map(Into::into)
    }

    /// Whether `spec.resources` of a pod may set this.
    pub fn is_pod_level(&self) -> bool {
        matches!(self.as_str(), "cpu" | "memory") || self.is_huge_pages()
    }

    /// Several quota names mean one thing, such as `cpu` and `requests.cpu`. A cost holds only this
    /// one of them.
    pub fn canonical(&self) -> Self {
        if self.is_compute() || self.is_huge_pages() {
            self.prefixed("requests.")
        } else if BARE_COUNTS.contains(&self.as_str()) {
            self.prefixed("count/")
        } else {
            self.clone()
        }
    }

    pub(crate) fn prefixed(&self, prefix: &str) -> Self {
        Self(format_smolstr!("{prefix}{}", self.0))
    }

    pub(crate) fn count_of(kind: &GroupResource) -> Self {
        Self(format_smolstr!("count/{kind}"))
    }
}

impl GroupResource {
    /// The kind that `count/<kind>` names, if a cluster could have and count one of that name.
    pub fn countable(kind: &str) -> Option<Self> {
        if !is_dns_name(kind) || NEVER_COUNTED.contains(&kind) {
            return None;
        }
        let (resource, group) = kind.split_once('.').unwrap_or((kind, ""));
        Some(Self::new(group, resource))
    }
}

fn is_dns_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    name.split('.')
        .all(|label| !label.is_empty() && label.bytes().all(allowed))
}

impl From<&str> for ResourceName {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
