//! kquota's own namespace, which holds the Lease, the Secret and the ledgers.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kquota_client::{Collection, Error};
use kquota_controller::Handle;

const INTERVAL: Duration = Duration::from_secs(2);

/// Outside the cluster nothing else creates it, and a replica outlives its deletion.
pub(super) async fn keep(handle: Handle) -> Infallible {
    let name = &handle.settings().namespace;
    loop {
        let is_known = handle.read().knows_namespace(name);
        if !is_known
            && let Err(error) = find_or_create(&handle, name).await
            && !error.is_conflict()
        {
            tracing::warn!(
                namespace = name,
                %error,
                "cannot find or create kquota's namespace"
            );
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn find_or_create(handle: &Handle, name: &str) -> Result<(), Error> {
    if handle.fetch_namespace(name).await? {
        return Ok(());
    }
    let mut namespace = Namespace::default();
    namespace.metadata.name = Some(name.into());
    let namespaces = Collection::of::<Namespace>(None);
    handle.api().create(&namespaces, &namespace).await?;
    Ok(())
}
