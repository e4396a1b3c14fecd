//! Which objects a list or a watch is about.

use kquota_evaluators::{GroupResource, QuotaKind};
use kube::Resource;
use kube::core::Request;

/// The objects of one kind, or a part of them.
#[derive(Clone, Debug)]
pub struct Collection {
    pub(crate) request: Request,
    pub(crate) metadata_only: bool,
    name: Option<String>,
}

impl Collection {
    /// The objects of a kind at an API version, in one namespace or in all.
    pub fn new(kind: &GroupResource, version: &str, namespace: Option<&str>) -> Self {
        let root = if kind.group().is_empty() {
            "/api".into()
        } else {
            format!("/apis/{}", kind.group())
        };
        let scope = namespace
            .map(|namespace| format!("/namespaces/{namespace}"))
            .unwrap_or_default();
        let request = Request::new(format!("{root}/{version}{scope}/{}", kind.resource()));
        Self {
            request,
            metadata_only: false,
            name: None,
        }
    }

    /// The objects of a Rust type, in one namespace or in all.
    pub fn of<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Self {
        Self {
            request: Request::new(K::url_path(&(), namespace)),
            metadata_only: false,
            name: None,
        }
    }

    /// The quotas of one API type, in one namespace or in all.
    pub fn of_quotas(kind: QuotaKind, namespace: Option<&str>) -> Self {
        Self::new(
            &kind.resource(),
            kind.api_version().rsplit('/').next().unwrap_or_default(),
            namespace,
        )
    }

    /// Lists and watches return metadata alone, so that a Secret's data is never even sent.
    pub fn metadata_only(self, metadata_only: bool) -> Self {
        Self {
            metadata_only,
            ..self
        }
    }

    /// Lists and watches return only the object of this name.
    pub fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// The one name that lists and watches are limited to, if there is one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub(crate) fn fields(&self) -> Option<String> {
        let name = self
            .name()?
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('=', r"\=");
        Some(format!("metadata.name={name}"))
    }
}
