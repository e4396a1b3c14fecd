//! What an object's metadata says of the tool that applies it, and of when that does.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

const HELM_HOOK: &str = "helm.sh/hook";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";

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
    pub(super) fn of(metadata: &ObjectMeta) -> Self {
        let label = |key| mark(&metadata.labels, key);
        let annotation = |key| mark(&metadata.annotations, key);
        let number = |key| annotation(key)?.parse().ok();

        let hook = Hook::of(&metadata.annotations);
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
}

impl Hook {
    /// What an operator runs beside each install and upgrade.
    pub(super) fn of_operator() -> Self {
        Self {
            name: String::new(),
            runs: always(Phase::After).into(),
            is_deleted_on_success: false,
        }
    }

    fn of(annotations: &Marks) -> Option<Self> {
        // Argo CD ignores a Helm hook on an object that has one of its own.
        let (name, runs) = match (mark(annotations, ARGO_HOOK), mark(annotations, HELM_HOOK)) {
            (Some(name), _) => (name, argo_runs(name)),
            // From Helm 2. To Argo CD it is an ordinary object.
            (None, Some("crd-install") | None) => return None,
            (None, Some(name)) => (name, helm_runs(name)),
        };
        let has_policy = |key, policy: &str| {
            let policies = mark(annotations, key).unwrap_or_default();
            words(policies).any(|word| word.eq_ignore_ascii_case(policy))
        };
        Some(Self {
            name: name.into(),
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
