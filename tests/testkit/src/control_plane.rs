//! etcd, kube-apiserver and kube-controller-manager. There is no kubelet, so pods stay Pending.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::process::{all_printed, output_or_errors, tool_in, tools_of};
use crate::{Client, Process, eventually, free_port, tool};

const SCHEDULER: &str = "system:kube-scheduler";
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// Whether the API server runs its own ResourceQuota admission plugin.
#[derive(Clone, Copy, PartialEq)]
pub enum InTree {
    /// As in a real cluster.
    On,
    /// So that only kquota refuses.
    Off,
}

/// How a cluster differs from the usual one.
#[derive(Clone, Copy, Default)]
pub struct Variant {
    /// Another release of Kubernetes, such as `1.30.3`.
    pub version: Option<&'static str>,
    /// For each of its programs, as `--feature-gates` takes them.
    pub feature_gates: &'static str,
    /// The API server's `--runtime-config`.
    pub apis: &'static str,
}

impl Variant {
    /// Another release, with its defaults.
    pub fn of(version: &'static str) -> Self {
        Self {
            version: Some(version),
            ..Self::default()
        }
    }
}

/// A cluster on loopback, which ends when this is dropped.
pub struct ControlPlane {
    /// The administrator's client.
    pub client: Client,
    /// An administrator's.
    pub kubeconfig: PathBuf,
    controllers: Vec<Process>,
    api_servers: Vec<Process>,
    etcd: Option<Process>,
    settings: Settings,
}

struct Settings {
    folder: TempDir,
    in_tree: InTree,
    variant: Variant,
    token: String,
    etcd_port: u16,
    /// Where API servers reach etcd.
    storage_port: u16,
    port: u16,
}

impl ControlPlane {
    /// Starts without controllers.
    pub async fn start(in_tree: InTree) -> Self {
        Self::start_as(Variant::default(), in_tree).await
    }

    /// As [`Self::start`], for another version or with other features.
    pub async fn start_as(variant: Variant, in_tree: InTree) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let token = format!("{:032x}", fastrand::u128(..));
        let addresses = ["127.0.0.1", "::1", "api.test"].map(String::from);
        // Other webhooks use it too, and the benchmark's must have the same sort of key as kquota.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let serving = rcgen::CertificateParams::new(addresses).unwrap();
        let accounts = rcgen::KeyPair::generate().unwrap();
        for (name, text) in [
            ("serving.crt", serving.self_signed(&key).unwrap().pem()),
            ("serving.key", key.serialize_pem()),
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            (
                "tokens.csv",
                format!(
                    "{token},admin,admin,system:masters\n{token}-s,{SCHEDULER},scheduler\n\
                     {token}-c,{CONTROLLER_MANAGER},controllers\n"
                ),
            ),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let etcd_port = free_port();
        let settings = Settings {
            folder,
            in_tree,
            variant,
            token,
            etcd_port,
            storage_port: etcd_port,
            port: free_port(),
        };
        let etcd = settings.etcd();
        let (api_server, kubeconfig, client) = settings.api_server(settings.port).await;
        Self {
            client,
            kubeconfig,
            controllers: Vec::new(),
            api_servers: vec![api_server],
            etcd: Some(etcd),
            settings,
        }
    }

    /// Also runs these controllers, such as `deployment,replicaset`.
    pub fn with_controllers(self, controllers: &str) -> Self {
        self.with_tuned_controllers(controllers, &[])
    }

    /// As [`Self::with_controllers`], with further flags for kube-controller-manager.
    pub fn with_tuned_controllers(mut self, controllers: &str, flags: &[&str]) -> Self {
        let manager = self.spawn_controllers(controllers, flags);
        self.controllers.push(manager);
        self
    }

    /// Runs these controllers until the result is dropped.
    pub fn controller_manager(&self, controllers: &str) -> Process {
        self.spawn_controllers(controllers, &[])
    }

    fn spawn_controllers(&self, controllers: &str, flags: &[&str]) -> Process {
        let mut command = self.settings.program("kube-controller-manager");
        let token = format!("{}-c", self.settings.token);
        let own = self
            .settings
            .kubeconfig("controllers", self.port(), &token, "default");
        command
            .current_dir(self.folder())
            .arg("--kubeconfig")
            .arg(own)
            .args(["--controllers", controllers]);
        command.args([
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            "--root-ca-file=serving.crt",
            "--use-service-account-credentials",
        ]);
        command.args(flags);
        Process::spawn(
            &mut command,
            self.folder()
                .join(format!("controllers-{}.log", fastrand::u16(..))),
        )
    }

    /// Runs kube-scheduler, as its own user, until the result is dropped.
    pub fn scheduler(&self) -> Process {
        let mut command = self.settings.program("kube-scheduler");
        let token = format!("{}-s", self.settings.token);
        let own = self
            .settings
            .kubeconfig("scheduler", self.port(), &token, "default");
        command.arg("--kubeconfig").arg(own);
        command.args([
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            // With it, a pod whose victim goes at once can be left waiting for five minutes. See
            // kubernetes/kubernetes#141694.
            "--feature-gates=SchedulerAsyncPreemption=false",
        ]);
        Process::spawn(&mut command, self.folder().join("scheduler.log"))
    }

    /// Starts another API server on the same etcd, and returns its kubeconfig and a client.
    pub async fn add_api_server(&mut self) -> (PathBuf, Client) {
        let (process, kubeconfig, client) = self.settings.api_server(free_port()).await;
        self.api_servers.push(process);
        (kubeconfig, client)
    }

    /// Kills the API server, and starts it again.
    pub async fn restart_api_server(&mut self) {
        self.api_servers.clear();
        self.api_servers
            .push(self.settings.api_server(self.settings.port).await.0);
    }

    /// Where etcd listens, on 127.0.0.1.
    pub fn etcd_port(&self) -> u16 {
        self.settings.etcd_port
    }

    /// Restarts the API server, to go through something on `port` that passes connections on to etcd.
    pub async fn reach_etcd_through(&mut self, port: u16) {
        self.settings.storage_port = port;
        self.restart_api_server().await;
    }

    /// Backs up etcd, by copying its files while it is paused.
    pub fn back_up_etcd(&self) {
        let etcd = self.etcd.as_ref().unwrap();
        etcd.pause();
        let mut copy = Command::new("cp");
        copy.current_dir(self.folder())
            .args(["-R", "etcd", "backup"]);
        assert!(copy.status().unwrap().success());
        etcd.resume();
    }

    /// Stops the API server and etcd, and starts them again from the backup.
    pub async fn restore_etcd(&mut self) {
        self.api_servers.clear();
        self.etcd = None;
        let data = self.folder().join("etcd");
        std::fs::remove_dir_all(&data).unwrap();
        std::fs::rename(self.folder().join("backup"), data).unwrap();
        self.etcd = Some(self.settings.etcd());
        self.restart_api_server().await;
    }

    /// The first API server.
    pub fn api_server(&self) -> &Process {
        &self.api_servers[0]
    }

    /// A temporary folder that lasts as long as the cluster.
    pub fn folder(&self) -> &Path {
        self.settings.folder.path()
    }

    /// A kubeconfig with the token of a ServiceAccount, and its namespace as the context's.
    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        let token = self.token_of(namespace, account).await;
        self.settings
            .kubeconfig(account, self.settings.port, &token, namespace)
    }

    /// A new token of a ServiceAccount.
    pub async fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"spec": {"expirationSeconds": 24 * 3600}});
        let granted = self.client.send("POST", &path, &request).await.unwrap();
        granted["status"]["token"].as_str().unwrap().to_owned()
    }

    /// Where the first API server listens, on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.settings.port
    }

    /// kquota's kubeconfig for something on `port` that passes connections on to the API server.
    pub(crate) async fn kubeconfig_through(&self, port: u16) -> PathBuf {
        let token = self.token_of("kquota-system", "kquota").await;
        let name = format!("through-{port}");
        self.settings.kubeconfig(&name, port, &token, "default")
    }

    /// kubectl, aimed at this cluster alone.
    pub fn kubectl_command(&self) -> Command {
        let mut command = tool("kubectl");
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .arg("--cache-dir")
            .arg(self.folder().join("cache"));
        command
    }

    /// Runs Helm in the repository, and returns what it printed: its errors, if it failed.
    pub fn try_helm(&self, arguments: &str) -> Result<String, String> {
        output_or_errors(self.run_helm(tool("helm"), arguments))
    }

    /// Runs Helm, which must succeed, and returns what it printed to standard error.
    pub fn helm_warnings(&self, arguments: &str) -> String {
        let output = self.run_helm(tool("helm"), arguments);
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{printed}");
        printed
    }

    /// Runs some version of Helm on this cluster.
    pub fn run_helm(&self, mut command: Command, arguments: &str) -> Output {
        command
            .args(arguments.split(' '))
            .arg("--kubeconfig")
            .arg(&self.kubeconfig);
        command
            .env("HELM_CACHE_HOME", self.folder())
            .env("KUBECACHEDIR", self.folder().join("cache"));
        command.output().unwrap()
    }

    /// Runs kubectl in the repository, and returns what it printed: as an error if it failed.
    pub fn try_kubectl(&self, arguments: &str, stdin: &str) -> Result<String, String> {
        let mut command = self.kubectl_command();
        command
            .args(arguments.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(stdin.as_bytes())
            .unwrap();
        all_printed(child.wait_with_output().unwrap())
    }

    /// Runs kubectl, which must succeed, and returns what it printed.
    pub fn kubectl(&self, arguments: &str) -> String {
        self.try_kubectl(arguments, "").unwrap()
    }

    /// Applies YAML, which must be accepted.
    pub fn apply(&self, manifests: &str) {
        self.try_kubectl("apply -f -", manifests).unwrap();
    }
}

impl Settings {
    fn program(&self, name: &str) -> Command {
        let mut command = match self.variant.version {
            Some(version) => tool_in(&tools_of(version), name),
            None => tool(name),
        };
        command.args(["--feature-gates", self.variant.feature_gates]);
        command
    }

    fn etcd(&self) -> Process {
        let peer_url = format!("http://127.0.0.1:{}", free_port());
        let client_url = format!("http://127.0.0.1:{}", self.etcd_port);
        let mut etcd = tool("etcd");
        etcd.current_dir(&self.folder)
            .args(["--data-dir=etcd", "--listen-peer-urls", &peer_url])
            .args(["--listen-client-urls", &client_url])
            .args(["--advertise-client-urls", &client_url]);
        // A single member elects itself after this long.
        etcd.args(["--heartbeat-interval=10", "--election-timeout=100"]);
        Process::spawn(&mut etcd, self.folder.path().join("etcd.log"))
    }

    async fn api_server(&self, port: u16) -> (Process, PathBuf, Client) {
        let disabled = if self.in_tree == InTree::On {
            "ServiceAccount"
        } else {
            "ServiceAccount,ResourceQuota"
        };
        let mut command = self.program("kube-apiserver");
        command.args(["--runtime-config", self.variant.apis]);
        command.current_dir(&self.folder).args([
            "--etcd-servers",
            &format!("http://127.0.0.1:{}", self.storage_port),
            "--secure-port",
            &port.to_string(),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
        ]);
        command.args([
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--token-auth-file=tokens.csv",
        ]);
        command.args([
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
        ]);
        command.args([
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
        ]);
        // A process that listens on a Service's IP and port is that Service.
        command.args([
            "--service-cluster-ip-range=127.96.0.0/16",
            "--disable-admission-plugins",
            disabled,
        ]);
        let process = Process::spawn(
            &mut command,
            self.folder.path().join(format!("api-server-{port}.log")),
        );
        let kubeconfig = self.kubeconfig(&format!("admin-{port}"), port, &self.token, "default");
        let client = Client::new(&kubeconfig).await;
        eventually(true, async || {
            client.text("/readyz").await.is_ok()
                && client.text("/api/v1/namespaces/default").await.is_ok()
        })
        .await;
        (process, kubeconfig, client)
    }

    fn kubeconfig(&self, name: &str, port: u16, token: &str, namespace: &str) -> PathBuf {
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": self.folder.path().join("serving.crt")});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name, "namespace": namespace}}],
        });
        let path = self.folder.path().join(format!("{name}.kubeconfig"));
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }
}
