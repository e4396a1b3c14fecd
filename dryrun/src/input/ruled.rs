//! From one object to its manifests: its own, and those that a rule makes of it.

use kquota_evaluators::{FieldError, FieldTerms, GroupKind, KubernetesVersion, Readings};
use kquota_workloads::{Fields, Scaling, with_defaults};
use serde_json::{Value, json};

use super::body::Body;
use super::delivery::{Deployer, Hook};
use super::header::{self, Header};
use super::id::Id;
use super::manifest::{Manifest, Ruled};
use super::object::Decoder;
use super::quota::ForeignQuota;
use super::rules::{Outcome, QuotaOutcome, Reference, Rule, Rules, StandIn};
use super::{kinds, uncounted};
use crate::finding::{Place, Severity};

/// No document is nested more deeply.
const DEEPEST_FIELD: usize = 100;

/// What is the same for all the objects of an input.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub rules: &'a Rules,
    /// For an object that names none.
    pub namespace: &'a str,
    pub keeps_pods: bool,
    pub deployer: Option<Deployer>,
    /// Whether the objects are a cluster's, beside which operators have made theirs already.
    pub is_stored: bool,
    pub version: KubernetesVersion,
    /// The terms with which Meters read objects.
    pub terms: &'a FieldTerms,
}

impl Context<'_> {
    /// Whether more than the metadata of this kind matters.
    pub(super) fn reads_whole(&self, kind: &GroupKind) -> bool {
        let is_read = match kinds::builtin(kind.group(), kind.kind()) {
            Some(builtin) => builtin.is_read_whole(),
            None => self.rules.for_kind(kind).is_some_and(Rule::has_effect),
        };
        is_read || !self.terms_for(kind).is_empty()
    }

    /// The terms that may be for this kind. Only its CRD says which resource a custom kind is, so it
    /// gets all those of its group.
    fn terms_for(&self, kind: &GroupKind) -> FieldTerms {
        self.terms
            .only(|term| match kinds::builtin(kind.group(), kind.kind()) {
                Some(builtin) => *term.resource() == builtin.resource,
                None => term.resource().group() == kind.group(),
            })
    }

    /// Only an API server can convert an object, so a term for another version does not read it.
    fn read_fields(&self, kind: &GroupKind, object: &Value) -> Readings {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let version = api_version.rsplit('/').next();
        let terms = self
            .terms_for(kind)
            .only(|term| Some(term.version()) == version);
        terms.read_value(|| match kinds::builtin(kind.group(), kind.kind()) {
            Some(_) => with_defaults(kind.kind(), object.clone()),
            None => object.clone(),
        })
    }
}

/// The manifests of one object, its own first.
pub(super) struct Family<'a> {
    context: Context<'a>,
    pub manifests: Vec<Manifest>,
    /// What is wrong with it, short of what stops it from being decoded.
    pub problems: Vec<(Severity, FieldError)>,
}

impl<'a> Family<'a> {
    pub(super) fn new(context: Context<'a>) -> Self {
        Self {
            context,
            manifests: Vec::new(),
            problems: Vec::new(),
        }
    }

    pub(super) fn decode(
        &mut self,
        kind: &GroupKind,
        object: Value,
        place: Option<Place>,
    ) -> Result<(), FieldError> {
        if kinds::is_builtin_group(kind.group()) {
            return self.decode_builtin(kind, object, place);
        }
        let head = json!({"metadata": object["metadata"]});
        let mut own = self.manifest(kind, head, place)?;
        own.readings = self.context.read_fields(kind, &object);
        let Some(rule) = self.context.rules.for_kind(kind) else {
            if let Some(unseen) = uncounted::without_a_rule(kind, &object) {
                own.body = Body::Unseen(vec![unseen]);
            }
            self.manifests.push(own);
            return Ok(());
        };
        if !rule.is_namespaced {
            own.id.namespace = None;
        }
        let id = own.id.clone();
        self.manifests.push(own);
        self.apply(rule, &id, object)
    }

    /// An operator may act on a label or an annotation of a built-in object.
    fn decode_builtin(
        &mut self,
        kind: &GroupKind,
        object: Value,
        place: Option<Place>,
    ) -> Result<(), FieldError> {
        let rules = if self.context.is_stored {
            Vec::new()
        } else {
            self.context.rules.for_marks(kind, &object["metadata"])
        };
        let marked: Vec<_> = rules
            .into_iter()
            .map(|rule| (rule, object.clone()))
            .collect();
        let own = self.manifest(kind, object, place)?;
        self.manifests.push(own);
        for (rule, object) in marked {
            let id = self.manifests[0].id.clone();
            self.apply(rule, &id, object)?;
        }
        Ok(())
    }

    /// Adds all that the rule makes of `object`, as parts of the one with this `id`.
    fn apply(&mut self, rule: &Rule, id: &Id, mut object: Value) -> Result<(), FieldError> {
        if object["metadata"]["name"]
            .as_str()
            .is_none_or(str::is_empty)
        {
            object["metadata"]["name"] = json!(id.name);
        }
        object["metadata"]["namespace"] = json!(id.namespace);
        let mut unseen = Vec::new();
        let outcome: Outcome = match (rule.apply(&object), &rule.place) {
            (Ok(outcome), _) => outcome,
            (Err(why), Some(place)) => {
                let reason = format!("the rule at {place} cannot read this: {why}");
                return Err(FieldError::new("spec", reason));
            }
            // The object may be right for a version of the operator that the rule does not know.
            (Err(why), None) => {
                unseen.push(uncounted::unreadable(rule, &why, &object));
                Outcome::default()
            }
        };
        unseen.extend(uncounted::overlooked(rule, &object));
        unseen.extend(outcome.also_makes.into_iter().map(uncounted::also_made));
        for written in outcome.uncounted {
            unseen.push(uncounted::by_rule(id, written)?);
        }

        if !outcome.rules_out.is_empty() && matches!(self.manifests[0].body, Body::Other) {
            self.manifests[0].body = Body::RulesOut(outcome.rules_out);
        }
        for quota in outcome.quota.into_iter().chain(outcome.quotas) {
            self.add_quota(id, quota, &object)?;
        }
        for made in outcome.objects {
            self.add_object(id, made, &object)?;
        }
        for stand_in in outcome.workloads {
            self.add_stand_in(id, stand_in)?;
        }
        if !unseen.is_empty() {
            self.add_effect(id, Body::Unseen(unseen));
        }
        for branch in outcome.namespaces {
            self.add_effect(id, Body::Branch(branch.into()));
        }
        for scales in outcome.scales {
            let bounds = Scaling::between(scales.min.into(), scales.max.into()).waking();
            let target = resolve(id, &scales.target);
            self.add_effect(id, Body::Autoscaler { target, bounds });
        }
        for resizes in outcome.resizes {
            let target = resolve(id, &resizes.target);
            let resizing = resizes.containers;
            self.add_effect(id, Body::VerticalAutoscaler { target, resizing });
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
        let readings = self.context.read_fields(kind, &object);
        let mut decoder = Decoder::new(object);
        let decoded = decoder.manifest(
            kind,
            self.context.namespace,
            self.context.version,
            self.context.deployer,
            place,
        );
        self.problems.append(&mut decoder.problems);
        let mut manifest = decoded?;
        match &mut manifest.body {
            Body::Pod(template) => template.set_readings(readings.clone()),
            Body::Workload(workload) => workload.read_fields(self.context.terms, decoder.json()),
            _ => {}
        }
        manifest.readings = readings;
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

    /// The custom resource is its first quota, and any further ones are its parts.
    fn add_quota(
        &mut self,
        id: &Id,
        quota: QuotaOutcome,
        object: &Value,
    ) -> Result<(), FieldError> {
        if quota.hard_at.len() > DEEPEST_FIELD {
            return Err(mistake(id, "has a `hardAt` that is too long"));
        }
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
        match &mut self.manifests[0].body {
            own @ Body::Other => *own = body,
            _ => self.add_effect(id, body),
        }
        Ok(())
    }

    /// `from` is the object that the rule was applied to.
    fn add_object(
        &mut self,
        source: &Id,
        mut object: Value,
        from: &Value,
    ) -> Result<(), FieldError> {
        let kind = kind_of(source, &object)?;
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata
                .entry("namespace")
                .or_insert(json!(source.namespace));
        }
        let ruled = Ruled {
            is_stand_in: false,
            ..self.ruled(source)
        };
        if kinds::is_builtin_group(kind.group()) {
            let made = self.manifest(&kind, object, None)?;
            self.add_part(made, ruled);
            return Ok(());
        }
        // Only a built-in object may lead to a custom one, so rules cannot go round in a circle.
        if !kinds::is_builtin_group(kind_of(source, from)?.group()) {
            return Err(mistake(
                source,
                "makes an object that is of no built-in kind",
            ));
        }
        let mut made = self.manifest(&kind, json!({"metadata": object["metadata"]}), None)?;
        made.readings = self.context.read_fields(&kind, &object);
        self.add_part(made, ruled);
        match self.context.rules.for_kind(&kind) {
            Some(rule) => self.apply(rule, source, object),
            None => Ok(()),
        }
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
        if let Some(canary) = stand_in.canary {
            workload.roll_out_as(canary);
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
            readings: Default::default(),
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

fn kind_of(source: &Id, object: &Value) -> Result<GroupKind, FieldError> {
    match header::read(object)? {
        Header::Object(kind) => Ok(kind),
        _ => Err(mistake(source, "makes something that is no object")),
    }
}
