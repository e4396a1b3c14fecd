//! What the charges to a quota depend on, beside the objects that it counts.

use crate::{ApiServer, Collection, Error};
use k8s_openapi::api::resource::v1::DeviceClass;
use kquota_evaluators::cost::DeviceClasses;
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{Limit, Nodes, Quota};

/// The metadata of every node.
pub fn all_nodes() -> Collection {
    Collection::new(&Nodes::KIND, "v1", None).metadata_only(true)
}

/// None are read unless the quota has a pool.
pub async fn nodes(api: &ApiServer, quota: &Quota) -> Result<Nodes, Error> {
    let mut nodes = Nodes::default();
    if quota.node_pool().is_some() {
        api.list(&all_nodes(), |raw| {
            if let Ok(node) = Meta::of(raw) {
                nodes.insert(&node.name, node.labels);
            }
        })
        .await?;
    }
    Ok(nodes)
}

/// None are read unless the quota charges claims by them.
pub async fn device_classes(api: &ApiServer, quota: &Quota) -> Result<DeviceClasses, Error> {
    if !quota.limits().iter().any(Limit::needs_device_classes) {
        return Ok(DeviceClasses::default());
    }
    let classes: Vec<DeviceClass> = api.list_all(&Collection::of::<DeviceClass>(None)).await?;
    Ok(classes.iter().collect())
}
