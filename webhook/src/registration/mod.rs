//! Keeps the rules and the CA bundle of kquota's one ValidatingWebhookConfiguration up to date.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MatchCondition, ValidatingWebhook, ValidatingWebhookConfiguration};
use kquota_controller::api::{Collection, Patch};
use kquota_controller::{Handle, Interest};
use kquota_evaluators::GroupResource;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::ops::Readiness;
use crate::rules::{self, CAN_RAISE_A_CHARGE, CREATE, History, Interests, UPDATE};
use crate::singleton::{Known, follow_one, lost_race_is_fine};
use crate::tls::Trust;

const CONFIGURATIONS: GroupResource =
    GroupResource::from_static("validatingwebhookconfigurations.admissionregistration.k8s.io");
const NAME: &str = "kquota";
/// The API server learns of a changed configuration through a watch too. This lets it finish.
const PROPAGATION: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(1);

pub struct Registration {
    pub handle: Handle,
    /// Set when kquota runs outside the cluster, and owns the whole configuration.
    pub url: Option<String>,
    /// The certificates that the API server should trust; `None` if someone else sees to that.
    pub wanted: watch::Receiver<Option<Trust>>,
    /// The CA bundle that every webhook has had for long enough to be in force.
    pub trusted: watch::Sender<String>,
    pub readiness: Readiness,
}

impl Registration {
    pub async fn run(mut self) -> Infallible {
        let (api, collection) = (self.handle.api().clone(), Collection::new(&CONFIGURATIONS, "v1", None));
        let (sender, mut stored) = watch::channel(Known::Unread("not read yet".into()));
        let (mut interests, mut leading) = (self.handle.interest_changes(), self.handle.leading());
        let reconcile = async {
            let mut history = History::default();
            loop {
                let known = stored.borrow_and_update().clone();
                let missing = self.reconcile(&collection, known, &mut history).await.err();
                let retry = if missing.is_some() || history.has_unwanted_rules() { RETRY } else { Duration::MAX };
                self.readiness.set(missing.map(|reason| format!("ValidatingWebhookConfiguration {NAME}: {reason}")));
                tokio::select! {
                    Ok(()) = stored.changed() => {}
                    Ok(()) = interests.changed() => {}
                    Ok(()) = leading.changed() => {}
                    Ok(()) = self.wanted.changed() => {}
                    () = sleep(retry) => {}
                }
            }
        };
        tokio::select! {
            never = follow_one(&api, &collection, NAME, sender) => never,
            never = reconcile => never,
        }
    }

    async fn reconcile(
        &self,
        collection: &Collection,
        known: Known<ValidatingWebhookConfiguration>,
        history: &mut History,
    ) -> Result<(), String> {
        let configuration = match (known, &self.url) {
            (Known::Unread(reason), _) => return Err(reason),
            (Known::Present(configuration), _) => configuration,
            (Known::Absent, url) => {
                *history = History::default();
                self.publish(Interests::new(), String::new());
                let url = url.as_ref().ok_or("it does not exist; install manifests/, or pass --advertise-url")?;
                lost_race_is_fine(self.handle.api().create(collection, &self.standalone(url)).await)?;
                return Err("it is being created".into());
            }
        };
        let webhook = |name: &str| {
            let mut webhooks = configuration.webhooks.iter().flatten();
            webhooks
                .find(|webhook| webhook.name == name)
                .ok_or(format!("it has no webhook {name}; install manifests/ again"))
        };
        let (create, update) = (webhook(CREATE)?, webhook(UPDATE)?);
        let intercepted = rules::intercepted(create, update);
        let interests = self.handle.read().interests();
        let interests = interests.map(|wanted| history.rules(wanted, &intercepted, *self.handle.leading().borrow()));
        // What goes is withdrawn from status at once. Only what comes must wait for the API server.
        let stays = |kind: &GroupResource, interest: &Interest| {
            interests.iter().chain([&intercepted]).all(|rules| rules.get(kind) >= Some(interest))
        };
        history.published.retain(|kind, interest| stays(kind, interest));
        self.handle.register(history.published.clone());
        if let Some(interests) = interests {
            let changes: Vec<_> =
                [create, update].into_iter().filter_map(|webhook| self.changes(webhook, &interests)).collect();
            if !changes.is_empty() {
                return self.patch(collection, &configuration, changes).await;
            }
        }
        sleep(PROPAGATION).await;
        history.published = intercepted.clone();
        self.publish(intercepted, if bundle(create) == bundle(update) { bundle(create) } else { String::new() });
        Ok(())
    }

    async fn patch(
        &self,
        collection: &Collection,
        base: &ValidatingWebhookConfiguration,
        webhooks: Vec<Value>,
    ) -> Result<(), String> {
        let patch = json!({"metadata": {"resourceVersion": base.metadata.resource_version}, "webhooks": webhooks});
        lost_race_is_fine(self.handle.api().patch(collection, NAME, Patch::Strategic, &patch).await)
    }

    fn publish(&self, intercepted: Interests, bundle: String) {
        self.handle.register(intercepted);
        self.trusted.send_if_modified(|known| std::mem::replace(known, bundle.clone()) != bundle);
    }

    /// A patch for the fields that `serve` manages, if any is out of date. The manifests leave these fields out.
    fn changes(&self, stored: &ValidatingWebhook, interests: &Interests) -> Option<Value> {
        let mut patch = json!({"name": stored.name});
        let unchanged = patch.clone();
        let rules = rules::for_webhook(&stored.name, interests);
        if stored.rules.as_deref().unwrap_or_default() != rules {
            patch["rules"] = json!(rules);
        }
        let condition = MatchCondition { name: "can-raise-a-charge".into(), expression: CAN_RAISE_A_CHARGE.into() };
        let mut conditions = stored.match_conditions.iter().flatten();
        let leading = *self.handle.leading().borrow();
        if stored.name == UPDATE
            && conditions.find(|c| c.name == condition.name).is_none_or(|c| leading && *c != condition)
        {
            patch["matchConditions"] = json!([condition]);
        }
        if let Some(trust) = self.wanted.borrow().as_ref().filter(|trust| !bundle(stored).contains(&trust.newest)) {
            patch["clientConfig"]["caBundle"] = json!(ByteString(trust.bundle.clone().into_bytes()));
        }
        if leading && self.url.is_some() && stored.client_config.url != self.url {
            (patch["clientConfig"]["url"], patch["clientConfig"]["service"]) = (json!(self.url), Value::Null);
        }
        (patch != unchanged).then_some(patch)
    }

    /// What `manifests/` installs, with a URL in place of the Service.
    fn standalone(&self, url: &str) -> Value {
        let exempt = rules::exempt_namespaces(self.handle.settings());
        let webhooks = [CREATE, UPDATE].map(|name| {
            json!({
                "name": name,
                "clientConfig": {"url": url},
                "admissionReviewVersions": ["v1"],
                "failurePolicy": "Fail",
                "sideEffects": "NoneOnDryRun",
                "timeoutSeconds": 10,
                "namespaceSelector": {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": exempt}]},
            })
        });
        json!({"metadata": {"name": NAME}, "webhooks": webhooks})
    }
}

fn bundle(webhook: &ValidatingWebhook) -> String {
    webhook.client_config.ca_bundle.as_ref().map(|pem| String::from_utf8_lossy(&pem.0).into()).unwrap_or_default()
}
