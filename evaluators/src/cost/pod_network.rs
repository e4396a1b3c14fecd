//! The addresses from which a pod can connect.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::PodStatus;

/// Where a pod stands on the network.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PodNetwork {
    /// It has no node yet, or it has finished and its addresses may be another's by now.
    #[default]
    Detached,
    /// It has a node, which may have started it without having reported its addresses yet.
    Starting,
    /// It has these addresses to itself, one for each IP family.
    Own(Box<[IpAddr]>),
    /// It is on the host's network, so these are its node's addresses.
    Host(Box<[IpAddr]>),
}

impl PodNetwork {
    /// That of a pod which has not finished.
    pub(crate) fn of(has_node: bool, is_on_host_network: bool, status: &PodStatus) -> Self {
        // The API server keeps `podIP` equal to the first of these.
        let reported = status.pod_ips.iter().flatten();
        let parsed = reported.filter_map(|reported| reported.ip.parse::<IpAddr>().ok());
        let addresses: Box<[_]> = parsed.map(|address| address.to_canonical()).collect();
        if is_on_host_network {
            Self::Host(addresses)
        } else if !addresses.is_empty() {
            Self::Own(addresses)
        } else if has_node {
            Self::Starting
        } else {
            Self::Detached
        }
    }
}
