//! The addresses of live pods, by which the webhook tells a tenant from the API server.

use std::collections::HashMap;
use std::net::IpAddr;

use kquota_evaluators::PodNetwork;

/// Who connects from an address, as far as the pods show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// A pod of a namespace that is not exempt.
    Tenant,
    /// A node, or a pod of an exempt namespace, such as a konnectivity agent.
    Cluster,
    /// No pod has the address, and none is about to report one.
    NoPod,
    /// No pod has the address yet, but a tenant's pod is starting and has not reported its own.
    PerhapsStarting,
    /// The pods have not been listed yet.
    Unknown,
}

#[derive(Default)]
pub(super) struct Addresses {
    /// An address can be reused before its earlier pod is seen to go, so several may have it.
    holders: HashMap<IpAddr, Holders>,
    starting_tenants: i32,
}

/// How many live pods have one address.
#[derive(Default, PartialEq)]
struct Holders {
    tenants: i32,
    cluster: i32,
}

impl Addresses {
    pub(super) fn count(&mut self, network: &PodNetwork, owner: Caller, change: i32) {
        let (addresses, owner) = match network {
            PodNetwork::Own(addresses) => (addresses, owner),
            PodNetwork::Host(addresses) => (addresses, Caller::Cluster),
            PodNetwork::Starting if owner == Caller::Tenant => {
                self.starting_tenants += change;
                return;
            }
            PodNetwork::Starting | PodNetwork::Detached => return,
        };
        for address in addresses {
            let holders = self.holders.entry(*address).or_default();
            if owner == Caller::Tenant {
                holders.tenants += change;
            } else {
                holders.cluster += change;
            }
            if *holders == Holders::default() {
                self.holders.remove(address);
            }
        }
    }

    pub(super) fn caller(&self, address: IpAddr) -> Caller {
        // A socket that serves both families shows an IPv4 address as `::ffff:10.0.0.1`.
        match self.holders.get(&address.to_canonical()) {
            // A pod on a lost node keeps its address after another has been given it. Refusing
            // that other would cut the API server off.
            Some(holders) if holders.cluster > 0 => Caller::Cluster,
            Some(_) => Caller::Tenant,
            None if self.starting_tenants > 0 => Caller::PerhapsStarting,
            None => Caller::NoPod,
        }
    }
}
