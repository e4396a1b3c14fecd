//! The version of Kubernetes that a cluster behaves as.

use kquota_evaluators::KubernetesVersion;
use kube::core::Request;
use serde::Deserialize;
use serde::de::Error as _;

use crate::{ApiServer, Error};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    git_version: String,
    /// From 1.33. Feature gates go by this, which `--emulated-version` can hold back.
    emulation_minor: Option<String>,
}

impl ApiServer {
    /// The version whose rules the API server applies.
    pub async fn kubernetes_version(&self) -> Result<KubernetesVersion, Error> {
        let request = Request::new("").get("version", &Default::default())?;
        let info: Info = self.json(request).await?;
        let text = match info.emulation_minor {
            Some(minor) => format!("1.{minor}"),
            None => info.git_version,
        };
        Ok(text.parse().map_err(serde_json::Error::custom)?)
    }
}
