//! What every Kubernetes object has: names, labels and versions.

pub(crate) mod error;
pub(crate) mod identity;
pub(crate) mod kubernetes_version;
pub(crate) mod labels;
pub(crate) mod selector_index;
pub(crate) mod time;
pub(crate) mod uid;
