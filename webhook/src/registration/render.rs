//! Turns a routing into the webhooks of a configuration.
//!
//! The manifests hold only the first webhook pair that fails closed, and leave out every field that
//! is set here. So applying them again conflicts with nothing. Every other webhook takes its
//! address and its CA bundle from that pair.

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::region::NamespaceSet;
use super::registered::{bundle, find, is_exemption, is_own, split_selector};
use super::routing::{Exempt, WebhookPair};
use super::rules::{self, Operation, WatchedResources};
use super::warnings::{self, Warnings};
use super::{conditions, probe, raising};
use crate::admission::FAIL_OPEN;
use crate::tls::Trust;
use crate::warnings::WARN;

/// How long a request is held up by a kquota that does not answer, before it is admitted.
const FAIL_OPEN_SECONDS: i32 = 2;

pub(super) struct Renderer<'a> {
    pub exempt: &'a Exempt,
    /// kquota's own namespace.
    pub namespace: &'a str,
    /// The stored webhook for creates that fails closed, with its address and bundle brought up to
    /// date.
    pub template: ValidatingWebhook,
    pub warnings: Warnings,
}

/// What `manifests/` installs, with a URL in place of the Service.
pub(super) fn standalone(url: &str) -> Vec<ValidatingWebhook> {
    let webhook = |operation: Operation| ValidatingWebhook {
        name: operation.webhook_name(0),
        client_config: WebhookClientConfig {
            url: Some(url.into()),
            ..WebhookClientConfig::default()
        },
        admission_review_versions: vec!["v1".into()],
        failure_policy: Some("Fail".into()),
        side_effects: "NoneOnDryRun".into(),
        timeout_seconds: Some(10),
        ..ValidatingWebhook::default()
    };
    vec![webhook(Operation::Create), webhook(Operation::Update)]
}

/// Points a stored webhook at `url`, and makes it trust the newest certificate.
pub(super) fn template(
    stored: &ValidatingWebhook,
    url: Option<&str>,
    trust: Option<&Trust>,
) -> ValidatingWebhook {
    let mut template = stored.clone();
    if let Some(trust) = trust.filter(|trust| !bundle(stored).contains(&trust.newest)) {
        template.client_config.ca_bundle = Some(ByteString(trust.bundle.clone().into_bytes()));
    }
    if let Some(url) = url {
        template.client_config.url = Some(url.into());
        template.client_config.service = None;
    }
    template
}

impl Renderer<'_> {
    pub(super) fn closed(
        &self,
        pairs: &[WebhookPair],
        stored: &[ValidatingWebhook],
    ) -> Vec<ValidatingWebhook> {
        // The manifests' pair stays even when it has nothing to intercept.
        let idle = [WebhookPair {
            namespaces: NamespaceSet::default(),
            interests: WatchedResources::new(),
        }];
        let pairs = if pairs.is_empty() { &idle } else { pairs };
        let mut webhooks = self.pairs(pairs, stored);
        for further in webhooks.iter_mut().skip(2) {
            further
                .failure_policy
                .clone_from(&self.template.failure_policy);
            further.timeout_seconds = self.template.timeout_seconds;
        }
        webhooks.push(self.probe(stored));
        with_foreign(webhooks, stored)
    }

    pub(super) fn open(
        &self,
        pairs: &[WebhookPair],
        stored: &[ValidatingWebhook],
    ) -> Vec<ValidatingWebhook> {
        let mut webhooks = self.pairs(pairs, stored);
        for webhook in &mut webhooks {
            fail_open(webhook);
            extend_path(webhook, FAIL_OPEN);
        }
        webhooks.extend(self.warnings(stored));
        with_foreign(webhooks, stored)
    }

    fn warnings(&self, stored: &[ValidatingWebhook]) -> Vec<ValidatingWebhook> {
        let mut webhooks = Vec::new();
        for name in [warnings::OF_WORKLOADS, warnings::OF_QUOTAS] {
            let mut webhook = self.named(name.into(), stored);
            match self.warnings {
                Warnings::On => {
                    warnings::aim(&mut webhook);
                    // Any namespace may get a ResourceQuota or a LimitRange.
                    webhook.namespace_selector =
                        Some(self.selector(&NamespaceSet::default(), &webhook));
                }
                Warnings::Kept if find(stored, name).is_some() => {}
                Warnings::Kept | Warnings::Off => continue,
            }
            fail_open(&mut webhook);
            extend_path(&mut webhook, WARN);
            webhooks.push(webhook);
        }
        webhooks
    }

    fn pairs(&self, pairs: &[WebhookPair], stored: &[ValidatingWebhook]) -> Vec<ValidatingWebhook> {
        let mut webhooks = Vec::new();
        for (index, pair) in pairs.iter().enumerate() {
            for operation in [Operation::Create, Operation::Update] {
                let mut webhook = self.named(operation.webhook_name(index), stored);
                rules::set(&mut webhook, operation, &pair.interests);
                webhook.namespace_selector = Some(self.selector(&pair.namespaces, &webhook));
                if operation == Operation::Update {
                    let condition = raising::condition(&pair.interests);
                    conditions::set(&mut webhook, raising::NAME, condition);
                }
                webhooks.push(webhook);
            }
        }
        webhooks
    }

    fn probe(&self, stored: &[ValidatingWebhook]) -> ValidatingWebhook {
        let mut webhook = self.named(probe::WEBHOOK.into(), stored);
        fail_open(&mut webhook);
        webhook.rules = Some(vec![probe::rule()]);
        webhook.object_selector = Some(probe::object_selector());
        // The selector is set only once, since whatever adds to every selector will add to this one
        // too.
        if find(stored, probe::WEBHOOK).is_none() {
            webhook.namespace_selector = Some(probe::namespace_selector(self.namespace));
        }
        webhook
    }

    /// The webhook of this name. A stored one is reused, since it has the API server's defaults and
    /// the manifests' own fields.
    fn named(&self, name: String, stored: &[ValidatingWebhook]) -> ValidatingWebhook {
        let mut webhook = find(stored, &name)
            .cloned()
            .unwrap_or_else(|| ValidatingWebhook {
                name,
                admission_review_versions: self.template.admission_review_versions.clone(),
                side_effects: self.template.side_effects.clone(),
                ..ValidatingWebhook::default()
            });
        webhook.client_config = self.template.client_config.clone();
        webhook
    }

    fn selector(&self, namespaces: &NamespaceSet, stored: &ValidatingWebhook) -> LabelSelector {
        let namespaces = self
            .exempt
            .take_from(namespaces.clone())
            .unwrap_or_else(|| namespaces.clone());
        let (mut exemption, mut own): (Vec<_>, Vec<_>) =
            namespaces.requirements().partition(is_exemption);
        own.push(exemption.pop().unwrap_or_else(|| self.exempt.requirement()));
        let (_, additions) = split_selector(stored);
        own.extend(additions.match_expressions.into_iter().flatten());
        LabelSelector {
            match_expressions: Some(own),
            match_labels: additions.match_labels,
        }
    }
}

fn fail_open(webhook: &mut ValidatingWebhook) {
    webhook.failure_policy = Some("Ignore".into());
    webhook.timeout_seconds = Some(FAIL_OPEN_SECONDS);
}

fn extend_path(webhook: &mut ValidatingWebhook, ending: &str) {
    let WebhookClientConfig { url, service, .. } = &mut webhook.client_config;
    let path = service.as_mut().and_then(|service| service.path.as_mut());
    if let Some(address) = url.as_mut().or(path) {
        address.push_str(ending);
    }
}

fn with_foreign(
    mut webhooks: Vec<ValidatingWebhook>,
    stored: &[ValidatingWebhook],
) -> Vec<ValidatingWebhook> {
    webhooks.extend(stored.iter().filter(|webhook| !is_own(webhook)).cloned());
    webhooks
}
