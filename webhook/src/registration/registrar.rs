//! The loop that compares the stored configurations with what the quotas need.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use kquota_controller::{Handle, Role};
use kquota_evaluators::QuotaKind;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tokio::time::sleep;

use super::configuration::{Configuration, Purpose, Webhooks, Written};
use super::coverage::{Propagation, RulesInEffect};
use super::history::{History, Target};
use super::probe::ReachabilityProbe;
use super::registered::{self, Registered};
use super::render::{self, Renderer};
use super::repairs::Repairs;
use super::routing::{Exempt, Failing, MOST_PAIRS, RequiredRule, RequiredRules, Routing};
use super::rules::Operation;
use super::warnings::{self, Warnings};
use crate::readiness::Readiness;
use crate::singleton::{Known, follow_one};
use crate::tls::Trust;

const CLOSED: &str = "kquota";
const OPEN: &str = "kquota-fail-open";
const RETRY: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Registration {
    pub handle: Handle,
    /// kquota's address if it runs outside the cluster. It then owns the whole of both
    /// configurations.
    pub url: Option<String>,
    /// The certificates that the API server should trust; `None` if someone else sees to that.
    pub wanted: watch::Receiver<Option<Trust>>,
    /// The CA bundle that every webhook that fails closed has had for long enough to be in force.
    pub trusted: watch::Sender<String>,
    pub readiness: Readiness,
    pub widened: Gauge,
    pub repairs: Counter,
    pub warnings: Warnings,
}

impl Registration {
    pub(crate) async fn run(self) -> Infallible {
        let api = self.handle.api().clone();
        let (closed_sender, closed) = watch::channel(Known::Unread("not read yet".into()));
        let (open_sender, open) = watch::channel(Known::Unread("not read yet".into()));
        let registrar = Registrar {
            exempt: Exempt(
                self.handle
                    .settings()
                    .exempt_namespaces()
                    .into_iter()
                    .map(Into::into)
                    .collect(),
            ),
            closed: Configuration::new(CLOSED, closed),
            open: Configuration::new(OPEN, open),
            history: History::default(),
            probe: ReachabilityProbe::default(),
            repairs: Repairs::new(self.repairs.clone()),
            propagation: Propagation::default(),
            published: None,
            registration: self,
        };
        tokio::select! {
            never = follow_one(&api, None, CLOSED, closed_sender) => never,
            never = follow_one(&api, None, OPEN, open_sender) => never,
            never = registrar.run() => never,
        }
    }
}

struct Registrar {
    registration: Registration,
    exempt: Exempt,
    closed: Configuration,
    open: Configuration,
    history: History,
    probe: ReachabilityProbe,
    repairs: Repairs,
    propagation: Propagation,
    published: Option<RulesInEffect>,
}

/// Both configurations, as their watches last showed them.
struct Found {
    closed: Webhooks,
    /// `None` if it cannot be read. Quotas that fail closed do without it.
    open: Option<Webhooks>,
    registered: Registered,
}

impl Registrar {
    async fn run(mut self) -> Infallible {
        let mut requirements = self.registration.handle.requirement_changes();
        let mut leading = self.registration.handle.leading();
        loop {
            let result = self.reconcile().await;
            let pause = result.as_ref().map_or(RETRY, |written| self.pause(written));
            self.registration.readiness.set(result.err());
            tokio::select! {
                Ok(()) = self.closed.latest.changed() => {}
                Ok(()) = self.open.latest.changed() => {}
                Ok(()) = requirements.changed() => {}
                Ok(()) = leading.changed() => {}
                Ok(()) = self.registration.wanted.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// How long to wait if nothing changes.
    fn pause(&self, written: &Written) -> Duration {
        let now = Instant::now();
        let is_unfinished =
            *written == Written::Later || self.history.is_waiting() || self.open.failure.is_some();
        let retry = is_unfinished.then(|| now + RETRY);
        let times = [retry, self.propagation.due(), self.probe.retry_at()]
            .into_iter()
            .flatten();
        // A time can have passed while a call was out.
        times.min().map_or(Duration::MAX, |at| {
            at.saturating_duration_since(now).max(SHORTEST_PAUSE)
        })
    }

    /// One round. An error makes the replica unready.
    async fn reconcile(&mut self) -> Result<Written, String> {
        let found = self.read().await?;
        self.propagation.observe(&found.registered, Instant::now());
        // One configuration from before this replica's own change and one from after would look
        // like a fault.
        if self.is_behind_own_write(&found) {
            return Ok(Written::Later);
        }

        // Until the quotas are known, no rule can be said to be unneeded.
        let Some(mut needs) = self.needs(&found) else {
            self.publish(&found.registered.routing);
            return Ok(Written::Done);
        };
        let lost = self.repairs.lost(&needs, &found.registered.routing);
        let mut warnings = self.registration.warnings.for_role(self.role());
        // A rule for a webhook that cannot be reached would close its namespaces, or hold up every
        // apply in them.
        let is_withheld = self
            .withhold_if_unreachable(&mut needs, &lost, &mut warnings, &found)
            .await;

        // The lead may have run out during the probe.
        let role = self.role();
        let target = self.history.target(
            &needs,
            &found.registered,
            &self.exempt,
            role,
            Instant::now(),
        );
        // Never over: status stops calling a resource enforced before its rule is taken away.
        self.publish(&target.routing);
        let written = self.write(&target, &lost, warnings, &found, role).await?;
        Ok(if is_withheld { Written::Later } else { written })
    }

    fn role(&self) -> Role {
        self.registration.handle.role()
    }

    async fn read(&mut self) -> Result<Found, String> {
        let api = self.registration.handle.api();
        let url = self.registration.url.as_deref();
        let closed = self.closed.read(api, url.map(render::standalone)).await;
        let open = self.open.read(api, url.map(|_| Vec::new())).await;

        let closed = closed.inspect_err(|_| self.withdraw())?;
        if let Err(failure) = &open {
            self.open.failure = Some(failure.clone());
        }
        let open = open.ok();
        let open_webhooks = open.as_ref().map_or(&[][..], |open| &open.list);
        Ok(Found {
            registered: Registered::read(&closed.list, open_webhooks),
            closed,
            open,
        })
    }

    fn is_behind_own_write(&self, Found { closed, open, .. }: &Found) -> bool {
        self.closed.is_behind(closed) || open.as_ref().is_some_and(|open| self.open.is_behind(open))
    }

    /// What the quotas need; `None` until they are known.
    fn needs(&self, found: &Found) -> Option<RequiredRules> {
        let quotas = {
            let cache = self.registration.handle.read();
            if cache.unready().is_some() {
                return None;
            }
            let with_version = |resource| {
                // Never over: a replica whose discovery fails must not take a Meter's rules away.
                let version = if cache.awaits_discovery(&resource) {
                    found.registered.routing.version_of(&resource)
                } else {
                    cache.version_to_intercept(&resource)
                };
                (resource, version.map(str::to_owned))
            };
            let mut quotas = Vec::new();
            for (quota, resources) in cache.resources_to_intercept() {
                let versions = BTreeMap::from_iter(resources.into_iter().map(with_version));
                quotas.push((quota.clone(), versions));
            }
            quotas
        };
        let mut needs = RequiredRules::new();
        for (quota, resources) in &quotas {
            for need in RequiredRule::of(quota, &self.exempt) {
                if let Some(version) = resources.get(&need.resource) {
                    needs.insert(need.at_version(version.as_deref()));
                }
            }
        }
        if found.open.is_none() {
            needs.retain(|need| need.failing == Failing::Closed);
        }

        let widening = if quotas
            .iter()
            .any(|(quota, _)| quota.name().kind == QuotaKind::ResourceQuota)
        {
            Some("any namespace may get a ResourceQuota".to_owned())
        } else {
            let (_, widened) = Routing::of(&needs, &self.exempt);
            widened.then(|| {
                format!("the quotas' selectors are too long, or need over {MOST_PAIRS} pairs of webhooks")
            })
        };
        let was_widened = self.registration.widened.set(widening.is_some().into()) != 0;
        if !was_widened && let Some(reason) = widening {
            tracing::warn!(
                reason,
                "the webhook also intercepts namespaces that no quota covers"
            );
        }
        Some(needs)
    }

    /// Takes out the needs that have never been met, unless a call from the API server arrives.
    /// Returns whether it did.
    async fn withhold_if_unreachable(
        &mut self,
        needs: &mut RequiredRules,
        lost: &RequiredRules,
        warnings: &mut Warnings,
        found: &Found,
    ) -> bool {
        let stored = &found.registered.routing;
        let lacks_warnings = |open: &Webhooks| !warnings::are_registered(&open.list);
        let adds_warnings =
            *warnings == Warnings::On && found.open.as_ref().is_some_and(lacks_warnings);
        if !adds_warnings && needs.iter().all(|need| stored.meets(need)) {
            self.probe = ReachabilityProbe::default();
            return false;
        }
        // A repair does not wait for a probe.
        if lost.is_empty() && self.probe.arrives(&self.registration.handle).await {
            return false;
        }
        needs.retain(|need| stored.meets(need) || lost.contains(need));
        if adds_warnings {
            *warnings = Warnings::Kept;
        }
        true
    }

    async fn write(
        &mut self,
        target: &Target,
        lost: &RequiredRules,
        warnings: Warnings,
        found: &Found,
        role: Role,
    ) -> Result<Written, String> {
        let renderer = Renderer {
            template: self.template(&found.closed, role)?,
            exempt: &self.exempt,
            namespace: &self.registration.handle.settings().namespace,
            warnings,
        };
        let api = self.registration.handle.api();
        // Never over: the configuration that gains a namespace is written before the other loses
        // it.
        let order = match target.first {
            Failing::Closed => [Failing::Closed, Failing::Open],
            Failing::Open => [Failing::Open, Failing::Closed],
        };
        for failing in order {
            let (configuration, stored, webhooks) = match (failing, &found.open) {
                (Failing::Closed, _) => {
                    let webhooks = renderer.closed(&target.routing.closed, &found.closed.list);
                    (&mut self.closed, &found.closed, webhooks)
                }
                (Failing::Open, Some(open)) => {
                    let webhooks = renderer.open(&target.routing.open, &open.list);
                    (&mut self.open, open, webhooks)
                }
                (Failing::Open, None) => continue,
            };
            let has_lost = lost.iter().any(|need| need.failing == failing);
            let purpose = if has_lost && webhooks != stored.list {
                Purpose::Repair
            } else {
                Purpose::Update
            };
            let written = configuration.write(api, stored, webhooks, purpose).await;
            if purpose == Purpose::Repair && written == Written::Done {
                self.repairs.report(api, stored.reference.clone());
            }
            match (written, failing) {
                // A deleted quota's namespaces are let go even if the other write failed.
                (Written::Done, _) | (Written::Failed, Failing::Open) => {}
                (Written::Later, _) | (Written::Failed, Failing::Closed) => {
                    return Ok(Written::Later);
                }
            }
        }
        Ok(Written::Done)
    }

    /// The webhook that all others take their address and their CA bundle from.
    fn template(&self, closed: &Webhooks, role: Role) -> Result<ValidatingWebhook, String> {
        let shipped = |operation: Operation| {
            let name = operation.webhook_name(0);
            let missing = || {
                self.closed.problem(format!(
                    "it has no webhook {name}; install manifests/ again"
                ))
            };
            registered::find(&closed.list, &name).ok_or_else(missing)
        };
        shipped(Operation::Update)?;
        let create = shipped(Operation::Create)?;
        // Replicas may advertise different URLs, and only the leader's counts.
        let url = match role {
            Role::Leader => self.registration.url.as_deref(),
            Role::Follower => None,
        };
        Ok(render::template(
            create,
            url,
            self.registration.wanted.borrow().as_ref(),
        ))
    }

    /// Without the configuration nothing is known to be intercepted.
    fn withdraw(&mut self) {
        if matches!(*self.closed.latest.borrow(), Known::Absent) {
            self.repairs.forget();
            self.propagation = Propagation::default();
            self.publish(&Routing::default());
        }
    }

    fn publish(&mut self, latest: &Routing) {
        let coverage = RulesInEffect {
            exempt: self.exempt.clone(),
            settled: self.propagation.settled.clone(),
            stored: self.propagation.newest().routing.clone(),
            latest: latest.clone(),
            unreachable: self.probe.failure().map(Into::into),
            closed_failure: self.closed.failure.clone(),
            open_failure: self.open.failure.clone(),
        };
        if self.published.as_ref() == Some(&coverage) {
            return;
        }
        let bundle = &coverage.settled.bundle;
        if *self.registration.trusted.borrow() != *bundle {
            self.registration.trusted.send_replace(bundle.clone());
        }
        self.registration
            .handle
            .intercept(Box::new(coverage.clone()));
        self.published = Some(coverage);
    }
}
