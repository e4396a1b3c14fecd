//! A deterministic simulation of replicas that run the real [`Desk`] against a model API server.

#![cfg(test)]

mod bystanders;
mod cache;
mod checks;
mod histories;
mod model;
mod network;
mod storm;
mod world;
