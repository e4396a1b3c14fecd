//! What is kept of a namespace.

use kquota_evaluators::{Labels, Version};

pub(super) struct Namespace {
    pub labels: Labels,
    pub version: Version,
    pub is_terminating: bool,
}

impl Namespace {
    pub(super) fn new(labels: Labels, version: Version) -> Self {
        Self {
            labels,
            version,
            is_terminating: false,
        }
    }
}
