//! What is left [`Unseen`] of a custom resource: by its rule, or for want of one.

use kquota_evaluators::{FieldError, GroupKind, GroupResource, cost, is_namespace_name};
use serde_json::Value;

use super::body::Body;
use super::header::{self, Header};
use super::id::Id;
use super::object::Decoder;
use super::rules::{Rule, Uncounted};
use super::unseen::{Caveat, Destination, PassingObject, Reach, Unseen};
use super::{kinds, signs};

const GIVE_A_RULE: &str = "describe the kind with --rules";

pub(super) fn without_a_rule(kind: &GroupKind, object: &Value) -> Option<Unseen> {
    let kind = kind.kind();
    let (what, reach) = if signs::may_set_limits(&object["spec"]) {
        (format!("any quota that a {kind} sets is"), Reach::Limits)
    } else if signs::may_make_pods(kind, object) {
        let pods = format!("any pods that an operator makes for a {kind} are");
        (pods, Reach::Anything)
    } else {
        return None;
    };
    let why = format!("a custom resource; {what} not counted");
    Some(Unseen::new(Caveat::new(why, GIVE_A_RULE), reach))
}

/// For an object that its built-in rule has failed on.
pub(super) fn unreadable(rule: &Rule, why: &str, object: &Value) -> Unseen {
    let has_variable = object["spec"].to_string().contains("${");
    let caveat = Caveat {
        why: format!("it is not counted, as the built-in rule cannot read it: {why}"),
        cure: has_variable.then(|| "fill in its variables with flux envsubst".into()),
    };
    let reach = if rule.sets_limits() {
        Reach::Limits
    } else {
        Reach::Anything
    };
    Unseen::new(caveat, reach)
}

pub(super) fn overlooked(rule: &Rule, object: &Value) -> Option<Unseen> {
    let field = rule.overlooked_field(&object["spec"])?;
    let why = format!("its spec.{field} may hold pods or storage, which its rule does not count");
    Some(Unseen::new(Caveat::new(why, GIVE_A_RULE), Reach::Anything))
}

pub(super) fn also_made(kind: GroupResource) -> Unseen {
    let why = format!("the {kind} that its operator makes are not counted");
    Unseen::new(Caveat { why, cure: None }, Reach::Resources(vec![kind]))
}

/// From one item of the `uncounted` that a rule gives for `source`.
pub(super) fn by_rule(source: &Id, written: Uncounted) -> Result<Unseen, FieldError> {
    let caveat = written.caveat();
    let sets_limits =
        |kind: &GroupResource| ["limitranges", "resourcequotas"].contains(&kind.resource());
    let reach = match (written.passing, written.quota_names, written.resources) {
        (Some(objects), ..) => {
            let objects = objects.into_iter().map(passing_object);
            Reach::Passing(objects.collect::<Result<_, _>>()?)
        }
        (_, Some(names), _) => Reach::Names(names),
        (.., Some(kinds)) if kinds.iter().any(sets_limits) => Reach::Limits,
        (.., Some(kinds)) => Reach::Resources(kinds),
        (None, None, None) => Reach::Anything,
    };
    let destination = match written.namespace {
        Some(name) if is_namespace_name(&name) => Destination::Named(name),
        // Beside `*`, that is a variable or a template, which may come to any name.
        Some(name) if !name.is_empty() => Destination::Any,
        _ => Destination::Own,
    };
    let unless = written.unless.map(|it| {
        let other = source.sibling(&it.api_version, &it.kind, &it.name);
        (other, it.rules_out)
    });
    Ok(Unseen {
        caveat,
        reach,
        destination,
        unless,
    })
}

fn passing_object(object: Value) -> Result<PassingObject, FieldError> {
    let Header::Object(kind) = header::read(&object)? else {
        return Err(FieldError::new(
            "kind",
            "its rule has a `passing` item that is no object",
        ));
    };
    let made = Decoder::new(object).manifest(&kind, "any", Default::default(), None, None)?;
    Ok(match made.body {
        Body::Pod(template) => PassingObject::Pod(template),
        Body::Service { footprint, .. } | Body::Evaluated(footprint) => {
            PassingObject::Other(footprint.into())
        }
        _ => {
            let resource = kinds::guess_resource(kind.group(), kind.kind());
            PassingObject::Other(cost::counted(resource, made.labels).into())
        }
    })
}
