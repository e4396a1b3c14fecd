//! Running totals against a recount.

use std::collections::BTreeMap;

use futures::future::join_all;
use kquota_api::ClusterQuotaSpec;
use kquota_evaluators::{ChargeContext, Labels, Quantity, ResourceList, cost};
use kquota_testkit::objects::{cluster_quota, labelled, namespace, object, pod};
use kquota_testkit::{Client, amounts, eventually};
use serde_json::{Value, json};

use crate::served;
use crate::shares::shared;
use crate::tenants::read_view;

const TEAMS: [&str; 2] = ["red", "blue"];
/// Both have a floor in the quota `all`, and the namespaces without the label have the default cap.
const SQUADS: [&str; 2] = ["x", "y"];

async fn step(client: &Client, rng: &mut fastrand::Rng) -> Option<u8> {
    let space = format!("n{}", rng.u8(0..4));
    let team = rng.choice(TEAMS).unwrap();
    let tier = rng.choice(["web", "batch"]).unwrap();
    let path = format!("{space}/o{}", rng.u8(0..8));
    let pod = labelled(pod(&path, &format!("{}m", rng.u32(1..900))), "tier", tier);
    let settings = labelled(object("v1", "ConfigMap", &path, Value::Null), "tier", tier);
    let kind = rng.u8(0..14);
    let result = match kind {
        0..4 => client.try_create(&pod).await.map(drop),
        4 => client.delete(rng.choice([&pod, &settings]).unwrap()).await,
        5 => client.patch(&pod, "/resize", json!({"spec": pod["spec"]})).await,
        6 => {
            client
                .patch(&pod, rng.choice(["", "/status"]).unwrap(), json!({"metadata": {"labels": {"tier": tier}}}))
                .await
        }
        7 => {
            client
                .patch(&pod, "/status", json!({"status": {"phase": rng.choice(["Running", "Running", "Failed"])}}))
                .await
        }
        8 => client.try_create(&settings).await.map(drop),
        9 => client.patch(&namespace(&space, team), "", json!({"metadata": {"labels": {"team": team}}})).await,
        10 => {
            client
                .patch(
                    &cluster_quota(team, Value::Null),
                    "",
                    json!({"spec": {"hard": {"cpu": rng.u8(4..30), "configmaps": rng.choice([None, Some(30)])}}}),
                )
                .await
        }
        12 => {
            let squad = rng.choice([Some(SQUADS[0]), Some(SQUADS[1]), None]).unwrap();
            client.patch(&namespace(&space, team), "", json!({"metadata": {"labels": {"squad": squad}}})).await
        }
        13 => {
            let members = json!({rng.choice(SQUADS).unwrap(): {"floor": {"cpu": rng.u8(0..8)}}});
            client.patch(&cluster_quota("all", Value::Null), "", json!({"spec": {"shares": {"members": members}}})).await
        }
        _ => {
            client
                .patch(
                    &cluster_quota(team, Value::Null),
                    "",
                    json!({"spec": {"objectSelector": rng.bool().then(|| json!({"matchLabels": {"tier": tier}}))}}),
                )
                .await
        }
    };
    result.ok().map(|()| kind)
}

/// What each of a quota's namespaces uses, by its name and its squad.
type Recount = BTreeMap<(String, String), ResourceList>;

async fn recount(client: &Client, stored: &Value) -> Recount {
    let spec: ClusterQuotaSpec = serde_json::from_value(stored["spec"].clone()).unwrap();
    let context = ChargeContext::default();
    let quota = spec.to_quota("q", context.version).unwrap();
    let labels = |object: &Value| {
        serde_json::from_value::<Labels>(object["metadata"]["labels"].clone()).unwrap()
    };
    let mut recount = Recount::new();
    for space in client
        .items("/api/v1/namespaces")
        .await
        .iter()
        .filter(|space| quota.covers_namespace("", &labels(space)))
    {
        let name = space["metadata"]["name"].as_str().unwrap();
        let squad = space["metadata"]["labels"]["squad"]
            .as_str()
            .unwrap_or("(none)");
        let used = recount
            .entry((name.into(), squad.into()))
            .or_insert(quota.hard().times(0));
        for pod in client
            .items(&format!("/api/v1/namespaces/{name}/pods"))
            .await
        {
            let pod = cost::pod(&serde_json::from_value(pod).unwrap(), context.version).unwrap();
            used.add(&quota.charge_of(&pod, &context));
        }
        for map in client
            .items(&format!("/api/v1/namespaces/{name}/configmaps"))
            .await
        {
            let map = cost::counted(
                kquota_evaluators::GroupResource::from_static("configmaps"),
                labels(&map),
            );
            used.add(&quota.charge_of(&map, &context));
        }
    }
    recount
}

/// Of one squad, or of all.
fn sum(stored: &Value, recount: &Recount, squad: Option<&str>) -> ResourceList {
    let mut total = amounts(&stored["spec"]["hard"]).times(0);
    for ((_, own), used) in recount {
        if squad.is_none_or(|squad| squad == own) {
            total.add(used);
        }
    }
    total
}

/// By the design's formulas.
fn available(stored: &Value, recount: &Recount, squad: &str) -> ResourceList {
    let shares = &stored["spec"]["shares"];
    let terms = shares["members"].get(squad).unwrap_or(&shares["default"]);
    let total = sum(stored, recount, None);
    amounts(&stored["spec"]["hard"]).map(|name, hard| {
        let used = |squad| sum(stored, recount, Some(squad)).amount(name);
        let floor = |squad| amounts(&shares["members"][squad]["floor"]).amount(name);
        let others = SQUADS
            .into_iter()
            .chain(["(none)"])
            .filter(|other| *other != squad);
        let committed = others.fold(Quantity::ZERO, |sum, other| {
            sum + used(other).max(floor(other))
        });
        let most = floor(squad).max(hard - committed);
        let most = most.min(amounts(&terms["hard"]).get(name).unwrap_or(hard));
        let left = (most - used(squad)).min(hard - total.amount(name));
        left.max(Quantity::ZERO)
    })
}

async fn assert_figures_equal_a_recount(client: &Client, quota: &Value) {
    let stored = &client.read(quota).await;
    let name = stored["metadata"]["name"].as_str().unwrap();
    let recount = &recount(client, stored).await;
    let total = sum(stored, recount, None);
    eventually(total.clone(), async || client.used(quota).await).await;

    for ((namespace, squad), here) in recount {
        let available = available(stored, recount, squad);
        let in_view = async || {
            let status = &read_view(client, &format!("{namespace}/{name}")).await["status"];
            ["used", "usedHere", "available"].map(|field| amounts(&status[field]))
        };
        eventually([total.clone(), here.clone(), available.clone()], in_view).await;
        if stored["spec"]["shares"].is_null() {
            continue;
        }
        let in_status = async || {
            let members = &client.read(quota).await["status"]["members"];
            let member = members
                .as_array()?
                .iter()
                .find(|member| member["name"] == *squad)?;
            Some([amounts(&member["used"]), amounts(&member["available"])])
        };
        eventually(
            Some([sum(stored, recount, Some(squad)), available]),
            in_status,
        )
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn after_a_storm_every_status_member_and_view_equals_a_recount() {
    let (plane, _replica, client) = served().await;
    plane.allow_counting("configmaps").await;
    client
        .create((0..4).map(|index| namespace(&format!("n{index}"), TEAMS[index % 2])))
        .await;
    let shares =
        json!({"default": {"hard": {"cpu": "6"}}, "members": {"x": {"hard": {"cpu": 9}}, "y": {}}});
    let mut everything = shared("all", json!({"cpu": "16", "count/pods": "999"}), shares);
    everything["spec"]["namespaceSelector"] = json!({});
    let quotas = [
        cluster_quota("red", json!({"cpu": "9", "pods": "99"})),
        cluster_quota("blue", json!({"cpu": "9", "pods": "99"})),
        everything,
    ];
    for quota in &quotas {
        client.enforce(quota).await;
    }
    let mut done = std::collections::BTreeSet::new();
    for round in 0..3 {
        let actor = async |seed: u64| {
            let mut rng = fastrand::Rng::with_seed(round * 100 + seed);
            let mut done = Vec::new();
            for _ in 0..30 {
                done.extend(step(&client, &mut rng).await);
            }
            done
        };
        done.extend(join_all((0..8).map(actor)).await.concat());
        for quota in &quotas {
            assert_figures_equal_a_recount(&client, quota).await;
        }
    }
    assert_eq!(done.len(), 14, "every kind of step took effect");
}
