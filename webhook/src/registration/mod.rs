//! Keeps kquota's two ValidatingWebhookConfigurations in step with the quotas and the certificate.
//!
//! `kquota` holds the webhooks that fail closed, so deleting it unblocks a cluster. `kquota-fail-open` holds the rest,
//! under the same names.

mod configuration;
mod coverage;
mod history;
pub mod probe;
mod region;
mod registered;
mod render;
mod routing;
mod rules;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use kquota_controller::Handle;
use kquota_evaluators::QuotaKind;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::readiness::Readiness;
use crate::singleton::{Known, follow_one};
use crate::tls::Trust;
use configuration::{Configuration, Webhooks, Written};
use coverage::{Coverage, Settling};
use history::{History, Target};
use probe::Probe;
use registered::Registered;
use render::Renderer;
use routing::{Exempt, Failing, MOST_ENTRIES, Need, Needs, Routing};
use rules::Operation;

const CLOSED: &str = "kquota";
const OPEN: &str = "kquota-fail-open";
const RETRY: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

pub struct Registration {
    pub handle: Handle,
    /// Set when kquota runs outside the cluster, and owns the whole of both configurations.
    pub url: Option<String>,
    /// The certificates that the API server should trust; `None` if someone else sees to that.
    pub wanted: watch::Receiver<Option<Trust>>,
    /// The CA bundle that every webhook that fails closed has had for long enough to be in force.
    pub trusted: watch::Sender<String>,
    pub readiness: Readiness,
    pub widened: Gauge,
}

impl Registration {
    pub async fn run(self) -> Infallible {
        let api = self.handle.api().clone();
        let (closed_sender, closed) = watch::channel(Known::Unread("not read yet".into()));
        let (open_sender, open) = watch::channel(Known::Unread("not read yet".into()));
        let registrar = Registrar {
            exempt: Exempt(self.handle.settings().exempt_namespaces().into_iter().map(Into::into).collect()),
            closed: Configuration::new(CLOSED, closed),
            open: Configuration::new(OPEN, open),
            closed_failure: None,
            open_failure: None,
            history: History::default(),
            probe: Probe::default(),
            settling: Settling::default(),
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
    /// These make no replica unready, which would close the namespaces of every `Deny` quota. The quotas whose rules
    /// are missing report them.
    closed_failure: Option<String>,
    open_failure: Option<String>,
    history: History,
    probe: Probe,
    settling: Settling,
    published: Option<Coverage>,
}

impl Registrar {
    async fn run(mut self) -> Infallible {
        let mut interests = self.registration.handle.interest_changes();
        let mut leading = self.registration.handle.leading();
        loop {
            let result = self.reconcile().await;
            let pause = result.as_ref().map_or(RETRY, |written| self.pause(written));
            self.registration.readiness.set(result.err());
            tokio::select! {
                Ok(()) = self.closed.latest.changed() => {}
                Ok(()) = self.open.latest.changed() => {}
                Ok(()) = interests.changed() => {}
                Ok(()) = leading.changed() => {}
                Ok(()) = self.registration.wanted.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// How long to wait if nothing changes.
    fn pause(&self, written: &Written) -> Duration {
        let now = Instant::now();
        let is_unfinished = *written == Written::Later || self.history.is_waiting() || self.open_failure.is_some();
        let retry = is_unfinished.then(|| now + RETRY);
        let times = [retry, self.settling.due(), self.probe.retry_at()].into_iter().flatten();
        // A time can have passed while a call was out.
        times.min().map_or(Duration::MAX, |at| at.saturating_duration_since(now).max(SHORTEST_PAUSE))
    }

    async fn reconcile(&mut self) -> Result<Written, String> {
        let api = self.registration.handle.api().clone();
        let url = self.registration.url.as_deref();
        let closed = self.closed.read(&api, url.map(render::standalone)).await;
        let open = self.open.read(&api, url.map(|_| Vec::new())).await;
        let closed = closed.inspect_err(|_| self.withdraw())?;
        let open = open.inspect_err(|failure| self.open_failure = Some(failure.clone())).ok();
        let no_webhooks = Webhooks::default();
        let stored = Registered::read(&closed.list, &open.as_ref().unwrap_or(&no_webhooks).list);
        self.settling.observe(&stored, Instant::now());

        // One configuration from before this replica's own change and one from after would look like a fault.
        if self.closed.is_behind(&closed) || open.as_ref().is_some_and(|open| self.open.is_behind(open)) {
            return Ok(Written::Later);
        }
        let Some(mut needs) = self.needs(open.is_some()) else {
            self.publish(&stored.routing);
            return Ok(Written::Done);
        };
        let is_withheld = self.withhold_if_unreachable(&mut needs, &stored.routing).await;

        let leading = *self.registration.handle.leading().borrow();
        let change = self.history.change(&needs, &stored, &self.exempt, leading, Instant::now());
        let drops_earlier_condition = self.history.drops_earlier_condition(&stored, leading, Instant::now());
        self.publish(&change.routing);
        let written = self.write(change, &closed, open.as_ref(), leading, drops_earlier_condition).await?;
        Ok(if is_withheld { Written::Later } else { written })
    }

    /// What the quotas need; `None` until they are known.
    fn needs(&self, can_fail_open: bool) -> Option<Needs> {
        let quotas: Vec<_> = {
            let cache = self.registration.handle.read();
            cache.unready().is_none().then(|| cache.quotas().cloned().collect())?
        };
        let mut needs: Needs = quotas.iter().flat_map(|quota| Need::of(quota, &self.exempt)).collect();
        needs.retain(|need| can_fail_open || need.failing == Failing::Closed);

        let widening = if quotas.iter().any(|quota| quota.name().kind == QuotaKind::ResourceQuota) {
            Some("any namespace may get a ResourceQuota".to_owned())
        } else {
            let (_, widened) = Routing::of(&needs, &self.exempt);
            widened.then(|| format!("the quotas' selectors would take more than {MOST_ENTRIES} entries"))
        };
        let was_widened = self.registration.widened.set(widening.is_some().into()) != 0;
        if let (Some(reason), false) = (widening, was_widened) {
            tracing::warn!(reason, "the webhook also intercepts namespaces that no quota covers");
        }
        Some(needs)
    }

    /// Takes out the needs that are not met yet, unless a call from the API server arrives. Returns whether it did.
    async fn withhold_if_unreachable(&mut self, needs: &mut Needs, stored: &Routing) -> bool {
        if needs.iter().all(|need| stored.meets(need)) {
            self.probe = Probe::default();
            return false;
        }
        if self.probe.arrives(&self.registration.handle).await {
            return false;
        }
        needs.retain(|need| stored.meets(need));
        true
    }

    async fn write(
        &mut self,
        change: Target,
        closed: &Webhooks,
        open: Option<&Webhooks>,
        leading: bool,
        drops_earlier_condition: bool,
    ) -> Result<Written, String> {
        let Registration { handle, url, wanted, .. } = &self.registration;
        let shipped = |operation: Operation| {
            let name = operation.webhook_name(0);
            let missing = || self.closed.problem(format!("it has no webhook {name}; install manifests/ again"));
            registered::find(&closed.list, &name).ok_or_else(missing)
        };
        let create = shipped(Operation::Update).and(shipped(Operation::Create))?;
        // Replicas may advertise different URLs, and only the leader's counts.
        let url = if leading { url.as_deref() } else { None };
        let renderer = Renderer {
            exempt: &self.exempt,
            namespace: &handle.settings().namespace,
            template: render::template(create, url, wanted.borrow().as_ref()),
            leading,
            beside_earlier_release: self.history.is_beside_earlier_release(),
            drops_earlier_condition,
        };

        let order = match change.first {
            Failing::Closed => [Failing::Closed, Failing::Open],
            Failing::Open => [Failing::Open, Failing::Closed],
        };
        for failing in order {
            let written = match (failing, open) {
                (Failing::Closed, _) => {
                    let webhooks = renderer.closed(&change.routing.closed, &closed.list);
                    let result = self.closed.write(handle.api(), closed, webhooks).await;
                    note_failure(&mut self.closed_failure, &result);
                    result.unwrap_or(Written::Later)
                }
                (Failing::Open, Some(open)) => {
                    let result =
                        self.open.write(handle.api(), open, renderer.open(&change.routing.open, &open.list)).await;
                    note_failure(&mut self.open_failure, &result);
                    // A deleted quota's namespaces must be let go even so.
                    result.unwrap_or(Written::Done)
                }
                (Failing::Open, None) => Written::Done,
            };
            if written == Written::Later {
                return Ok(Written::Later);
            }
        }
        Ok(Written::Done)
    }

    /// Without the configuration nothing is known to be intercepted.
    fn withdraw(&mut self) {
        if matches!(*self.closed.latest.borrow(), Known::Absent) {
            self.settling = Settling::default();
            self.publish(&Routing::default());
        }
    }

    fn publish(&mut self, latest: &Routing) {
        let coverage = Coverage {
            exempt: self.exempt.clone(),
            settled: self.settling.settled.clone(),
            latest: latest.clone(),
            unreachable: self.probe.failure().map(Into::into),
            closed_failure: self.closed_failure.clone(),
            open_failure: self.open_failure.clone(),
        };
        if self.published.as_ref() == Some(&coverage) {
            return;
        }
        let bundle = &coverage.settled.bundle;
        self.registration.trusted.send_if_modified(|known| std::mem::replace(known, bundle.clone()) != *bundle);
        self.registration.handle.intercept(Box::new(coverage.clone()));
        self.published = Some(coverage);
    }
}

fn note_failure(known: &mut Option<String>, result: &Result<Written, String>) {
    let failure = result.as_ref().err();
    if let Some(reason) = failure
        && known.as_ref() != failure
    {
        tracing::warn!(reason, "cannot update the webhooks");
    }
    *known = failure.cloned();
}
