//! What mutating webhooks add to a pod, as far as rules tell.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use kquota_evaluators::Labels;
use kquota_evaluators::cost::PodShape;
use kquota_workloads::{Sidecars, Template};
use serde::Deserialize;
use serde_json::{Value, json};

use super::marks::asks_for_a_sidecar;
use super::outcome::Uncounted;
use super::{Rule, Rules};
use crate::input::namespace::NamespaceMarks;
use crate::input::unseen::Caveat;

const CURE: &str = "give a rule for the sidecar, or use --live --dry-run-pods";

/// What is added to the pods of one template.
#[derive(Default)]
pub(crate) struct Injection<'r> {
    pub sidecars: Vec<Sidecars>,
    /// The rules that gave those.
    pub names: Vec<&'r str>,
    /// What may be added too.
    pub uncounted: Vec<Caveat>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Added {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    merges: bool,
    uncounted: Vec<Uncounted>,
}

impl Rules {
    /// `namespace` is `None` if its Namespace object is not known.
    pub(crate) fn injection(
        &self,
        template: &Template,
        namespace: Option<&NamespaceMarks>,
    ) -> Injection<'_> {
        let own = [template.labels(), template.annotations()];
        let inherited = namespace
            .into_iter()
            .flat_map(|marks| [&marks.labels, &marks.annotations]);
        let marks = || {
            own.into_iter()
                .chain(inherited.clone())
                .flat_map(Labels::iter)
        };
        let has = |rule: &Rule, key: &str| rule.marks.iter().any(|mark| mark == key);
        let rules = self.sidecars();

        let mut injection = Injection::default();
        for (name, rule) in &rules {
            if !rule.marks.is_empty() && !marks().any(|(key, _)| has(rule, key)) {
                continue;
            }
            if let Err(why) = injection.add(name, rule, &pod(template, namespace)) {
                let message =
                    format!("its {name} sidecar is not counted, as the rule failed: {why}");
                injection.uncounted.push(Caveat::new(message, CURE));
            }
        }
        let has_no_rule = |key| !rules.iter().any(|(_, rule)| has(rule, key));
        // A pod's own value for a mark outranks its namespace's.
        let in_force = |key, value| own.iter().find_map(|marks| marks.get(key)).unwrap_or(value);
        let mut asking =
            marks().filter(|(key, value)| asks_for_a_sidecar(key, in_force(key, value)));
        if let Some((key, _)) = asking.find(|(key, _)| has_no_rule(key)) {
            let why = format!("sidecars injected because of {key} are not counted");
            injection.uncounted.push(Caveat::new(why, CURE));
        }
        injection
    }
}

impl<'r> Injection<'r> {
    fn add(&mut self, name: &'r str, rule: &Rule, pod: &Value) -> Result<(), String> {
        let added: Added = rule.apply(pod)?;
        self.uncounted
            .extend(added.uncounted.iter().map(Uncounted::caveat));
        let spec = PodSpec {
            containers: added.containers,
            init_containers: Some(added.init_containers),
            ..PodSpec::default()
        };
        let shape = PodShape::of(&spec).map_err(|error| error.to_string())?;
        if !shape.containers.is_empty() {
            let merges = added.merges;
            self.sidecars.push(Sidecars { shape, merges });
            self.names.push(name);
        }
        Ok(())
    }
}

/// As much of a pod as a rule is told.
fn pod(template: &Template, namespace: Option<&NamespaceMarks>) -> Value {
    let metadata = |labels: &Labels, annotations: &Labels| {
        let labels = Value::from_iter(labels.iter());
        json!({"labels": labels, "annotations": Value::from_iter(annotations.iter())})
    };
    json!({
        "metadata": metadata(template.labels(), template.annotations()),
        "namespace": namespace.map(|marks| metadata(&marks.labels, &marks.annotations)),
        "spec": {"hostNetwork": template.uses_host_network()},
    })
}
