//! Self-signed certificates, and their form in the Secret.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::jiff::Timestamp;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair, PKCS_ECDSA_P256_SHA256};
use serde::{Deserialize, Serialize};

use super::Failure;

/// A certificate is valid from this long before it is made, in case the API server's clock is
/// behind.
const BACKDATING: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(super) struct Issued {
    pub certificate: String,
    pub key: String,
    pub terms: Terms,
}

/// What a certificate says, and when to renew it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Terms {
    pub names: BTreeSet<String>,
    /// When to renew, and when the certificate ends, in seconds since 1970.
    pub renew_after: i64,
    pub not_after: i64,
}

impl Issued {
    /// P-256 keeps handshakes cheap, and the API server makes many under load.
    pub(super) fn new(
        names: BTreeSet<String>,
        lifetime: Duration,
        now: Timestamp,
    ) -> Result<Self, Failure> {
        let renew_after = now.checked_add(lifetime * 2 / 3)?;
        let not_after = now.checked_add(lifetime)?;
        let date =
            |time: Timestamp| rcgen::date_time_ymd(1970, 1, 1) + time.as_duration().unsigned_abs();
        let mut params = CertificateParams::new(Vec::from_iter(names.clone()))?;
        params.not_before = date(now.checked_sub(BACKDATING)?);
        params.not_after = date(not_after);
        params.distinguished_name.push(
            DnType::CommonName,
            format!("kquota@{}", now.as_millisecond()),
        );
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // In a burst the API server shakes hands for most calls, and P-384 would slow both ends.
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let terms = Terms {
            names,
            renew_after: renew_after.as_second(),
            not_after: not_after.as_second(),
        };
        Ok(Self {
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
            terms,
        })
    }

    /// Reads `<slot>.crt`, `<slot>.key` and `<slot>.json`.
    pub(super) fn read(data: &BTreeMap<String, ByteString>, slot: &str) -> Option<Self> {
        let text = |extension: &str| {
            String::from_utf8(data.get(&format!("{slot}.{extension}"))?.0.clone()).ok()
        };
        Some(Self {
            certificate: text("crt")?,
            key: text("key")?,
            terms: serde_json::from_str(&text("json")?).ok()?,
        })
    }

    pub(super) fn write(
        &self,
        data: &mut BTreeMap<String, ByteString>,
        slot: &str,
    ) -> Result<(), Failure> {
        let parts = [
            ("crt", self.certificate.clone()),
            ("key", self.key.clone()),
            ("json", serde_json::to_string(&self.terms)?),
        ];
        data.extend(parts.map(|(extension, text)| {
            (format!("{slot}.{extension}"), ByteString(text.into_bytes()))
        }));
        Ok(())
    }

    pub(super) fn is_good_for(&self, names: &BTreeSet<String>, now: Timestamp) -> bool {
        self.terms.names.is_superset(names) && now.as_second() < self.terms.not_after
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clusters hold the Secret in this form, so every later release must read it whole.
    #[test]
    fn a_stored_certificate_is_read_whole() {
        let terms = r#"{"names":["kquota.kquota-system.svc"],"renewAfter":200,"notAfter":300}"#;
        let stored = [
            ("tls.crt", "certificate"),
            ("tls.key", "key"),
            ("tls.json", terms),
        ];
        let stored =
            BTreeMap::from(stored.map(|(name, text)| (name.to_owned(), ByteString(text.into()))));
        let issued = Issued::read(&stored, "tls").unwrap();
        let mut written = BTreeMap::new();
        issued.write(&mut written, "tls").unwrap();
        assert_eq!((written, issued.terms.renew_after), (stored, 200));
    }
}
