//! The certificate that is served, and who may connect.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{
    ClientHello, NoServerSessionStorage, ResolvesServerCert, WebPkiClientVerifier,
};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Where the webhook's certificate comes from.
#[derive(Clone, Debug)]
pub enum Certificate {
    /// kquota issues it, renews it, and shares it between replicas in a Secret.
    Own {
        /// How long each one is valid.
        lifetime: Duration,
    },
    /// PEM files that something else renews. That also has to set the CA bundle.
    Files {
        /// The certificate, with any chain after it.
        certificate: PathBuf,
        /// The certificate's private key.
        key: PathBuf,
    },
}

/// The certificate that new connections get.
#[derive(Debug, Default)]
pub struct Serving(RwLock<Option<Arc<CertifiedKey>>>);

impl Serving {
    pub(crate) fn set(&self, certificate: &[u8], key: &[u8]) -> Result<(), Failure> {
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>()?;
        if self
            .0
            .read()
            .as_ref()
            .is_none_or(|serving| serving.cert != chain)
        {
            let certified =
                CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key)?, &provider())?;
            *self.0.write() = Some(Arc::new(certified));
            tracing::info!("serving a new certificate");
        }
        Ok(())
    }

    /// The certificate, without the rest of its chain.
    pub(super) fn certificate(&self) -> Option<CertificateDer<'static>> {
        self.0.read().as_ref()?.cert.first().cloned()
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

/// The webhook's certificate, or a stand-in while there is none.
#[derive(Debug)]
struct OrStandIn {
    serving: Arc<Serving>,
    stand_in: Arc<CertifiedKey>,
}

impl ResolvesServerCert for OrStandIn {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let own = self.serving.resolve(hello);
        own.or_else(|| Some(self.stand_in.clone()))
    }
}

/// The TLS configuration for the metrics, which a replica must serve even if it has no webhook, or
/// cannot get its certificate.
pub fn ops_config(serving: Arc<Serving>) -> Result<ServerConfig, Failure> {
    let self_signed = rcgen::generate_simple_self_signed(["kquota".into()])?;
    let key = PrivateKeyDer::try_from(self_signed.signing_key.serialize_der())?;
    let certified = CertifiedKey::from_der(vec![self_signed.cert.into()], key, &provider())?;
    let stand_in = certified.into();
    server_config(Arc::new(OrStandIn { serving, stand_in }), None)
}

pub(crate) fn server_config(
    serving: Arc<dyn ResolvesServerCert>,
    client_ca: Option<&Path>,
) -> Result<ServerConfig, Failure> {
    let provider = Arc::new(provider());
    let verifier = match client_ca {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            for certificate in CertificateDer::pem_file_iter(path)? {
                roots.add(certificate?)?;
            }
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(serving);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    // The API server never resumes a session, so tickets would only add to each handshake.
    config.send_tls13_tickets = 0;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok(config)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but kube uses it too, and its handshake is \
        cheap"
)]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
