use kquota_evaluators::Labels;
use serde_json::{Value, json};

use super::*;

const KINDS: [GroupResource; 2] = [GroupResource::PODS, GroupResource::from_static("services")];

fn exempt() -> Exempt {
    Exempt(vec!["kquota-system".into(), "kube-system".into()])
}

fn quota(selector: Value, resource: &str, enforcement: &str) -> Quota {
    let spec =
        json!({"namespaceSelector": selector, "hard": {resource: "1"}, "enforcement": enforcement});
    serde_json::from_value::<kquota_api::ClusterQuotaSpec>(spec)
        .unwrap()
        .to_quota("q", Default::default())
        .unwrap()
}

fn routing_of(quotas: &[Quota]) -> (Routing, bool) {
    Routing::of(
        &quotas
            .iter()
            .flat_map(|quota| RequiredRule::of(quota, &exempt()))
            .collect(),
        &exempt(),
    )
}

/// How many of the entries are called, by the selectors as they would be stored.
fn calls(pairs: &[WebhookPair], resource: &GroupResource, labels: &Labels) -> usize {
    let is_called = |pair: &&WebhookPair| {
        let stored = quota(
            json!({"matchExpressions": Vec::from_iter(pair.namespaces.requirements())}),
            "pods",
            "Deny",
        );
        pair.interests.contains_key(resource) && stored.covers_namespace("", labels)
    };
    pairs.iter().filter(is_called).count()
}

fn random_quota(rng: &mut fastrand::Rng) -> Quota {
    let mut requirements = Vec::new();
    for _ in 0..rng.usize(0..4) {
        let key = rng
            .choice(["team", "env", "tier", NAMESPACE_NAME_LABEL])
            .unwrap();
        let count = rng.usize(1..3);
        let values = rng.choose_multiple(["a", "b", "kube-system"], count);
        requirements.push(
            match rng
                .choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
                .unwrap()
            {
                operator @ ("In" | "NotIn") => {
                    json!({"key": key, "operator": operator, "values": values})
                }
                operator => json!({"key": key, "operator": operator}),
            },
        );
    }
    let resource = rng.choice(["pods", "services"]).unwrap();
    quota(
        json!({"matchExpressions": requirements}),
        resource,
        rng.choice(["Deny", "Audit"]).unwrap(),
    )
}

fn random_namespace(rng: &mut fastrand::Rng) -> Labels {
    let mut labels = vec![(
        NAMESPACE_NAME_LABEL,
        rng.choice(["a", "b", "c", "kube-system"]).unwrap(),
    )];
    for key in ["team", "env", "tier"] {
        labels.extend(
            rng.choice([None, Some("a"), Some("b"), Some("c")])
                .unwrap()
                .map(|value| (key, value)),
        );
    }
    labels.into_iter().collect()
}

#[test]
fn each_covered_request_is_sent_once_and_only_a_deny_quota_on_its_kind_fails_it_closed() {
    let mut exact = 0;
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let quotas: Vec<_> = (0..rng.usize(1..8))
            .map(|_| random_quota(&mut rng))
            .collect();
        let (routing, widened) = routing_of(&quotas);
        exact += usize::from(!widened);
        assert!(!routing.overlaps(), "seed {seed}");
        assert!(
            quotas
                .iter()
                .flat_map(|quota| RequiredRule::of(quota, &exempt()))
                .all(|need| routing.meets(&need)),
            "seed {seed}"
        );

        for resource in KINDS.iter().cycle().take(40) {
            let labels = random_namespace(&mut rng);
            let is_exempt = labels.get(NAMESPACE_NAME_LABEL) == Some("kube-system");
            let covering = || {
                quotas
                    .iter()
                    .filter(|quota| !is_exempt && quota.covers_namespace("", &labels))
            };
            let limiting = || covering().filter(|quota| quota.resources().contains(resource));
            let denied = limiting().any(Quota::fails_closed);
            let closed = calls(&routing.closed, resource, &labels);
            let all = closed + calls(&routing.open, resource, &labels);

            let case = format!("seed {seed}, {resource} in {labels:?}");
            assert!(all <= usize::from(!is_exempt), "{case}");
            assert!(all == 1 || limiting().count() == 0, "{case}");
            assert!(closed == 1 || !denied, "{case}");
            if !widened {
                assert_eq!(closed == 1, denied, "{case}");
                assert!(all == 0 || covering().count() > 0, "{case}");
            }
        }
    }
    assert!(exact > 280, "only {exact} routings were exact");
}

#[test]
fn selectors_on_one_label_merge_and_each_further_label_takes_an_entry() {
    let on = |key: &str, value: usize| {
        quota(
            json!({"matchLabels": {key: value.to_string()}}),
            "pods",
            "Deny",
        )
    };
    let mut quotas: Vec<_> = (0..1_000).map(|team| on("team", team)).collect();
    assert_eq!(routing_of(&quotas).0.closed.len(), 1);
    for label in 1..MOST_PAIRS {
        quotas.push(on(&format!("label-{label}"), 0));
    }
    let (routing, widened) = routing_of(&quotas);
    assert_eq!((routing.closed.len(), widened), (MOST_PAIRS, false));

    quotas.push(on("one-too-many", 0));
    let (routing, widened) = routing_of(&quotas);
    assert_eq!((routing.closed.len(), widened), (1, true));
    assert_eq!(
        calls(&routing.closed, &GroupResource::PODS, &Labels::default()),
        1
    );
}

#[test]
fn too_many_pairs_of_labels_widen_to_one_label_and_not_to_every_namespace() {
    let pair = |index: usize| json!({"matchLabels": {"project": index.to_string(), "team": index.to_string()}});
    let quotas: Vec<_> = (0..500)
        .map(|index| quota(pair(index), "pods", "Deny"))
        .collect();
    let (routing, widened) = routing_of(&quotas);
    assert_eq!((routing.closed.len(), widened), (1, true));
    assert_eq!(
        calls(&routing.closed, &GroupResource::PODS, &Labels::default()),
        0
    );
}

#[test]
fn only_the_selector_that_is_too_long_to_store_is_widened() {
    let values = Vec::from_iter((0..20_000).map(|index| format!("{index:060}")));
    let long = json!({"matchExpressions": [{"key": "unit", "operator": "In", "values": values}]});
    let short = json!({"matchLabels": {"team": "a"}});
    let quotas = [long, short].map(|selector| quota(selector, "pods", "Deny"));
    let (routing, widened) = routing_of(&quotas);
    assert!(widened && routing.can_be_stored());
    for (label, want) in [
        (("unit", values[0].as_str()), 1),
        (("unit", "any"), 1),
        (("team", "a"), 1),
        (("team", "b"), 0),
    ] {
        let labels = [label].into_iter().collect();
        let called = calls(&routing.closed, &GroupResource::PODS, &labels);
        assert_eq!(called, want, "{label:?}");
    }
}
