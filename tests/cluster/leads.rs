//! What a quota's lead may do under the shipped policies and the recipe's role.

use std::path::PathBuf;
use std::process::Command;

use kquota_testkit::objects::{cluster_quota, namespace, object, object_path, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, Refused, eventually};
use serde_json::{Value, json};

use crate::grants::{grant, wait_for_phase};
use crate::{KQUOTA, file, findings, kquota_json, wait_for_used};

const GRANTS: &str = "/apis/kquota.dev/v1alpha1/quotagrants";

/// The kubeconfig of an account that has the recipe's role, and no other.
pub(crate) async fn lead_of_retail(plane: &ControlPlane) -> PathBuf {
    plane.kubectl("apply -f manifests/recipes/lead.yaml");
    account(plane, "lead", "kquota-lead-retail").await
}

async fn account(plane: &ControlPlane, name: &str, role: &str) -> PathBuf {
    plane.account(name, &[role]).await;
    let ask = format!("auth can-i patch cquota/retail --as=system:serviceaccount:default:{name}");
    eventually(true, async || plane.try_kubectl(&ask, "").is_ok()).await;
    plane.kubeconfig_of("default", name).await
}

/// An account with these verbs on `retail`, and all on grants.
async fn with_verbs(plane: &ControlPlane, name: &str, verbs: &[&str]) -> Client {
    let mut role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        name,
        Value::Null,
    );
    role["rules"] = json!([
        {"apiGroups": ["kquota.dev"], "resources": ["clusterquotas"], "resourceNames": ["retail"], "verbs": verbs},
        {"apiGroups": ["kquota.dev"], "resources": ["quotagrants"], "verbs": ["*"]},
    ]);
    plane.client.create([role]).await;
    Client::new(&account(plane, name, name).await).await
}

async fn try_on(client: &Client, verb: &str, object: &Value, body: &Value) -> Result<(), Refused> {
    let path = match verb {
        "POST" => GRANTS.to_owned(),
        _ => object_path(object),
    };
    client
        .send(verb, &format!("{path}?dryRun=All"), body)
        .await
        .map(drop)
}

#[track_caller]
fn assert_forbidden(result: Result<(), Refused>, cause: &str, case: &str) {
    let refused = result.err().unwrap_or_else(|| panic!("{case} is allowed"));
    assert!(
        refused.code == 403 && refused.message.contains(cause),
        "{case}: {refused:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lead_divides_its_own_quota_and_can_do_nothing_else() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let client = &plane.client;
    let mut retail = cluster_quota("retail", json!({"pods": "10"}));
    retail["spec"]["shares"] =
        json!({"members": {"cart": {"floor": {"pods": "2"}, "hard": {"pods": "4"}}}});
    retail["spec"]["warnAt"] = json!(90);
    retail["metadata"]["annotations"] = json!({"owner": "platform"});
    retail["metadata"]["labels"] = json!({"owner": "platform"});
    client
        .create([
            namespace("cart", "retail"),
            cluster_quota("research", json!({"pods": "10"})),
        ])
        .await;
    client.enforce(&retail).await;
    client
        .create(["a", "b", "c"].map(|name| pod(&format!("cart/{name}"), "1")))
        .await;
    wait_for_used(client, &retail, "pods=3").await;

    let kubeconfig = lead_of_retail(&plane).await;
    let lead = Client::new(&kubeconfig).await;
    tries_each_field(&plane, &lead, &retail).await;
    reads_and_checks(&plane, &kubeconfig, &retail).await;
    tries_each_grant(&plane, &lead).await;
}

async fn tries_each_field(plane: &ControlPlane, lead: &Client, retail: &Value) {
    let patch = async |client: &Client, patch: &Value| try_on(client, "PATCH", retail, patch).await;
    let more = json!({"spec": {"hard": {"pods": "9999"}}});
    // A policy takes a moment to come into force.
    eventually(true, async || patch(lead, &more).await.is_err()).await;

    let scope = json!({"matchExpressions": [{"scopeName": "BestEffort", "operator": "Exists"}]});
    let fields = json!({
        "namespaceSelector": {"matchLabels": null},
        "objectSelector": {"matchLabels": {"a": "b"}},
        "hard": {"pods": "9999"},
        "surge": {"pods": "9999"},
        "scopes": ["Terminating"],
        "scopeSelector": scope,
        "enforcement": "Audit",
        "failurePolicy": "Ignore",
        "warnAt": null,
        "nodePool": {"nodeLabels": {"a": "b"}},
        "shares": {"by": "team"},
    });
    let fields = fields.as_object().unwrap();
    let crd = plane.kubectl("get crd clusterquotas.kquota.dev -o json");
    let crd: Value = serde_json::from_str(&crd).unwrap();
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    for field in schema["properties"].as_object().unwrap().keys() {
        let change = json!({"spec": {field: fields[field]}});
        assert_forbidden(patch(lead, &change).await, "a lead may change only", field);
    }
    let undivided = json!({"spec": {"shares": null}});
    assert_forbidden(
        patch(lead, &undivided).await,
        "a lead may change only",
        "no shares",
    );

    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"});
    let metadata = [
        json!({"ownerReferences": [owner]}),
        json!({"finalizers": ["example.com/hold"]}),
        json!({"labels": {"owner": "me"}}),
        json!({"labels": null}),
        json!({"annotations": {"note": "mine"}}),
        json!({"annotations": {"owner": null}}),
        json!({"generateName": "x"}),
    ];
    for metadata in metadata {
        let result = patch(lead, &json!({"metadata": metadata})).await;
        assert_forbidden(result, "the quota's metadata", &metadata.to_string());
    }
    let stored = plane.client.read(retail).await;
    let research = cluster_quota("research", Value::Null);
    let status = lead
        .patch(retail, "/status", json!({"status": {"grants": []}}))
        .await;
    assert_forbidden(status, "cannot patch", "status");
    assert_forbidden(
        try_on(lead, "PUT", retail, &stored).await,
        "cannot update",
        "PUT",
    );
    assert_forbidden(
        try_on(lead, "DELETE", retail, &json!({})).await,
        "cannot delete",
        "DELETE",
    );
    assert_forbidden(
        try_on(lead, "PATCH", &research, &json!({})).await,
        "cannot patch",
        "research",
    );

    let shares = json!({
        "default": {"hard": {"pods": "1"}},
        "members": {"cart": null, "search": {"floor": {"pods": "9"}}},
    });
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"});
    let divide = json!({"metadata": {"annotations": applied}, "spec": {"shares": shares}});
    patch(lead, &divide).await.unwrap();

    let patcher = with_verbs(plane, "patcher", &["patch"]).await;
    let owner = with_verbs(plane, "owner", &["patch", "lead", "update"]).await;
    for client in [patcher, owner] {
        patch(&client, &more).await.unwrap();
        let raise = grant("raise", json!({"quota": "retail", "hard": {"pods": "1"}}));
        try_on(&client, "POST", &raise, &raise).await.unwrap();
    }
}

async fn tries_each_grant(plane: &ControlPlane, lead: &Client) {
    let pods = json!({"pods": "1"});
    let to_cart = json!({"name": "cart", "floor": pods, "hard": pods});
    let adds_to_hard = Some("adds to spec.hard");
    let not_its_own = Some("only an owner or a lead of ClusterQuota research");
    let kinds = [
        (
            "member",
            json!({"quota": "retail", "member": to_cart}),
            None,
        ),
        (
            "hard",
            json!({"quota": "retail", "hard": pods}),
            adds_to_hard,
        ),
        (
            "both",
            json!({"quota": "retail", "hard": pods, "member": to_cart}),
            adds_to_hard,
        ),
        (
            "others-member",
            json!({"quota": "research", "member": to_cart}),
            not_its_own,
        ),
        (
            "others-hard",
            json!({"quota": "research", "hard": pods}),
            not_its_own,
        ),
    ];
    for (name, spec, cause) in kinds {
        let grant = grant(name, spec);
        let created = try_on(lead, "POST", &grant, &grant).await;
        plane.client.create([grant.clone()]).await;
        let mut replaced = grant.clone();
        let phase = if name == "others-member" {
            "NoShares"
        } else {
            "Active"
        };
        wait_for_phase(&plane.client, &grant, phase).await;
        replaced["metadata"] = plane.client.read(&grant).await["metadata"].take();
        replaced["spec"]["reason"] = json!("mine");

        let longer = json!({"spec": {"notAfter": "2999-01-01T00:00:00Z"}});
        let all = format!("{GRANTS}?dryRun=All&fieldSelector=metadata.name={name}");
        let results = [
            ("create", created),
            ("update", try_on(lead, "PUT", &grant, &replaced).await),
            ("patch", try_on(lead, "PATCH", &grant, &longer).await),
            (
                "delete",
                try_on(lead, "DELETE", &grant, &json!({"dryRun": ["All"]})).await,
            ),
        ];
        for (verb, result) in results {
            match cause {
                Some(cause) => assert_forbidden(result, cause, &format!("{verb} {name}")),
                None => result.unwrap(),
            }
        }
        let of_all = lead.send("DELETE", &all, &json!({"dryRun": ["All"]})).await;
        assert_forbidden(of_all.map(drop), "cannot deletecollection", name);
        let status = lead
            .patch(&grant, "/status", json!({"status": {"phase": "Active"}}))
            .await;
        assert_forbidden(status, "cannot patch", name);
        assert_eq!(lead.read(&grant).await["spec"], grant["spec"]);
    }
    // A grant cannot be turned from one kind into the other.
    for (name, hard) in [("member", pods), ("both", Value::Null)] {
        let patch = json!({"spec": {"hard": hard}});
        let result = try_on(lead, "PATCH", &grant(name, json!({})), &patch).await;
        assert_forbidden(result, "adds to spec.hard", name);
    }
}

async fn reads_and_checks(plane: &ControlPlane, kubeconfig: &std::path::Path, retail: &Value) {
    let status = Command::new(KQUOTA)
        .arg("status")
        .env("KUBECONFIG", kubeconfig)
        .output();
    let status = status.unwrap();
    let text = String::from_utf8([status.stdout, status.stderr].concat()).unwrap();
    assert!(
        status.status.success() && text.starts_with("ClusterQuota retail"),
        "{text}"
    );
    assert!(
        !text.contains("research") && !text.contains("warning"),
        "{text}"
    );
    let (_, named) = kquota_json(kubeconfig, &["status", "retail"]);
    assert_eq!(named["quotas"][0]["members"][0]["used"]["pods"], "3");

    let check = |object: Value| {
        let path = file(plane, "lead.json", &[object]);
        kquota_json(kubeconfig, &["check", "--live", &path])
    };
    let mut lowered = retail.clone();
    lowered["spec"]["shares"]["members"]["cart"]["hard"]["pods"] = json!("2");
    let (code, report) = check(lowered);
    assert_eq!((code, findings(&report, "Short").len()), (0, 1), "{report}");
    for (floor, want) in [("8", 0), ("9", 1)] {
        let member = json!({"name": "search", "floor": {"pods": floor}});
        let (code, report) = check(grant("g", json!({"quota": "retail", "member": member})));
        assert_eq!(code, want, "{report}");
        assert_eq!(report["uncounted"], json!([]));
    }
}
