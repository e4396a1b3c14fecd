//! Which objects a list or a watch is about.

use futures::{Stream, StreamExt, stream};
use kquota_evaluators::{GroupResource, QuotaKind};
use kube::Resource;
use kube::core::Request;

/// Above this many namespaces, one list of the whole cluster is cheaper than one of each.
const MOST_LISTS: usize = 32;
const LISTS_AT_ONCE: usize = 8;

/// The objects of one kind, or a part of them.
#[derive(Clone, Debug)]
pub struct Collection {
    pub(crate) request: Request,
    pub(crate) metadata_only: bool,
    name: Option<String>,
    pub(crate) labels: Option<String>,
    fields: Option<String>,
    pub(crate) is_uncached: bool,
}

impl Collection {
    /// The objects of a kind at an API version, in one namespace or in all.
    pub fn new(resource: &GroupResource, version: &str, namespace: Option<&str>) -> Self {
        let root = if resource.group().is_empty() {
            "/api".into()
        } else {
            format!("/apis/{}", resource.group())
        };
        let scope = namespace
            .map(|namespace| format!("/namespaces/{namespace}"))
            .unwrap_or_default();
        Self::at(&format!("{root}/{version}{scope}/{}", resource.resource()))
    }

    pub(crate) fn at(path: &str) -> Self {
        Self {
            request: Request::new(path),
            metadata_only: false,
            name: None,
            labels: None,
            fields: None,
            is_uncached: false,
        }
    }

    /// The objects of a Rust type, in one namespace or in all.
    pub fn of<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Self {
        Self::at(&K::url_path(&(), namespace))
    }

    /// The quotas of one API type, in one namespace or in all.
    pub fn of_quotas(kind: QuotaKind, namespace: Option<&str>) -> Self {
        Self::new(
            &kind.resource(),
            kind.api_version().rsplit('/').next().unwrap_or_default(),
            namespace,
        )
    }

    /// Where to list so as to see all of these namespaces: in each of them, or once in all.
    pub fn scopes_for<'n>(namespaces: impl Iterator<Item = &'n str>) -> Vec<Option<&'n str>> {
        let each: Vec<_> = namespaces.map(Some).collect();
        if each.len() > MOST_LISTS {
            return vec![None];
        }
        each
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

    /// Lists and watches return only the objects that match a label selector, such as `app=web`.
    #[must_use]
    pub fn labelled(self, selector: String) -> Self {
        Self {
            labels: Some(selector),
            ..self
        }
    }

    /// Lists and watches return only the objects that match a field selector, such as `type=Warning`.
    #[must_use]
    pub fn with_fields(self, selector: &str) -> Self {
        Self {
            fields: Some(selector.into()),
            ..self
        }
    }

    /// Says that the API server has no watch cache for the kind, as for Events. Each new watch then
    /// reads etcd's history, so watches are long, and a dead connection is noticed late.
    #[must_use]
    pub fn uncached(self) -> Self {
        Self {
            is_uncached: true,
            ..self
        }
    }

    /// The one name that lists and watches are limited to, if there is one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub(crate) fn fields(&self) -> Option<String> {
        let Some(name) = self.name() else {
            return self.fields.clone();
        };
        let name = name
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('=', r"\=");
        Some(format!("metadata.name={name}"))
    }
}

/// Reads a few lists at a time, and gives their results in order.
pub fn in_order<F: Future>(lists: impl IntoIterator<Item = F>) -> impl Stream<Item = F::Output> {
    stream::iter(lists).buffered(LISTS_AT_ONCE)
}
