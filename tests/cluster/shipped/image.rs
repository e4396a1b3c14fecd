//! The image, run as a kubelet would run its pod.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use kquota_testkit::objects::{cluster_quota, deployment, namespace, pod};
use kquota_testkit::{ControlPlane, InTree, Process, Proxy, eventually, free_port};
use serde_json::{Value, json};

use super::{fetch, output_of};
use crate::caller::Caller;
use crate::ports::{assert_closed_to, is_served, run_at, scheduled};
use crate::{assert_refused, wait_for_used};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const CONTROLLERS: &str = "clusterrole-aggregation,deployment,replicaset,resourcequota";

/// The image's files.
struct Image {
    root: PathBuf,
}

impl Image {
    fn unpack(folder: &Path) -> Self {
        let layout = std::env::var("KQUOTA_TEST_IMAGE").unwrap();
        let bundle = folder.join("bundle");
        let tagged = format!("--image={layout}:{}", env!("CARGO_PKG_VERSION"));
        output_of(
            Command::new("umoci")
                .args(["unpack", "--rootless", &tagged])
                .arg(&bundle),
        );
        let config = std::fs::read_to_string(bundle.join("config.json")).unwrap();
        let process = serde_json::from_str::<Value>(&config).unwrap()["process"].take();
        assert_eq!(process["args"], json!(["/kquota", "serve"]));
        assert_eq!(process["user"]["uid"], 65532, "runAsNonRoot needs a number");

        let root = bundle.join("rootfs");
        assert_eq!(std::fs::read_dir(&root).unwrap().count(), 1);
        let program = std::fs::metadata(root.join("kquota")).unwrap();
        // In the sandbox any user owns the files, so running it would not show this.
        assert_eq!(program.permissions().mode() & 0o777, 0o755);
        Self { root }
    }
}

/// A pod's only container.
struct Container {
    sandbox: Process,
    spec: Value,
}

impl Container {
    /// With a token that is bound to the pod, and with the API server at this host and port.
    async fn run(plane: &ControlPlane, image: &Image, user: &str, api: (&str, u16)) -> Self {
        let pods = "/api/v1/namespaces/kquota-system/pods";
        eventually(2, async || plane.client.items(pods).await.len()).await;
        let pod = plane.client.items(pods).await.remove(0);
        let spec = pod["spec"]["containers"][0].clone();
        assert!(!pod["spec"].to_string().contains("runAsUser"));
        assert_eq!(spec["command"], Value::Null);
        assert_eq!(pod["spec"]["priority"], 2_000_000_000);

        let account = plane.folder().join(user);
        std::fs::create_dir(&account).unwrap();
        std::fs::write(account.join("token"), token_of(plane, &pod).await).unwrap();
        std::fs::write(account.join("namespace"), "kquota-system").unwrap();
        std::fs::copy(plane.folder().join("serving.crt"), account.join("ca.crt")).unwrap();
        for mount_point in [ACCOUNT, "/proc", "/dev", "/etc"] {
            std::fs::create_dir_all(image.root.join(&mount_point[1..])).unwrap();
        }
        std::fs::write(image.root.join("etc/hosts"), "127.0.0.1 api.test\n").unwrap();

        let mut sandbox = Command::new("bwrap");
        sandbox.args(["--unshare-user", "--uid", user, "--gid", "0"]);
        sandbox.args(["--unshare-pid", "--as-pid-1", "--die-with-parent"]);
        sandbox.args(["--cap-drop", "ALL", "--clearenv"]);
        sandbox.arg("--ro-bind").arg(&image.root).arg("/");
        sandbox.arg("--ro-bind").arg(&account).arg(ACCOUNT);
        sandbox.args(["--proc", "/proc", "--dev", "/dev"]);
        for (name, value) in [
            ("HOSTNAME", pod["metadata"]["name"].as_str().unwrap()),
            ("KUBERNETES_SERVICE_HOST", api.0),
            ("KUBERNETES_SERVICE_PORT", &api.1.to_string()),
        ] {
            sandbox.args(["--setenv", name, value]);
        }
        let arguments: Vec<String> = serde_json::from_value(spec["args"].clone()).unwrap();
        sandbox.arg("/kquota").args(arguments);
        let container = Self {
            sandbox: Process::spawn(&mut sandbox, account.with_extension("log")),
            spec,
        };
        container.passes_its_probes().await;
        container.is_confined();
        container
    }

    fn port(&self, name: &Value) -> u16 {
        let mut ports = self.spec["ports"].as_array().unwrap().iter();
        let port = ports.find(|port| port["name"] == *name).unwrap();
        serde_json::from_value(port["containerPort"].clone()).unwrap()
    }

    /// The kubelet calls the pod's first address, which may be of either family.
    async fn passes_its_probes(&self) {
        for probe in ["livenessProbe", "readinessProbe"] {
            let call = &self.spec[probe]["httpGet"];
            let path = call["path"].as_str().unwrap();
            for host in ["127.0.0.1", "[::1]"] {
                let url = format!("http://{host}:{}{path}", self.port(&call["port"]));
                eventually(Ok("ok\n".to_owned()), async || fetch(&url, &[])).await;
            }
        }
        let webhook = self.port(&json!("webhook"));
        std::net::TcpStream::connect((Ipv6Addr::LOCALHOST, webhook)).unwrap();
    }

    /// The API server calls from 127.0.0.1, as from a node. Its calls must go on arriving.
    async fn is_closed_to_tenants(&self, plane: &ControlPlane) {
        let client = &plane.client;
        let caller = Caller::new(client, self.port(&json!("webhook"))).await;
        let addresses = ["127.0.0.9", "::1"];
        run_at(client, scheduled("default/tenant"), &addresses).await;
        for address in addresses {
            assert_closed_to(&caller.at(address)).await;
        }
        for host in ["127.0.0.1", "[::1]"] {
            let url = format!("http://{host}:{}/metrics", self.port(&json!("ops")));
            let refusal = fetch(&url, &[]).unwrap_err();
            assert!(refusal.contains("401"), "{refusal}");
        }
        let excess = client.try_create(&pod("a/excess", "1")).await;
        assert_refused(excess, "exceeded quota: team");

        // A konnectivity agent is given the same addresses.
        run_at(client, scheduled("kube-system/agent"), &addresses).await;
        for address in addresses {
            eventually(true, async || is_served(&caller.at(address)).await).await;
        }
    }

    /// The id of kquota's own process, outside the sandbox.
    fn id(&self) -> String {
        let sandbox = self.sandbox.id().to_string();
        let child = output_of(Command::new("pgrep").args(["--parent", &sandbox]));
        child.trim().into()
    }

    fn is_confined(&self) {
        let read = |file| std::fs::read_to_string(format!("/proc/{}/{file}", self.id())).unwrap();
        let status = read("status");
        assert!(status.contains("CapEff:\t0000000000000000"), "{status}");
        assert!(status.contains("NoNewPrivs:\t1"), "{status}");
        let mounts = read("mounts");
        let is_read_only_root = |mount: &str| {
            let fields: Vec<_> = mount.split(' ').collect();
            fields[1] == "/" && fields[3].starts_with("ro,")
        };
        assert!(mounts.lines().any(is_read_only_root), "{mounts}");
    }

    /// Process 1 gets no signal that it does not handle.
    async fn stop(mut self) {
        output_of(Command::new("kill").args(["-TERM", &self.id()]));
        assert!(self.sandbox.exit_status().await.success());
        let log = self.sandbox.log();
        let is_json = |line| serde_json::from_str::<Value>(line).is_ok();
        assert!(log.lines().all(is_json), "{log}");
        assert!(
            log.contains("stopped") && !log.contains("forbidden"),
            "{log}"
        );
    }
}

async fn token_of(plane: &ControlPlane, pod: &Value) -> String {
    let account = pod["spec"]["serviceAccountName"].as_str().unwrap();
    let path = format!("/api/v1/namespaces/kquota-system/serviceaccounts/{account}/token");
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]});
    let request = json!({"spec": {"boundObjectRef": owner}});
    let granted = plane.client.send("POST", &path, &request).await.unwrap();
    granted["status"]["token"].as_str().unwrap().into()
}

async fn cluster() -> ControlPlane {
    let plane = ControlPlane::start(InTree::On).await;
    plane.with_controllers(CONTROLLERS)
}

async fn enforces_and_warns(plane: &ControlPlane) {
    let client = &plane.client;
    let quota = cluster_quota("team", json!({"requests.cpu": "3"}));
    client
        .create([namespace("a", "team"), namespace("b", "team")])
        .await;
    client.enforce(&quota).await;
    client.create([pod("a/first", "2")]).await;
    wait_for_used(client, &quota, "requests.cpu=2").await;
    assert_refused(
        client.try_create(&pod("b/second", "2")).await,
        "exceeded quota: team",
    );
    let web = deployment("b/web", 2, "1");
    let warnings = client.try_create(&web).await.unwrap();
    assert!(warnings[0].contains("1 of 2 pods fit"), "{warnings:?}");
    wait_for_used(client, &quota, "requests.cpu=3").await;
}

/// One test, since both installs use the Service's port.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-shipped runs it"]
async fn the_image_enforces_a_quota_as_the_manifests_and_the_chart_run_it() {
    let plane = cluster().await;
    let image = Image::unpack(plane.folder());
    plane.kubectl("apply --server-side -k manifests");
    let api = ("127.0.0.1", plane.port());
    // It listens on every address, and so on the Service's too.
    let container = Container::run(&plane, &image, "1000650000", api).await;
    enforces_and_warns(&plane).await;
    container.is_closed_to_tenants(&plane).await;
    container.stop().await;

    // Some platforms give a name for the API server. A replica is ready only once it has reached that.
    let container = Container::run(&plane, &image, "1000", ("api.test", plane.port())).await;
    container.stop().await;

    // With the port that private GKE allows, and with the API server at an IPv6 address.
    let plane = cluster().await;
    let install = "install kquota charts/kquota -n kquota-system --create-namespace";
    plane
        .try_helm(&format!("{install} --set webhookPort=10250,opsPort=9090"))
        .unwrap();
    let api = Proxy::start((Ipv6Addr::LOCALHOST, free_port()).into()).await;
    api.add(plane.port());
    let container = Container::run(&plane, &image, "65532", ("::1", api.address.port())).await;
    let service = "/api/v1/namespaces/kquota-system/services/kquota";
    let service = plane.client.get(service).await["spec"].take();
    let address: IpAddr = serde_json::from_value(service["clusterIP"].clone()).unwrap();
    let port = &service["ports"][0];
    let number = serde_json::from_value(port["port"].clone()).unwrap();
    let front = Proxy::start(SocketAddr::new(address, number)).await;
    front.add(container.port(&port["targetPort"]));
    enforces_and_warns(&plane).await;
    container.is_closed_to_tenants(&plane).await;
}
