//! Services: load balancers and node ports.

use k8s_openapi::api::core::v1::Service;

use crate::GroupResource;
use crate::footprint::{Cost, Footprint, Traits, labels_of};

/// The footprint of a Service.
pub fn service(service: &Service) -> Footprint {
    let spec = service.spec.as_ref();
    let ports = spec.and_then(|spec| spec.ports.as_deref()).unwrap_or_default();
    let allocates = spec.and_then(|spec| spec.allocate_load_balancer_node_ports).unwrap_or(true);
    let (balancers, node_ports) = match spec.and_then(|spec| spec.type_.as_deref()) {
        Some("NodePort") => (0, ports.len()),
        Some("LoadBalancer") if allocates => (1, ports.len()),
        Some("LoadBalancer") => (1, ports.iter().filter(|port| port.node_port.is_some_and(|n| n != 0)).count()),
        _ => (0, 0),
    };
    let amounts = [("services.loadbalancers", balancers), ("services.nodeports", node_ports as u64)];
    let amounts = amounts.map(|(name, count)| (name.into(), count.into()));
    Footprint::new(Cost::new(GroupResource::SERVICES, amounts, Traits::None), labels_of(&service.metadata))
}
