//! Keeps kquota's two ValidatingWebhookConfigurations in step with the quotas and the certificate.
//!
//! `kquota` holds the webhooks that fail closed, so deleting it unblocks a cluster.
//! `kquota-fail-open` holds the rest, under the same names, and those that only warn.

mod conditions;
mod configuration;
mod coverage;
mod history;
mod probe;
mod raising;
mod region;
mod registered;
mod registrar;
mod render;
mod repairs;
mod routing;
mod rules;
mod warnings;

pub(crate) use registrar::Registration;
pub(crate) use warnings::Warnings;
