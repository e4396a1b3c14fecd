//! The releases of Kubernetes, as far as they differ in what they charge.

use std::fmt;
use std::str::FromStr;

/// A minor release of Kubernetes 1, with its default feature gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubernetesVersion {
    minor: u16,
}

/// Text that names no release of Kubernetes.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a version of Kubernetes; use a form like 1.34 or v1.34.3")]
pub struct KubernetesVersionError(String);

impl KubernetesVersion {
    /// Before this, the API server drops a pod's `spec.resources`.
    pub fn has_pod_level_resources(self) -> bool {
        self.minor >= 34
    }

    /// Whether the devices of a ResourceClaim count towards the `requests.` of their class.
    pub fn charges_devices_as_requests(self) -> bool {
        self.minor >= 36
    }

    /// Whether pod-level defaults are worked out after a LimitRange's, and not before.
    pub fn defaults_pod_level_last(self) -> bool {
        self.minor >= 37
    }

    /// Whether a resize is charged the larger of the pod's totals, and not of each container's.
    pub(crate) fn compares_resize_by_pod(self) -> bool {
        self.minor >= 37
    }
}

impl Default for KubernetesVersion {
    /// 1.34, the latest that kquota is tested on.
    fn default() -> Self {
        Self { minor: 34 }
    }
}

impl FromStr for KubernetesVersion {
    type Err = KubernetesVersionError;

    /// Takes a distribution's forms too, such as `v1.34.1-eks-113cf36` and `1.34+`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.strip_prefix('v').unwrap_or(text);
        let after_major = numbers.strip_prefix("1.").unwrap_or_default();
        let minor = after_major
            .split(['.', '+', '-'])
            .next()
            .unwrap_or_default();
        match minor.parse() {
            Ok(minor) => Ok(Self { minor }),
            Err(_) => Err(KubernetesVersionError(text.into())),
        }
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_as_people_and_distributions_write_it() {
        let cases = [
            ("1.30", Some("1.30")),
            ("v1.36.2", Some("1.36")),
            ("1.34+", Some("1.34")),
            ("v1.33.5-gke.1080000", Some("1.33")),
            ("v1.32.3+k3s1", Some("1.32")),
            ("34", None),
            ("2.1", None),
            ("1.", None),
            ("1.+3", None),
            ("1.99999", None),
        ];
        for (text, want) in cases {
            let read = text.parse::<KubernetesVersion>().ok();
            assert_eq!(read.map(|it| it.to_string()).as_deref(), want, "{text}");
        }
    }
}
