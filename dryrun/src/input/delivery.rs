//! What an object's metadata says of the tool that applies it, and of when that does.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

const HELM_HOOK: &str = "helm.sh/hook";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";

/// The tool that applies a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Deployer {
    /// Helm, to which Argo CD's annotations mean nothing.
    Helm,
    /// Argo CD, which runs Helm's hooks too, and stores no release Secrets.
    ArgoCd,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Event {
    Install,
    Upgrade,
}

/// Ordinary objects are applied in `Main`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Before,
    Main,
    After,
}

#[derive(Clone, Default)]
pub(crate) struct Delivery {
    /// Argo CD's wave, or the weight of a Helm hook.
    pub wave: i64,
    pub hook: Option<Box<Hook>>,
    /// Whether it has a hook or a wave of Argo CD's.
    pub is_for_argo: bool,
    pub is_from_chart: bool,
    /// The release that Helm stored it for.
    pub helm_release: Option<Box<ReleaseName>>,
}

/// An object that is made anew each time that it runs.
#[derive(Clone)]
pub(crate) struct Hook {
    /// As written.
    pub name: String,
    /// Empty for one that a good install or upgrade does not run.
    pub runs: Vec<(Event, Phase)>,
    pub is_deleted_on_success: bool,
    /// Whether Helm would run it in other phases, and it is not known that Argo CD applies it.
    pub is_disputed: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReleaseName {
    pub namespace: String,
    pub name: String,
}

type Marks = Option<BTreeMap<String, String>>;

fn mark<'a>(marks: &'a Marks, key: &str) -> Option<&'a str> {
    marks.as_ref()?.get(key).map(String::as_str)
}

impl Delivery {
    pub(super) fn of(metadata: &ObjectMeta, deployer: Option<Deployer>) -> Self {
        let label = |key| mark(&metadata.labels, key);
        let annotation = |key| match (key, deployer) {
            (ARGO_HOOK | ARGO_WAVE, Some(Deployer::Helm)) => None,
            _ => mark(&metadata.annotations, key),
        };
        let number = |key| annotation(key)?.parse().ok();

        let mut hook = Hook::of(annotation);
        if let Some(hook) = &mut hook {
            hook.is_disputed &= deployer.is_none();
        }
        let weight = hook.as_ref().and_then(|_| number("helm.sh/hook-weight"));
        let release = annotation("meta.helm.sh/release-namespace")
            .zip(annotation("meta.helm.sh/release-name"));
        Self {
            wave: number(ARGO_WAVE).or(weight).unwrap_or(0),
            hook: hook.map(Box::new),
            is_for_argo: annotation(ARGO_HOOK).or(annotation(ARGO_WAVE)).is_some(),
            is_from_chart: label("app.kubernetes.io/managed-by") == Some("Helm")
                || label("heritage") == Some("Helm")
                || label("helm.sh/chart").or(annotation(HELM_HOOK)).is_some(),
            helm_release: release.map(|(namespace, name)| {
                Box::new(ReleaseName {
                    namespace: namespace.into(),
                    name: name.into(),
                })
            }),
        }
    }

    /// Whether it is known to be one of a release's ordinary objects, which come after its early
    /// hooks. A quota or a LimitRange may just as well be given to describe the cluster.
    pub(crate) fn follows_early_hooks(&self) -> bool {
        self.hook.is_none() && (self.is_from_chart || self.is_for_argo)
    }
}

impl Hook {
    /// For what an operator runs beside a rollout. It is timed like a hook that follows the
    /// ordinary objects.
    pub(super) fn of_operator() -> Self {
        Self {
            name: String::new(),
            runs: always(Phase::After).into(),
            is_deleted_on_success: false,
            is_disputed: false,
        }
    }

    fn of<'a>(annotation: impl Fn(&'static str) -> Option<&'a str>) -> Option<Self> {
        // Argo CD ignores a Helm hook on an object that has one of its own.
        let (name, runs) = match (annotation(ARGO_HOOK), annotation(HELM_HOOK)) {
            (Some(name), _) => (name, argo_runs(name)),
            // From Helm 2. To Argo CD it is an ordinary object.
            (None, Some("crd-install") | None) => return None,
            (None, Some(name)) => (name, helm_runs(name)),
        };
        let has_policy = |key, policy: &str| {
            let policies = annotation(key).unwrap_or_default();
            words(policies).any(|word| word.eq_ignore_ascii_case(policy))
        };
        let phases =
            |runs: &[(Event, Phase)]| BTreeSet::from_iter(runs.iter().map(|(_, phase)| *phase));
        let by_helm = annotation(HELM_HOOK).map(helm_runs);
        Some(Self {
            name: name.into(),
            is_disputed: by_helm.is_some_and(|by_helm| phases(&by_helm) != phases(&runs)),
            runs,
            is_deleted_on_success: has_policy("helm.sh/hook-delete-policy", "hook-succeeded")
                || has_policy("argocd.argoproj.io/hook-delete-policy", "HookSucceeded"),
        })
    }
}

fn argo_runs(hooks: &str) -> Vec<(Event, Phase)> {
    let phases = words(hooks).filter_map(|hook| match hook {
        "PreSync" => Some(Phase::Before),
        "Sync" => Some(Phase::Main),
        "PostSync" => Some(Phase::After),
        _ => None,
    });
    phases.flat_map(always).collect()
}

fn helm_runs(hooks: &str) -> Vec<(Event, Phase)> {
    let runs = words(hooks).filter_map(|hook| match hook.to_lowercase().as_str() {
        "pre-install" => Some((Event::Install, Phase::Before)),
        "post-install" => Some((Event::Install, Phase::After)),
        "pre-upgrade" => Some((Event::Upgrade, Phase::Before)),
        "post-upgrade" => Some((Event::Upgrade, Phase::After)),
        _ => None,
    });
    runs.collect()
}

fn always(phase: Phase) -> [(Event, Phase); 2] {
    [(Event::Install, phase), (Event::Upgrade, phase)]
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}
