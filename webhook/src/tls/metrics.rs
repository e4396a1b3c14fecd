//! For how long the certificate that is served is valid, whoever issued it.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;
use x509_parser::parse_x509_certificate;

use super::Serving;

#[derive(Debug)]
pub(crate) struct Validity(pub Arc<Serving>);

impl Collector for Validity {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // Without a certificate there is no series, since a zero would read as an expired one.
        let Some(served) = self.0.certificate() else {
            return Ok(());
        };
        let Ok((_, certificate)) = parse_x509_certificate(&served) else {
            return Ok(());
        };
        let validity = certificate.validity();
        for (name, help, time) in [
            (
                "certificate_start_timestamp_seconds",
                "From when the webhook's certificate is valid.",
                validity.not_before,
            ),
            (
                "certificate_expiry_timestamp_seconds",
                "Until when the webhook's certificate is valid.",
                validity.not_after,
            ),
        ] {
            encoder
                .encode_descriptor(name, help, None, Gauge)?
                .encode_gauge(&time.timestamp())?;
        }
        Ok(())
    }
}
