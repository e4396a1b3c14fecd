//! Calls a replica directly, in the API server's place.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use kquota_testkit::Client;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

#[derive(Clone)]
pub(crate) struct Caller {
    tls: TlsConnector,
    /// A name in the replica's certificate.
    server_name: &'static str,
    source: IpAddr,
    port: u16,
}

pub(crate) fn trusting(
    pem: &[u8],
) -> rustls::ConfigBuilder<ClientConfig, rustls::client::WantsClientCert> {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(pem).unwrap())
        .unwrap();
    ClientConfig::builder_with_provider(kquota_testkit::tls_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
}

pub(crate) fn review_of(object: &Value) -> Value {
    let request = json!({
        "uid": format!("review-{}", fastrand::u64(..)), "operation": "CREATE", "namespace": object["metadata"]["namespace"],
        "resource": {"group": "", "version": "v1", "resource": "pods"}, "object": object,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

pub(crate) fn head(media: &str, length: usize) -> String {
    format!(
        "POST /validate?timeout=10s HTTP/1.1\r\nhost: kquota\r\nconnection: close\r\ncontent-type: {media}\r\ncontent-length: {length}\r\n\r\n"
    )
}

/// Sends the bytes, and reads until the replica closes the connection. Returns the head and the body
/// of the reply, or how the connection ended without one.
pub(crate) async fn exchange(
    stream: TlsStream<TcpStream>,
    bytes: &[u8],
) -> Result<(String, String), String> {
    let (mut reader, mut writer) = tokio::io::split(stream);
    let mut reply = Vec::new();
    let write = async { writer.write_all(bytes).await.and(writer.flush().await) };
    let both = async { tokio::join!(write, reader.read_to_end(&mut reply)) };
    let ended = tokio::time::timeout(Duration::from_secs(60), both)
        .await
        .unwrap();
    let reply = String::from_utf8(reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").ok_or(format!("{ended:?}"))?;
    Ok((head.to_owned(), body.to_owned()))
}

impl Caller {
    pub(crate) async fn new(client: &Client, port: u16) -> Self {
        let secret = client
            .get("/api/v1/namespaces/kquota-system/secrets/kquota-tls")
            .await;
        let pem: k8s_openapi::ByteString =
            serde_json::from_value(secret["data"]["tls.crt"].clone()).unwrap();
        Self {
            server_name: "kquota.kquota-system.svc",
            ..Self::with(trusting(&pem.0).with_no_client_auth(), port)
        }
    }

    pub(crate) fn with(mut config: ClientConfig, port: u16) -> Self {
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Self {
            tls: Arc::new(config).into(),
            server_name: "127.0.0.1",
            source: Ipv4Addr::LOCALHOST.into(),
            port,
        }
    }

    /// The same caller at another loopback address.
    pub(crate) fn at(&self, source: &str) -> Self {
        Self {
            source: source.parse().unwrap(),
            ..self.clone()
        }
    }

    pub(crate) async fn connect(&self) -> std::io::Result<TlsStream<TcpStream>> {
        let (socket, replica): (_, IpAddr) = match self.source {
            IpAddr::V4(_) => (TcpSocket::new_v4()?, Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(_) => (TcpSocket::new_v6()?, Ipv6Addr::LOCALHOST.into()),
        };
        socket.bind((self.source, 0).into())?;
        let stream = socket.connect((replica, self.port).into()).await?;
        let name = self.server_name.try_into().unwrap();
        self.tls.connect(name, stream).await
    }

    /// The status and the body; status 0 and the reason if the connection ended without an answer.
    pub(crate) async fn send(&self, bytes: &[u8]) -> (u16, String) {
        let stream = match self.connect().await {
            Ok(stream) => stream,
            Err(error) => return (0, format!("cannot connect: {error}")),
        };
        match exchange(stream, bytes).await {
            Ok((head, body)) => (head[9..12].parse().unwrap(), body),
            Err(ending) => (0, ending),
        }
    }

    /// The body of the answer to a request whose connection the caller would keep. The replica must
    /// say that it closes that, or the caller's next request could be lost in it.
    pub(crate) async fn answer_before_closing(&self, request: &str) -> String {
        let request = request.replace("connection: close\r\n", "");
        let stream = self.connect().await.unwrap();
        let (head, body) = exchange(stream, request.as_bytes()).await.unwrap();
        assert!(head.contains("connection: close"), "{head}");
        body
    }

    pub(crate) async fn post(&self, body: &str) -> (u16, String) {
        self.send((head("application/json", body.len()) + body).as_bytes())
            .await
    }

    /// The response to the create of a pod.
    pub(crate) async fn review(&self, pod: &Value) -> Value {
        let (code, body) = self.post(&review_of(pod).to_string()).await;
        assert_eq!(code, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["response"].take()
    }
}
