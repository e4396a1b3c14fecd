//! The built-in rules for custom resources. The answers follow from their makers' source.

use serde_json::json;

use crate::{check, custom, deployment, needed, quota, template, upgrade};

pub(crate) fn rollout(strategy: &str, cpu: &str) -> String {
    let spec = format!(
        "replicas: 4, strategy: {{{strategy}}}, template: {}",
        template(cpu)
    );
    custom("argoproj.io/v1alpha1", "Rollout", &spec)
}

pub(crate) fn vertical(spec: &str) -> String {
    let target = "targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
    let limited = deployment("1", "replicas: 2, strategy: {type: Recreate},")
        .replace("{cpu: 1}", "{cpu: 1}, limits: {cpu: 1500m}");
    limited
        + &custom(
            "autoscaling.k8s.io/v1",
            "VerticalPodAutoscaler",
            &format!("{target}, {spec}"),
        )
}

pub(crate) fn assert_levels(cases: &[(String, &str, [&str; 4])]) {
    for (release, name, want) in cases {
        let result = check(
            quota(&format!("{name}: 1e15")) + release,
            &["--strict", "--allow-uncounted=StorageClass"],
        );
        assert_eq!(
            (result.code, needed(&result, name)),
            (0, json!(want)),
            "{name} of {release}{}",
            result.stdout
        );
        assert_eq!(result.json()["quotas"][0]["estimated"], true, "{release}");
    }
}

#[test]
fn operators_make_their_pods_and_claims() {
    let postgres = custom(
        "postgresql.cnpg.io/v1",
        "Cluster",
        "instances: 3, resources: {requests: {cpu: 0.5}}, storage: {size: 10Gi, storageClass: fast}, walStorage: {pvcTemplate: {resources: {requests: {storage: 2Gi}}}}, tablespaces: [{name: t, storage: {size: 1Gi}}]",
    );
    let prometheus = |spec: &str| {
        let storage =
            "storage: {volumeClaimTemplate: {spec: {resources: {requests: {storage: 5Gi}}}}}";
        custom(
            "monitoring.coreos.com/v1",
            "Prometheus",
            &format!("replicas: 2, resources: {{requests: {{cpu: 1}}}}, {storage}, {spec}"),
        )
    };
    let alertmanager = custom("monitoring.coreos.com/v1", "Alertmanager", "replicas: 2");
    let ray = |spec: &str| {
        let pod = template("1");
        let workers = format!(
            "{{groupName: small, replicas: 1, minReplicas: 2, maxReplicas: 5, numOfHosts: 2, template: {pod}}}"
        );
        custom(
            "ray.io/v1",
            "RayCluster",
            &format!("headGroupSpec: {{template: {pod}}}, workerGroupSpecs: [{workers}], {spec}"),
        )
    };
    let jobs = format!(
        "replicatedJobs: [{{name: w, replicas: 3, template: {{spec: {{parallelism: 2, completions: 2, template: {}}}}}}}]",
        template("1")
    );
    let job_set = custom("jobset.x-k8s.io/v1alpha2", "JobSet", &jobs);
    let config = custom(
        "apps.openshift.io/v1",
        "DeploymentConfig",
        &format!(
            "replicas: 4, strategy: {{resources: {{requests: {{cpu: 100m}}}}}}, template: {}",
            template("1")
        ),
    );
    assert_levels(&[
        (rollout("canary: {}", "1"), "cpu", ["4", "5", "4", "8"]),
        (
            rollout("canary: {maxSurge: 2}", "1"),
            "cpu",
            ["4", "6", "4", "8"],
        ),
        (
            rollout("canary: {maxSurge: 1, trafficRouting: {nginx: {}}}", "1"),
            "cpu",
            ["4", "8", "4", "8"],
        ),
        (
            rollout("blueGreen: {activeService: a}", "1"),
            "cpu",
            ["4", "8", "4", "8"],
        ),
        (postgres.clone(), "cpu", ["1500m"; 4]),
        (postgres.clone(), "requests.storage", ["39Gi"; 4]),
        (
            postgres,
            "fast.storageclass.storage.k8s.io/requests.storage",
            ["30Gi"; 4],
        ),
        (prometheus(""), "cpu", ["2020m"; 4]),
        (prometheus("shards: 2"), "requests.storage", ["20Gi"; 4]),
        (
            prometheus(
                "thanos: {resources: {limits: {cpu: 1}}}, containers: [{name: config-reloader, resources: {requests: {cpu: 5m}}}]",
            ),
            "cpu",
            ["4010m"; 4],
        ),
        (alertmanager, "memory", ["500Mi"; 4]),
        (ray(""), "cpu", ["5"; 4]),
        (
            ray("enableInTreeAutoscaling: true"),
            "cpu",
            ["5500m", "5500m", "11500m", "11500m"],
        ),
        (job_set.clone(), "cpu", ["6"; 4]),
        (job_set, "count/jobs.batch", ["3"; 4]),
        (config, "cpu", ["4100m", "5100m", "4100m", "8100m"]),
        (
            custom("cert-manager.io/v1", "Certificate", "secretName: tls"),
            "secrets",
            ["1"; 4],
        ),
    ]);
}

#[test]
fn a_custom_resource_is_one_object_and_no_deployment() {
    let result = check(
        quota("count/deployments.apps: 0, count/rollouts.argoproj.io: 1")
            + &rollout("canary: {}", "1"),
        &[],
    );
    let object = &result.json()["objects"][0];
    assert_eq!(
        (result.code, &object["kind"], &object["pods"]["admitted"]),
        (0, &json!("Rollout"), &json!(4))
    );

    let postgres = custom(
        "postgresql.cnpg.io/v1",
        "Cluster",
        "instances: 3, storage: {size: 1Gi}",
    );
    let result = check(quota("requests.storage: 1Gi") + &postgres, &[]);
    let objects = result.json()["objects"].take();
    assert_eq!((result.code, objects.as_array().unwrap().len()), (1, 1));
    assert_eq!(
        objects[0]["refusals"][0]["resource"],
        "persistentvolumeclaims"
    );
}

#[test]
fn a_deployer_pod_runs_only_for_a_new_template() {
    let config = |cpu| {
        let spec = format!(
            "strategy: {{type: Recreate, resources: {{requests: {{cpu: 1}}}}}}, template: {}",
            template(cpu)
        );
        custom("apps.openshift.io/v1", "DeploymentConfig", &spec)
    };
    for (cpu, code) in [("1", 0), ("500m", 1)] {
        assert_eq!(
            upgrade(&config("1"), &(quota("cpu: 1") + &config(cpu)), &[]).code,
            code,
            "{cpu}"
        );
    }
}

#[test]
fn what_a_rule_leaves_out_is_uncounted_where_it_could_matter() {
    let postgres = |spec: &str| {
        custom(
            "postgresql.cnpg.io/v1",
            "Cluster",
            &format!("storage: {{size: 1}}, {spec}"),
        )
    };
    for (hard, release, uncounted) in [
        ("services: 9", postgres(""), 1),
        ("pods: 9", postgres(""), 0),
        ("pods: 9", postgres("tablespaces: {old: style}"), 1),
        ("pods: 9", postgres("instances: 2000000000"), 1),
        (
            "pods: 99",
            rollout(
                "canary: {steps: [{pause: {}}, {experiment: {duration: 1m}}]}",
                "1",
            ),
            1,
        ),
        (
            "pods: 99",
            rollout("blueGreen: {previewReplicaCount: 4}", "1"),
            0,
        ),
        ("pods: 9", vertical(""), 0),
        ("pods: 9", postgres("readers: {replicas: 2}"), 1),
        ("pods: 9", postgres("cache: [{disk: {size: 10Gi}}]"), 1),
        ("pods: 9", postgres("affinity: {helper: {image: a}}"), 1),
        (
            "pods: 9",
            postgres("newOption: {level: 3, sidecars: []}"),
            0,
        ),
        ("pods: 9", postgres("maxSyncReplicas: 1"), 0),
        (
            "pods: 9",
            rollout("canary: {shadow: {replicas: 1}}", "1"),
            1,
        ),
    ] {
        let result = check(quota(hard) + &release, &[]);
        assert_eq!(
            (result.code, result.uncounted().len()),
            (i32::from(uncounted > 0), uncounted),
            "{hard} with {release}"
        );
    }
}

#[test]
fn what_is_paused_or_has_ended_adds_no_pods() {
    let jobs = format!(
        "replicatedJobs: [{{name: w, template: {{spec: {{template: {}}}}}}}]",
        template("1")
    );
    let ended = custom("jobset.x-k8s.io/v1alpha2", "JobSet", &jobs).replace(
        "spec: {repl",
        "status: {terminalState: Completed}, spec: {repl",
    );
    let paused = custom(
        "keda.sh/v1alpha1",
        "ScaledObject",
        "scaleTargetRef: {name: web}, minReplicaCount: 2",
    )
    .replace(
        "{name: main}",
        "{name: main, annotations: {autoscaling.keda.sh/paused: 'true'}}",
    );
    for release in [ended, deployment("1", "replicas: 0,") + &paused] {
        assert_eq!(check(quota("cpu: 0") + &release, &[]).code, 0, "{release}");
    }
}

#[test]
fn a_ray_cluster_has_its_collectors_and_its_store() {
    let ray = |spec: &str| {
        let pod = template("1");
        let groups = format!(
            "headGroupSpec: {{template: {pod}}}, workerGroupSpecs: [{{groupName: w, replicas: 2, template: {pod}}}]"
        );
        custom("ray.io/v1", "RayCluster", &format!("{groups}, {spec}"))
    };
    let collector = |fields| format!("historyServerOptions: {{collectorOptions: {{{fields}}}}}");
    let store =
        |fields| format!("gcsFaultToleranceOptions: {{backend: rocksdb, storage: {{{fields}}}}}");
    assert_levels(&[
        (ray(&collector("image: c")), "cpu", ["3150m"; 4]),
        (
            ray(&collector("resources: {requests: {cpu: 1}}")),
            "cpu",
            ["6"; 4],
        ),
        (ray(&store("")), "requests.storage", ["1Gi"; 4]),
        (ray(&store("size: 50Gi")), "requests.storage", ["50Gi"; 4]),
    ]);
}

#[test]
fn operators_secrets_are_counted() {
    let cases = [
        (
            "secrets.hashicorp.com/v1beta1",
            "VaultStaticSecret",
            "destination: {name: s, create: true}",
            "1",
        ),
        (
            "secrets.hashicorp.com/v1beta1",
            "VaultPKISecret",
            "destination: {name: s}",
            "0",
        ),
        (
            "kafka.strimzi.io/v1",
            "KafkaUser",
            "authentication: {type: tls}",
            "1",
        ),
        (
            "kafka.strimzi.io/v1",
            "KafkaUser",
            "authentication: {type: tls-external}",
            "0",
        ),
        (
            "cert-manager.io/v1",
            "Issuer",
            "acme: {privateKeySecretRef: {name: s}}",
            "1",
        ),
        (
            "secrets-store.csi.x-k8s.io/v1",
            "SecretProviderClass",
            "secretObjects: [{secretName: a}, {secretName: b}]",
            "2",
        ),
    ];
    for (version, kind, spec, want) in cases {
        let result = check(quota("secrets: 9") + &custom(version, kind, spec), &[]);
        assert_eq!(
            (result.code, &needed(&result, "secrets")[0]),
            (0, &json!(want)),
            "{kind}: {spec}"
        );
    }
}
