use kquota_client::{Error, Update};
use kquota_controller::Replay;
use kquota_evaluators::{GroupResource, ResourceList, Version};
use serde_json::{Value, json};

use super::*;
use crate::admission::answer::Notes;
use crate::admission::review::Review;

const EXCEEDED: &str = "exceeded quota: q0, requested: cpu=3, used: cpu=2, limited: cpu=4";

fn pod(namespace: &str, cpu: Option<&str>) -> Value {
    let requests = cpu.map(|cpu| json!({"cpu": cpu}));
    let container = json!({"name": "app", "resources": {"requests": requests}});
    let metadata = json!({"namespace": namespace, "name": "p", "uid": "p", "resourceVersion": "1"});
    json!({"metadata": metadata, "spec": {"containers": [container]}})
}

/// Quotas on every namespace, each with some further fields in its spec. The default is 4 cores.
fn list_quotas(replay: &mut Replay, specs: &[Value]) {
    let mut quotas = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let name = format!("q{index}");
        let mut quota =
            json!({"metadata": {"name": name, "uid": name, "resourceVersion": "1"}, "spec": spec});
        quota["status"] = json!({"watchedKinds": ["pods"]});
        quota["spec"]["namespaceSelector"] = json!({});
        if spec["hard"].is_null() {
            quota["spec"]["hard"] = json!({"cpu": "4"});
        }
        quotas.push(quota);
    }
    replay.list(&GroupResource::CLUSTER_QUOTAS, &quotas, Version(1));
}

/// Namespace `a` uses 2 cores.
fn cache_with(specs: &[Value]) -> Replay {
    let mut replay = Replay::default();
    let namespace = json!({"metadata": {"name": "a", "resourceVersion": "1"}});
    replay.list(&GroupResource::NAMESPACES, &[namespace], Version(1));
    replay.list(&GroupResource::PODS, &[pod("a", Some("2"))], Version(1));
    list_quotas(&mut replay, specs);
    replay
}

fn create(namespace: &str, cpu: Option<&str>) -> Write {
    create_of(&GroupResource::PODS, pod(namespace, cpu))
}

fn create_of(resource: &GroupResource, object: Value) -> Write {
    let request = json!({
        "uid": "r",
        "resource": {"group": resource.group(), "resource": resource.resource()},
        "namespace": object["metadata"]["namespace"],
        "operation": "CREATE",
        "object": object,
    });
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
            .to_string();
    Review::parse(body.as_bytes())
        .unwrap()
        .write(Default::default(), &Default::default(), Default::default())
        .unwrap()
        .unwrap()
}

fn describe(answer: &Answer) -> String {
    match answer {
        Answer::Allowed(Notes { warnings, audit }) => format!("allowed {warnings:?} {audit:?}"),
        Answer::Refused(message) => message.replace(r#"pods "p" is forbidden"#, "refused"),
        Answer::Delayed(delayed) => format!("delayed, Retry-After: {}", delayed.has_retry_after),
        other => panic!("{other:?}"),
    }
}

fn step(replay: &Replay, write: &Write) -> String {
    match evaluate(&replay.read(), write) {
        Step::Behind(behind) => format!("behind: {}", behind.reason),
        Step::ReadScaled(..) => "read".into(),
        Step::FetchNamespace => "fetch".into(),
        Step::Decided(decision) => describe(&decision.answer),
        Step::Reserve(pending) => format!(
            "reserve {} in {}",
            pending.charges[0].amount,
            pending.charges.len()
        ),
    }
}

fn pending(replay: &Replay, write: &Write) -> Pending {
    match evaluate(&replay.read(), write) {
        Step::Reserve(pending) => pending,
        other => panic!("{other:?}"),
    }
}

#[test]
fn only_a_real_write_under_a_deny_quota_goes_to_the_ledger() {
    let dry = |write| Write {
        dry_run: true,
        ..write
    };
    let cases = [
        ("Deny", create("a", Some("2")), "reserve cpu=2 in 1".into()),
        ("Deny", create("a", Some("3")), "reserve cpu=3 in 1".into()),
        ("Deny", dry(create("a", Some("2"))), "allowed [] []".into()),
        (
            "Deny",
            dry(create("a", Some("3"))),
            format!("refused: {EXCEEDED}"),
        ),
        (
            "Deny",
            create("a", None),
            "refused: failed quota: q0: must specify cpu for: app".into(),
        ),
        (
            "Deny",
            create("kube-system", Some("9")),
            "allowed [] []".into(),
        ),
        ("Deny", create("unseen", Some("1")), "fetch".into()),
        (
            "Warn",
            create("a", Some("3")),
            format!("allowed [{EXCEEDED:?}] []"),
        ),
        (
            "Audit",
            create("a", Some("3")),
            format!("allowed [] [{EXCEEDED:?}]"),
        ),
    ];
    for (row, (enforcement, write, want)) in cases.into_iter().enumerate() {
        assert_eq!(
            step(&cache_with(&[json!({"enforcement": enforcement})]), &write),
            want,
            "row {row}"
        );
    }
}

fn forbidden() -> Error {
    let status = kube::core::Status::failure("no", "Forbidden");
    Error::Status(status.with_code(403).boxed())
}

#[test]
fn promise_5_a_kind_that_is_not_synced_is_not_taken_for_empty() {
    let forbidden = forbidden();
    let cases = [
        (
            json!({}),
            &Error::Timeout,
            "behind: pods are not counted yet: the API server did not answer in time",
        ),
        (
            json!({}),
            &forbidden,
            "refused: status unknown for quota: q0, resources: cpu: no",
        ),
        (
            json!({"failurePolicy": "Ignore"}),
            &forbidden,
            "allowed [] []",
        ),
        (
            json!({"enforcement": "Warn"}),
            &Error::Timeout,
            "allowed [] []",
        ),
    ];
    for (spec, error, want) in cases {
        let mut replay = cache_with(std::slice::from_ref(&spec));
        replay.apply(&GroupResource::PODS, Update::Failed(error));
        assert_eq!(step(&replay, &create("a", Some("1"))), want, "{spec}");
    }
}

#[test]
fn a_limit_whose_right_was_never_given_refuses_nothing_and_the_others_still_bind() {
    let hard = json!({"cpu": "4", "services": "0"});
    let mut replay = cache_with(&[json!({"hard": hard})]);
    replay.apply(
        &GroupResource::from_static("services"),
        Update::Failed(&forbidden()),
    );
    let service = json!({"metadata": {"namespace": "a", "name": "s"}, "spec": {}});
    let service = create_of(&GroupResource::from_static("services"), service);
    assert_eq!(step(&replay, &service), "allowed [] []");
    assert_eq!(step(&replay, &create("a", Some("3"))), "reserve cpu=3 in 1");
}

#[test]
fn promise_5_a_limit_that_comes_to_depend_on_a_forbidden_kind_is_not_lifted() {
    let mut replay = cache_with(&[json!({"hard": {"requests.example.com/gpu": "0"}})]);
    replay.learn_version("1.36".parse().unwrap());
    replay.apply(
        &GroupResource::RESOURCE_CLAIMS,
        Update::Failed(&forbidden()),
    );
    let mut pod = pod("a", Some("1"));
    pod["spec"]["containers"][0]["resources"]["requests"] = json!({"example.com/gpu": "1"});
    let answer = step(&replay, &create_of(&GroupResource::PODS, pod));
    assert!(answer.starts_with("refused: status unknown"), "{answer}");
}

#[test]
fn a_quota_that_names_what_was_dropped_of_a_large_object_waits_for_the_next_list() {
    let mut large = pod("a", Some("2"));
    let labels = (0..200).map(|index| (format!("label-{index}"), "yes"));
    large["metadata"]["labels"] = labels.collect();
    let mut replay = cache_with(&[json!({})]);
    large["metadata"]["resourceVersion"] = json!("2");
    replay.list(&GroupResource::PODS, &[large.clone()], Version(2));
    let mut next = large.clone();
    next["spec"] = pod("a", Some("3"))["spec"].take();
    let next = Write {
        dry_run: true,
        ..create_of(&GroupResource::PODS, next)
    };
    assert_eq!(step(&replay, &next), format!("refused: {EXCEEDED}"));

    let by_label = json!({"objectSelector": {"matchLabels": {"label-99": "yes"}}});
    list_quotas(&mut replay, &[json!({"hard": {"pods": "9"}}), by_label]);
    let waiting = step(&replay, &next);
    assert!(waiting.ends_with("are being read again"), "{waiting}");
    replay.list(&GroupResource::PODS, &[large], Version(2));
    let refused = format!("refused: {}", EXCEEDED.replace("q0", "q1"));
    assert_eq!(step(&replay, &next), refused);
}

#[test]
fn promise_5_a_claim_waits_for_its_class_and_a_pod_without_devices_does_not() {
    let claims = GroupResource::RESOURCE_CLAIMS;
    let mut replay = cache_with(&[json!({"hard": {"cpu": "4", "requests.example.com/gpu": "2"}})]);
    replay.learn_version("1.36".parse().unwrap());
    replay.list(&claims, &[], Version(1));
    let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": 2}}]);
    let metadata = json!({"namespace": "a", "name": "c"});
    let claim = json!({"metadata": metadata, "spec": {"devices": {"requests": requests}}});
    let claim = create_of(&claims, claim);

    let waiting = step(&replay, &claim);
    assert!(
        waiting.starts_with("behind: deviceclasses.resource.k8s.io are not counted yet"),
        "{waiting}"
    );
    assert_eq!(step(&replay, &create("a", Some("1"))), "reserve cpu=1 in 1");

    let metadata = json!({"name": "gpu", "resourceVersion": "1"});
    let class = json!({"metadata": metadata, "spec": {"extendedResourceName": "example.com/gpu"}});
    replay.list(&GroupResource::DEVICE_CLASSES, &[class], Version(1));
    assert_eq!(
        step(&replay, &claim),
        "reserve requests.example.com/gpu=2 in 1"
    );
}

#[test]
fn the_ledger_has_the_last_word_unless_it_stays_out_of_reach_of_a_call_that_fails_open() {
    let replay = cache_with(&[json!({})]);
    let write = create("a", Some("3"));
    let cpu = |cores: &str| serde_json::from_value::<ResourceList>(json!({"cpu": cores})).unwrap();
    let quota = replay.read().quota(&"q0".into()).unwrap().quota().clone();
    let exceeded = kquota_evaluators::MemberHeadroom::of(&quota, &cpu("2"))
        .refusal(&cpu("3"))
        .unwrap();
    let delayed = |delay| Outcome::Delayed("q0".into(), delay);
    let refused = format!("refused: {EXCEEDED}");
    let cases = [
        (
            Outcome::Admitted,
            FailurePolicy::Fail,
            Some("allowed [] []"),
        ),
        (Outcome::Outdated, FailurePolicy::Fail, None),
        (
            Outcome::Refused("q0".into(), exceeded),
            FailurePolicy::Ignore,
            Some(refused.as_str()),
        ),
        (
            delayed(RetryReason::InFlight),
            FailurePolicy::Ignore,
            Some("delayed, Retry-After: true"),
        ),
        (
            delayed(RetryReason::StillBehind),
            FailurePolicy::Fail,
            Some("delayed, Retry-After: true"),
        ),
        (
            delayed(RetryReason::StillBehind),
            FailurePolicy::Ignore,
            Some("allowed [] []"),
        ),
    ];
    for (row, (outcome, on_failure, want)) in cases.into_iter().enumerate() {
        let decision =
            pending(&replay, &write).conclude(&replay.read(), &write, outcome, on_failure);
        assert_eq!(
            decision
                .map(|decision| describe(&decision.answer))
                .as_deref(),
            want,
            "row {row}"
        );
    }
}

#[test]
fn a_write_is_evaluated_again_if_another_quota_came_to_bind_it_while_it_waited() {
    let cases = [
        vec![json!({})],
        vec![json!({}), json!({"enforcement": "Warn"})],
        vec![
            json!({}),
            json!({"objectSelector": {"matchLabels": {"tier": "batch"}}}),
        ],
    ];
    for before in cases {
        let mut replay = cache_with(&before);
        let write = create("a", Some("1"));
        let pending = pending(&replay, &write);
        list_quotas(&mut replay, &[json!({}), json!({})]);
        let decision = pending.conclude(
            &replay.read(),
            &write,
            Outcome::Admitted,
            FailurePolicy::Fail,
        );
        assert!(decision.is_none(), "from {before:?}: {decision:?}");
        assert_eq!(step(&replay, &write), "reserve cpu=1 in 2");
    }
}

#[test]
fn a_change_to_a_quota_that_does_not_charge_a_write_does_not_send_it_back() {
    let write = create("a", Some("1"));
    let mut replay = cache_with(&[json!({})]);
    let pending = pending(&replay, &write);
    list_quotas(
        &mut replay,
        &[json!({}), json!({"scopes": ["Terminating"]})],
    );
    assert_eq!(replay.read().quotas_of("a").len(), 2);

    let admitted = Outcome::Admitted;
    let decision = pending.conclude(&replay.read(), &write, admitted, FailurePolicy::Fail);
    assert_eq!(describe(&decision.unwrap().answer), "allowed [] []");
}
