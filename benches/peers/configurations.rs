//! The synthetic server's ValidatingWebhookConfigurations. Status reports no usage until kquota has
//! seen its rules in them.

use std::collections::HashMap;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use serde_json::{Value, json};

pub(crate) const PATH: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// By name.
#[derive(Default)]
pub(crate) struct Configurations {
    stored: HashMap<String, Value>,
    watches: HashMap<String, UnboundedSender<String>>,
}

impl Configurations {
    pub(crate) fn get(&self, name: &str) -> Option<Value> {
        self.stored.get(name).cloned()
    }

    /// The watch begins with the object as it is, in case that was written after the list.
    pub(crate) fn watch(&mut self, name: &str) -> UnboundedReceiver<String> {
        let (sender, lines) = unbounded();
        self.watches.insert(name.into(), sender);
        self.show(name);
        lines
    }

    /// Takes the body of a create, or else that of a JSON Patch which ends by setting the webhooks.
    pub(crate) fn write(&mut self, path: &str, body: &Value, version: u64) -> Value {
        let mut object = match path.strip_prefix(PATH).unwrap().strip_prefix('/') {
            None => body.clone(),
            Some(name) => {
                let mut object = self.stored[name].clone();
                object["webhooks"] = body.as_array().unwrap().last().unwrap()["value"].clone();
                object
            }
        };
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let name = object["metadata"]["name"].as_str().unwrap();
        self.stored.insert(name.into(), object.clone());
        self.show(name);
        object
    }

    fn show(&self, name: &str) {
        if let (Some(object), Some(watch)) = (self.stored.get(name), self.watches.get(name)) {
            let event = json!({"type": "MODIFIED", "object": object});
            // The replica may have ended.
            let _ = watch.unbounded_send(format!("{event}\n"));
        }
    }
}
