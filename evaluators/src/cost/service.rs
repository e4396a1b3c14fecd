//! Services: load balancers and node ports.

use k8s_openapi::api::core::v1::{Service, ServicePort};

use super::evaluator::{Evaluator, Updates};
use crate::cost::footprint::{Cost, Footprint, Traits, labels_of};
use crate::{FieldError, KubernetesVersion};

pub(super) const EVALUATOR: Evaluator = Evaluator::of::<Service>(counts, RAISED_BY);

/// Those that give a Service a load balancer or more node ports.
const RAISED_BY: Updates = Updates {
    condition: "object.spec.type in ['NodePort', 'LoadBalancer'] \
        && (object.spec.type != oldObject.spec.type \
            || object.spec.?allocateLoadBalancerNodePorts \
                != oldObject.spec.?allocateLoadBalancerNodePorts \
            || object.spec.?ports.orValue([]).size() > oldObject.spec.?ports.orValue([]).size() \
            || object.spec.?ports.orValue([]).filter(p, has(p.nodePort)).size() \
                > oldObject.spec.?ports.orValue([]).filter(p, has(p.nodePort)).size())",
    subresources: &[],
};

const LOAD_BALANCERS: &str = "services.loadbalancers";
const NODE_PORTS: &str = "services.nodeports";

fn counts(name: &str) -> bool {
    matches!(name, LOAD_BALANCERS | NODE_PORTS)
}

pub(super) fn evaluate(object: &Service, _: KubernetesVersion) -> Result<Footprint, FieldError> {
    Ok(service(object))
}

/// The footprint of a Service.
pub fn service(service: &Service) -> Footprint {
    let spec = service.spec.as_ref();
    let ports = spec
        .and_then(|spec| spec.ports.as_deref())
        .unwrap_or_default();
    let allocates = spec
        .and_then(|spec| spec.allocate_load_balancer_node_ports)
        .unwrap_or(true);
    let names_a_node_port = |port: &&ServicePort| port.node_port.is_some_and(|number| number != 0);
    let (balancers, node_ports) = match spec.and_then(|spec| spec.type_.as_deref()) {
        Some("NodePort") => (0, ports.len()),
        Some("LoadBalancer") if allocates => (1, ports.len()),
        Some("LoadBalancer") => (1, ports.iter().filter(names_a_node_port).count()),
        _ => (0, 0),
    };
    let amounts = [(LOAD_BALANCERS, balancers), (NODE_PORTS, node_ports as u64)];
    let amounts = amounts.map(|(name, count)| (name.into(), count.into()));
    let cost = Cost::new(EVALUATOR.resource(), amounts, Traits::None);
    Footprint::new(cost, labels_of(&service.metadata))
}
