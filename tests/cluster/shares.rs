//! Floors and caps, and promise 9.

use futures::future::join_all;
use kquota_testkit::objects::{cluster_quota, deployment, labelled, namespace, object, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Replica, eventually, webhook};
use serde_json::{Value, json};

use crate::load::Load;
use crate::{KQUOTA, LEDGERS, assert_refused, condition, kquota, wait_for_ready};

/// Over the namespaces whose `team` is `name`, shared by their `squad`.
pub(crate) fn shared(name: &str, hard: Value, mut shares: Value) -> Value {
    let mut quota = cluster_quota(name, hard);
    shares["by"] = json!("squad");
    quota["spec"]["shares"] = shares;
    quota
}

pub(crate) fn squad(name: &str, quota: &str, member: &str) -> Value {
    labelled(namespace(name, quota), "squad", member)
}

pub(crate) async fn enforce(client: &Client, quota: &Value) {
    client.create([quota.clone()]).await;
    wait_for_ready(client, quota, "True/Counted").await;
}

/// Creates so many pods at once. The client does not repeat a 429, so any fails the test.
async fn take_floor(client: &Client, namespace: &str, count: usize) {
    let create = async |index| {
        client
            .try_create(&pod(&format!("{namespace}/floor-{index}"), "10m"))
            .await
    };
    for result in join_all((0..count).map(create)).await {
        result.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_9_members_race_beside_a_killed_replica_and_the_last_to_come_gets_its_floor() {
    let plane = ControlPlane::start(InTree::On).await;
    let mut fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let client = &plane.client;
    let clients = std::slice::from_ref(client);
    let members = json!({
        "red": {"floor": {"pods": 10}, "hard": {"pods": 20}},
        "blue": {"floor": {"pods": 10}},
        "late": {"floor": {"pods": 15}},
    });
    let shares = json!({"default": {"hard": {"pods": 8}}, "members": members});
    let busy = [
        "q-busy-red-a",
        "q-busy-red-b",
        "q-busy-green",
        "q-busy-blue",
    ];
    let squads = busy.into_iter().zip(["red", "red", "green", "blue"]);
    client
        .create(squads.map(|(name, member)| squad(name, "q", member)))
        .await;
    client.create([squad("q-late", "q", "late")]).await;
    enforce(client, &shared("q", json!({"pods": 60}), shares)).await;
    let prefixes = ["q-", "q-busy-", "q-busy-red", "q-busy-green"];
    let peaks = join_all(prefixes.map(|prefix| client.watch_peak(prefix))).await;

    let load = Load::start(clients, &busy, 32, Some(36));
    load.progress(80).await;
    drop(fleet.take());
    eventually(true, async || {
        load.answers().count(403) + load.answers().count(429) > 200
    })
    .await;
    // Calls that were on their way to the dead replica have failed by now.
    let answered = |load: &Load| {
        load.answers().count(201) + load.answers().count(403) + load.answers().count(429)
    };
    let so_far = answered(&load);
    eventually(true, async || answered(&load) > so_far + 64).await;
    take_floor(client, "q-late", 15).await;
    let answers = load.stop().await;
    assert_eq!(answers.count(409), 0, "{answers:?}");

    // Once the dead replica's room is free, each cap and all the surplus can be reached.
    let blue_pods = "/api/v1/namespaces/q-busy-blue/pods";
    client
        .send("DELETE", blue_pods, &Value::Null)
        .await
        .unwrap();
    let counts = || Vec::from_iter(peaks.iter().map(|peak| peak.now()));
    for (namespaces, want) in [(&busy[..3], [43, 28, 20, 8]), (&busy[..], [60, 45, 20, 8])] {
        let fill = Load::start(clients, namespaces, 4, None);
        eventually(want.to_vec(), async || counts()).await;
        let refused = fill.answers().count(403);
        eventually(true, async || fill.answers().count(403) > refused + 8).await;
        fill.stop().await;
    }
    let most = Vec::from_iter(peaks.iter().map(|peak| peak.most()));
    println!("peaks {most:?} in {prefixes:?}; {answers:?}");
    assert_eq!(most, [60, 45, 20, 8]);
}

#[tokio::test(flavor = "multi_thread")]
async fn promise_9_a_member_whose_pods_another_webhook_denies_delays_no_floor() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers("deployment,replicaset");
    let _fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let _policy = webhook::deny(&plane, "denied").await;
    let client = &plane.client;
    let members = json!({"sick": {"floor": {"pods": 3}}, "well": {"floor": {"pods": 10}}});
    let quota = shared("q", json!({"pods": 14}), json!({"members": members}));
    client
        .create([squad("sick", "q", "sick"), squad("well", "q", "well")])
        .await;
    enforce(client, &quota).await;

    client.create([deployment("sick/denied", 20, "10m")]).await;
    let overdue = async || {
        let ledgers = client.items(LEDGERS).await;
        let reports = ledgers
            .iter()
            .filter_map(|ledger| ledger["spec"]["overdue"].as_object());
        let amounts = reports
            .flatten()
            .filter_map(|(_, report)| report["amount"]["pods"].as_str());
        amounts
            .map(|pods| pods.parse::<u32>().unwrap())
            .sum::<u32>()
    };
    eventually(true, async || overdue().await >= 3).await;
    take_floor(client, "well", 10).await;
    assert!(
        overdue().await >= 3,
        "the denied pods held their room throughout"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn shares_are_validated_worded_and_reported_with_any_kind_scope_and_mode() {
    let plane = ControlPlane::start(InTree::Off).await;
    let replica = Replica::start(KQUOTA, &plane, &["--resource-quotas"]).await;
    let client = &plane.client;
    refuses_floors_that_cannot_be_kept(&plane);

    let members = json!({"a": {"floor": {"requests.cpu": "4"}}, "b": {"hard": {"services": 0}}});
    let shares = json!({"default": {"hard": {"requests.cpu": "2"}}, "members": members});
    let mut quota = shared("q", json!({"requests.cpu": "10"}), shares);
    quota["spec"]["warnAt"] = json!(70);
    client
        .create([
            squad("a", "q", "a"),
            squad("b", "q", "b"),
            namespace("c", "q"),
        ])
        .await;
    enforce(client, &quota).await;
    let own = kquota_testkit::objects::resource_quota("a/own", json!({"requests.cpu": "3"}));
    client.enforce(&own).await;

    let warnings = client.try_create(&pod("c/p", "1500m")).await.unwrap();
    let near_cap = "quota q is above 70% of the cap of member (none): used: requests.cpu=1500m, limited: requests.cpu=2";
    assert_eq!(warnings, [header(near_cap)]);
    crate::wait_for_used(client, &quota, "requests.cpu=1500m,services=0").await;
    let past_cap = "exceeded quota: q, requested: requests.cpu=1, used: requests.cpu=1500m, limited: requests.cpu=2; that is the cap of member (none)";
    let into_floor = "exceeded quota: q, requested: requests.cpu=5, used: requests.cpu=5500m, limited: requests.cpu=10; requests.cpu=4 is kept for other members' floors";
    assert_refused(client.try_create(&pod("c/more", "1")).await, past_cap);
    assert_refused(client.try_create(&pod("b/large", "5")).await, into_floor);
    assert_refused(
        client.try_create(&pod("a/large", "4")).await,
        "exceeded quota: own",
    );
    let service = |path| object("v1", "Service", path, json!({"ports": [{"port": 80}]}));
    assert_refused(
        client.try_create(&service("b/web")).await,
        "exceeded quota: q, requested: services=1",
    );
    client.create([service("a/web")]).await;

    let series = r#"kquota_member_available{kind="ClusterQuota",quota_namespace="",quota="q",member="b",resource="requests.cpu"}"#;
    eventually(Some(4.5), async || replica.metric(series).await).await;
    let rows = status_rows(&plane, "q");
    for row in [
        "a requests.cpu 4 - 0 8.5",
        "(none) requests.cpu - 2 1.5 0.5",
        "b services - 0 0 0",
    ] {
        assert!(rows.contains(&row.to_owned()), "{row}: {rows:#?}");
    }
    assert_eq!(
        condition(client, &quota, "FloorsKept").await,
        "True/RoomKept"
    );

    let edit = async |spec: Value| {
        client
            .patch(&quota, "", json!({"spec": spec}))
            .await
            .unwrap();
        wait_for_ready(client, &quota, "True/Counted").await;
    };
    edit(json!({"enforcement": "Warn"})).await;
    assert_eq!(
        client.try_create(&pod("b/large", "5")).await.unwrap(),
        [header(into_floor)]
    );
    edit(json!({"enforcement": "Audit"})).await;
    assert_eq!(
        client.try_create(&pod("c/more", "1")).await.unwrap(),
        [""; 0]
    );
    eventually(true, async || {
        let events = crate::events(client, "WouldRefuse").await;
        events.iter().any(|event| event.ends_with(past_cap))
    })
    .await;

    // Too little is left for the floor, and `hard` wins.
    edit(json!({"enforcement": "Deny"})).await;
    assert_eq!(
        condition(client, &quota, "FloorsKept").await,
        "False/TooLittleRoom"
    );
    assert_eq!(
        condition(client, &quota, "Exceeded").await,
        "True/UsedAboveCap"
    );
    let (_, table) = kquota(&plane.kubeconfig, &["status"]);
    let named = "the cap is passed by 1 of the quota's members: (none)";
    assert!(table.contains(named), "{table}");
    assert!(table.contains("3 members"), "{table}");
    let past_hard = "exceeded quota: q, requested: requests.cpu=3, used: requests.cpu=7500m, limited: requests.cpu=10";
    assert_refused(client.try_create(&pod("a/p", "3")).await, past_hard);
    client.create([pod("a/p", "2500m")]).await;

    let shares = json!({"members": {"b": null}});
    edit(json!({"scopes": ["Terminating"], "shares": shares})).await;
    client.create([pod("c/out-of-scope", "9")]).await;
    let mut with_deadline = pod("c/in-scope", "3");
    with_deadline["spec"]["activeDeadlineSeconds"] = json!(60);
    assert_refused(
        client.try_create(&with_deadline).await,
        "exceeded quota: q, requested: requests.cpu=3, used: requests.cpu=0",
    );
}

/// What `kquota status NAME` prints, with one space between columns.
fn status_rows(plane: &ControlPlane, name: &str) -> Vec<String> {
    let (_, table) = kquota(&plane.kubeconfig, &["status", name]);
    let row = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    table.lines().map(row).collect()
}

fn header(warning: &str) -> String {
    format!("299 - \"{warning}\"")
}

/// `check` must agree with the API server on each.
fn refuses_floors_that_cannot_be_kept(plane: &ControlPlane) {
    let floor = |amounts: Value| json!({"floor": amounts});
    let cases = [
        (
            json!({"a": floor(json!({"cpu": "0.1"})), "b": floor(json!({"cpu": "200m"})), "c": {}}),
            None,
        ),
        (
            json!({"a": floor(json!({"cpu": "0.1"})), "b": floor(json!({"cpu": "201m"}))}),
            Some("may not sum to more"),
        ),
        (
            json!({"a": floor(json!({"memory": "1Ti"})), "b": floor(json!({"memory": 1}))}),
            Some("may not sum to more"),
        ),
        (
            json!({"default": floor(json!({"pods": 3})), "limits": floor(json!({"pods": 2}))}),
            Some("may not sum to more"),
        ),
        (
            json!({"a": {"floor": {"memory": "1Gi"}, "hard": {"memory": "1024Mi", "services": 1}}}),
            None,
        ),
        (
            json!({"a": {"floor": {"pods": 2}, "hard": {"pods": "1"}}}),
            Some("may not be above its member's cap"),
        ),
        (
            json!({"a": {"floor": {"cpu": "2m"}, "hard": {"requests.cpu": "1m"}}}),
            Some("may not be above its member's cap"),
        ),
        (
            json!({"a": {"floor": {"count/secrets": 2}, "hard": {"secrets": 1}}}),
            Some("may not be above its member's cap"),
        ),
        (
            json!({"a": {"floor": {"services": 2}, "hard": {"count/services": 1}}}),
            Some("may not be above its member's cap"),
        ),
        (
            json!({"a": {"floor": {"requests.memory": 2}, "hard": {"memory": 1}}}),
            Some("may not be above its member's cap"),
        ),
        (json!({"(none)": {}, "": {}, "A_b.c-1": {}}), None),
        (json!({"team a": {}}), Some("must be a label value")),
        (json!({"team-": {}}), Some("must be a label value")),
        (json!({"a".repeat(64): {}}), Some("must be a label value")),
        (
            json!({"a": floor(json!({"configmaps": 1}))}),
            Some("needs a limit on its resource"),
        ),
    ];
    for (members, want) in cases {
        let hard = json!({"cpu": "300m", "memory": "1Ti", "pods": 4, "count/secrets": 9, "services": 9, "requests.memory": 9});
        let quota = shared("tried", hard, json!({"members": members}));
        let applied = plane.try_kubectl("apply --dry-run=server -f -", &quota.to_string());
        let path = crate::file(plane, "tried.json", &[quota]);
        let (code, checked) = kquota(&plane.kubeconfig, &["check", &path]);
        match want {
            None => assert!(
                applied.is_ok() && code == 0,
                "{members}: {applied:?} {checked}"
            ),
            Some(why) => {
                assert!(
                    applied.as_ref().is_err_and(|text| text.contains(why)),
                    "{members}: {applied:?}"
                );
                assert!(code == 2 && checked.contains(why), "{members}: {checked}");
            }
        }
    }
    let most = (0..1000).map(|index| {
        (
            format!("m{index}"),
            floor(json!({"cpu": 1, "memory": "1Gi", "pods": 1})),
        )
    });
    let hard = json!({"cpu": 1000, "memory": "1000Gi", "pods": 1000});
    let quota = shared("tried", hard, json!({"members": Value::from_iter(most)}));
    plane
        .try_kubectl("create --dry-run=server -f -", &quota.to_string())
        .unwrap();
}
