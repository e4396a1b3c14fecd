//! From one object to its manifests: its own, and those that a rule makes of it.

use kquota_evaluators::{FieldError, GroupKind};
use kquota_model::Scaling;
use serde_json::{Value, json};

use super::body::Body;
use super::delivery::{Deployer, Hook};
use super::header::{self, Header};
use super::id::Id;
use super::kinds;
use super::manifest::{Manifest, Ruled};
use super::object::Decoder;
use super::quota::ForeignQuota;
use super::rules::{Outcome, QuotaOutcome, Reference, Rule, Rules, StandIn};
use crate::finding::{Place, Severity};

/// The last words of kinds that only configure something.
const SETTINGS: [&str; 9] = [
    "RoleBinding",
    "Class",
    "Issuer",
    "Monitor",
    "Policy",
    "Role",
    "Route",
    "Rule",
    "Rules",
];
/// Fields that tell of pods or claims, at any depth.
const SIGNS_OF_PODS: [&str; 7] = [
    "containers",
    "image",
    "instances",
    "podTemplate",
    "replicas",
    "storage",
    "template",
];

/// What is the same for all the objects of an input.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub rules: &'a Rules,
    /// For an object that names none.
    pub namespace: &'a str,
    pub keeps_pods: bool,
    pub deployer: Option<Deployer>,
}

/// The manifests of one object, its own first.
pub(super) struct Family<'a> {
    context: Context<'a>,
    pub manifests: Vec<Manifest>,
    /// What is wrong with it, short of what stops it from being decoded.
    pub problems: Vec<(Severity, FieldError)>,
    /// What its rule cannot tell.
    pub uncounted: Vec<String>,
}

impl<'a> Family<'a> {
    pub(super) fn new(context: Context<'a>) -> Self {
        Self {
            context,
            manifests: Vec::new(),
            problems: Vec::new(),
            uncounted: Vec::new(),
        }
    }

    pub(super) fn decode(
        &mut self,
        kind: &GroupKind,
        object: Value,
        place: Option<Place>,
    ) -> Result<(), FieldError> {
        if kinds::builtin(kind.group(), kind.kind()).is_some() {
            let own = self.manifest(kind, object, place)?;
            self.manifests.push(own);
            return Ok(());
        }
        let head = json!({"metadata": object["metadata"]});
        let mut own = self.manifest(kind, head, place)?;
        let Some(rule) = self.context.rules.for_kind(kind) else {
            if may_hide_pods(kind, &object) {
                own.body = Body::Opaque;
            }
            self.manifests.push(own);
            return Ok(());
        };
        if !rule.is_namespaced {
            own.id.namespace = None;
        }
        self.apply(rule, own, object)
    }

    fn apply(&mut self, rule: &Rule, own: Manifest, mut object: Value) -> Result<(), FieldError> {
        let id = own.id.clone();
        object["metadata"]["name"] = json!(id.name);
        object["metadata"]["namespace"] = json!(id.namespace);
        self.manifests.push(own);
        let outcome: Outcome = match (rule.apply(&object), &rule.place) {
            (Ok(outcome), _) => outcome,
            (Err(why), Some(place)) => {
                let reason = format!("the rule at {place} cannot read this: {why}");
                return Err(FieldError::new("spec", reason));
            }
            // The object may be right for a version of the operator that the rule does not know.
            (Err(why), None) => Outcome {
                uncounted: vec![format!(
                    "it is not counted, as the built-in rule cannot read it: {why}"
                )],
                ..Outcome::default()
            },
        };
        self.uncounted = outcome.uncounted;

        if let Some(quota) = outcome.quota {
            self.become_quota(&id, quota, &object)?;
        }
        for made in outcome.objects {
            self.add_object(&id, made)?;
        }
        for stand_in in outcome.workloads {
            self.add_stand_in(&id, stand_in)?;
        }
        if !outcome.also_makes.is_empty() {
            self.add_effect(&id, Body::Unseen(outcome.also_makes));
        }
        for scales in outcome.scales {
            let bounds = Scaling::between(scales.min.into(), scales.max.into()).waking();
            let target = resolve(&id, &scales.target);
            self.add_effect(&id, Body::Autoscaler { target, bounds });
        }
        for resizes in outcome.resizes {
            let target = resolve(&id, &resizes.target);
            let resizing = resizes.containers;
            self.add_effect(&id, Body::VerticalAutoscaler { target, resizing });
        }
        Ok(())
    }

    fn manifest(
        &mut self,
        kind: &GroupKind,
        object: Value,
        place: Option<Place>,
    ) -> Result<Manifest, FieldError> {
        // A stand-in has no kind. The labels of its pods are all in its rule.
        let has_controller = object.get("kind").is_some();
        let mut decoder = Decoder::new(object);
        let decoded = decoder.manifest(kind, self.context.namespace, self.context.deployer, place);
        self.problems.append(&mut decoder.problems);
        let mut manifest = decoded?;
        if let Body::Workload(workload) = &mut manifest.body
            && has_controller
        {
            workload.label_pods(&manifest.id.name);
        }
        if self.context.keeps_pods {
            manifest.written_pod = decoder.written_pod(&manifest);
        }
        Ok(manifest)
    }

    fn become_quota(
        &mut self,
        id: &Id,
        quota: QuotaOutcome,
        object: &Value,
    ) -> Result<(), FieldError> {
        let status = json!({"used": quota.used});
        let like = json!({"metadata": {"name": id.name}, "spec": quota.spec, "status": status});
        let kind = GroupKind::new("kquota.dev", "ClusterQuota");
        let mut body = self.manifest(&kind, like, None)?.body;
        if let Body::Quota(written) = &mut body {
            written.spec = object["spec"].clone();
            written.foreign = Some(ForeignQuota {
                api_version: object["apiVersion"].as_str().unwrap_or_default().into(),
                hard_at: quota.hard_at,
                annotations: quota.namespace_annotations,
            });
        }
        self.manifests[0].body = body;
        Ok(())
    }

    fn add_object(&mut self, source: &Id, mut object: Value) -> Result<(), FieldError> {
        let kind = match header::read(&object)? {
            Header::Object(kind) if kinds::builtin(kind.group(), kind.kind()).is_some() => kind,
            _ => {
                return Err(mistake(
                    source,
                    "makes an object that is of no built-in kind",
                ));
            }
        };
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata
                .entry("namespace")
                .or_insert(json!(source.namespace));
        }
        let made = self.manifest(&kind, object, None)?;
        let ruled = self.ruled(source);
        self.add_part(
            made,
            Ruled {
                is_stand_in: false,
                ..ruled
            },
        );
        Ok(())
    }

    fn add_stand_in(&mut self, source: &Id, stand_in: StandIn) -> Result<(), FieldError> {
        let no_workload = || mistake(source, "has a `like` that is no built-in workload");
        let like = kinds::builtin_by_kind(&stand_in.like).ok_or_else(no_workload)?;
        let object = json!({"metadata": {"name": source.name}, "spec": stand_in.spec});
        let mut made = self.manifest(&like.kind, object, None)?;
        let Body::Workload(workload) = &mut made.body else {
            return Err(no_workload());
        };
        workload.keep_revisions_as(stand_in.revisions);
        if stand_in.swaps {
            workload.swap_all_at_once();
        }
        let ruled = Ruled {
            is_temporary: stand_in.temporary,
            template_from: stand_in.template_from.map(|other| resolve(source, &other)),
            ..self.ruled(source)
        };

        let Some(part) = stand_in.part else {
            let own = &mut self.manifests[0];
            own.body = made.body;
            own.written_pod = made.written_pod;
            own.ruled = Some(
                Ruled {
                    distance: 0,
                    ..ruled
                }
                .into(),
            );
            return Ok(());
        };
        made.id = part_id(source, &part);
        let added = self.add_part(made, ruled);
        if stand_in.temporary {
            added.delivery.hook = Some(Hook::of_operator().into());
        }
        Ok(())
    }

    /// What it does to another workload, or beside its own.
    fn add_effect(&mut self, source: &Id, body: Body) {
        let effect = Manifest {
            id: part_id(source, &self.manifests.len().to_string()),
            place: None,
            generated_name: false,
            owner: None,
            labels: Default::default(),
            delivery: Default::default(),
            body,
            ruled: None,
            written_pod: None,
        };
        self.add_part(effect, self.ruled(source));
    }

    /// For the next stand-in.
    fn ruled(&self, source: &Id) -> Ruled {
        Ruled {
            source: source.clone(),
            distance: self.manifests.len(),
            is_stand_in: true,
            is_temporary: false,
            template_from: None,
        }
    }

    /// A part comes and goes with the custom resource.
    fn add_part(&mut self, part: Manifest, ruled: Ruled) -> &mut Manifest {
        let own = &self.manifests[0];
        let part = Manifest {
            place: own.place.clone(),
            generated_name: own.generated_name,
            owner: own.owner.clone(),
            delivery: own.delivery.clone(),
            ruled: Some(ruled.into()),
            ..part
        };
        self.manifests.push_mut(part)
    }
}

fn part_id(source: &Id, part: &str) -> Id {
    Id {
        name: format!("{}/{part}", source.name),
        ..source.clone()
    }
}

fn resolve(source: &Id, other: &Reference) -> Id {
    source.sibling(&other.api_version, &other.kind, &other.name)
}

fn mistake(source: &Id, what: &str) -> FieldError {
    FieldError::new("kind", format!("the rule for {} {what}", source.kind))
}

/// A kind without a rule is harmless only if both its name and its fields say so.
fn may_hide_pods(kind: &GroupKind, object: &Value) -> bool {
    let is_setting = SETTINGS.iter().any(|word| kind.kind().ends_with(word));
    !is_setting || tells_of_pods(object)
}

fn tells_of_pods(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(tells_of_pods),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| SIGNS_OF_PODS.contains(&key.as_str()) || tells_of_pods(field)),
        _ => false,
    }
}
