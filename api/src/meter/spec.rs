//! The Meter as it is written, and its conversion to a checked [`Meter`].

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use kquota_evaluators::{
    Factor, FieldError, FieldPath, FieldTerm, GroupResource, Meter, Quantity, Weight,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema;
use crate::common_schema::amount;

/// An object is charged the sum of all the terms that apply to it, rounded up to a thousandth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "kquota.dev",
    version = "v1alpha1",
    kind = "Meter",
    root = "MeterObject"
)]
#[kube(doc = "A resource that any ClusterQuota can limit as meter/NAME.")]
#[schemars(extend("x-kubernetes-validations" = [schema::has_terms()]))]
pub struct MeterSpec {
    /// Terms over the resources that kquota counts already.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = Meter::MOST_WEIGHTS))]
    weights: Vec<WeightSpec>,
    /// Terms over the fields of any namespaced kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = Meter::MOST_FIELDS), extend("x-kubernetes-validations" = [schema::one_version()]))]
    fields: Vec<FieldsSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct WeightSpec {
    /// A name that a quota can limit, such as requests.nvidia.com/gpu.
    #[schemars(schema_with = "schema::weighed_resource")]
    resource: String,
    /// What is charged for each per of the resource.
    #[schemars(schema_with = "amount")]
    amount: QuantityText,
    /// How much of the resource the amount is for. It is 1 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::positive_amount")]
    per: Option<QuantityText>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::term_rules()))]
struct FieldsSpec {
    /// The kind, as its plural and its group, such as clusters.postgresql.cnpg.io or pods.
    #[schemars(schema_with = "schema::read_resource")]
    resource: String,
    /// The API version in which the paths hold, such as v1. Objects of other versions are converted to it.
    #[schemars(schema_with = "schema::version")]
    version: String,
    /// The items to sum, such as $.spec.disks[*]. Each is then $ in multiply. By default it is the object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::path")]
    each: Option<String>,
    /// The fields whose product is an item's charge.
    #[schemars(length(min = 1, max = FieldTerm::MOST_FACTORS))]
    multiply: Vec<FactorSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct FactorSpec {
    /// A JSONPath of names, indexes and [*], such as $.spec.instances. With [*] its values are added up.
    #[schemars(schema_with = "schema::path")]
    path: String,
    /// What a missing field counts as. Without a default, an object that lacks the field is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amount")]
    default: Option<QuantityText>,
}

impl MeterSpec {
    /// Checks the spec as the API server does. The error names the field at fault.
    pub fn to_meter(&self, name: &str) -> Result<Meter, FieldError> {
        let weights = each_of(&self.weights, "spec.weights", WeightSpec::to_weight)?;
        let fields = each_of(&self.fields, "spec.fields", FieldsSpec::to_term)?;
        Meter::new(name, weights, fields)
    }
}

impl WeightSpec {
    fn to_weight(&self) -> Result<Weight, FieldError> {
        let per = match &self.per {
            Some(per) => quantity(per, "per")?,
            None => Quantity::ONE,
        };
        let amount = quantity(&self.amount, "amount")?;
        Weight::new(&self.resource.as_str().into(), amount, per)
    }
}

impl FieldsSpec {
    fn to_term(&self) -> Result<FieldTerm, FieldError> {
        let Some(resource) = GroupResource::countable(&self.resource) else {
            return Err(FieldError::new("resource", schema::NO_RESOURCE));
        };
        if !schema::is_version(&self.version) {
            return Err(FieldError::new("version", schema::NO_VERSION));
        }
        let each = path(self.each.as_deref().unwrap_or("$"), "each")?;
        let factors = each_of(&self.multiply, "multiply", FactorSpec::to_factor)?;
        FieldTerm::new(resource, &self.version, each, factors)
    }
}

impl FactorSpec {
    fn to_factor(&self) -> Result<Factor, FieldError> {
        let default = self.default.as_ref();
        Ok(Factor {
            path: path(&self.path, "path")?,
            default: default.map(|it| quantity(it, "default")).transpose()?,
        })
    }
}

fn each_of<T, U>(
    items: &[T],
    field: &str,
    check: impl Fn(&T) -> Result<U, FieldError>,
) -> Result<Vec<U>, FieldError> {
    let checked = items
        .iter()
        .enumerate()
        .map(|(index, item)| check(item).map_err(|error| error.under(format!("{field}[{index}]"))));
    checked.collect()
}

fn path(text: &str, field: &str) -> Result<FieldPath, FieldError> {
    text.parse().map_err(|error| FieldError::new(field, error))
}

/// A price may be far below a thousandth, so it is not rounded as a limit is.
fn quantity(text: &QuantityText, field: &str) -> Result<Quantity, FieldError> {
    match text.0.parse() {
        Ok(amount) if amount >= Quantity::ZERO => Ok(amount),
        Ok(_) => Err(FieldError::new(field, "must be greater than or equal to 0")),
        Err(error) => Err(FieldError::new(field, error)),
    }
}
