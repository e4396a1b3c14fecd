//! A certificate in files, such as cert-manager keeps in a mounted Secret.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Failure, Serving};

const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) async fn load_files(
    serving: &Serving,
    certificate: &Path,
    key: &Path,
) -> Result<(), Failure> {
    serving.set(
        &tokio::fs::read(certificate).await?,
        &tokio::fs::read(key).await?,
    )
}

/// A pair that does not match, as while the files are being replaced, leaves the last good one in
/// use.
pub(crate) async fn reload_files(
    serving: Arc<Serving>,
    certificate: PathBuf,
    key: PathBuf,
) -> Infallible {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = load_files(&serving, &certificate, &key).await {
            tracing::warn!(%error, "cannot reload the certificate files");
        }
    }
}
