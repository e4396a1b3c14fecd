//! A deterministic simulation of kquota's replicas against a model API server.
//!
//! Each replica runs the production code, from JSON in to the answer out: the watchers and their
//! cache, the reading of a review, the decision, and the ledger's state machine. Only what waits or
//! makes a call is stood in for.

#![cfg(test)]

mod admission;
mod agreement;
mod attempt;
mod bystanders;
mod calls;
mod checks;
mod controllers;
mod crowds;
mod devices;
mod faults;
mod fitting;
mod floors;
mod full_quota;
mod grant_histories;
mod grant_storm;
mod grants;
mod histories;
mod in_tree;
mod kept_room;
mod leader;
mod lists;
mod meters;
mod model;
mod new_namespaces;
mod object;
mod owed;
mod replica;
mod restores;
mod rollout_storm;
mod script;
mod shares;
mod storm;
mod surge;
mod terms;
mod watches;
mod world;
