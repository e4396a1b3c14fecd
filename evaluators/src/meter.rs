//! A checked Meter, and what it charges an object.

use std::collections::BTreeSet;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::fields::field_term::{FieldTerm, Reading};
use crate::quantity::exact::{Exact, Rates};
use crate::{Cost, FieldError, Footprint, GroupResource, Quantity, ResourceList, ResourceName};

/// A resource that is defined as a sum of terms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meter {
    name: ResourceName,
    weights: Vec<Weight>,
    /// The weights' amounts, in their order.
    rates: Rates,
    fields: Vec<Arc<FieldTerm>>,
}

/// An `amount` for each `per` of a resource that kquota counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Weight {
    resource: ResourceName,
    amount: Quantity,
    per: Quantity,
}

impl Weight {
    /// Why a name that nothing counts is refused.
    pub const NOT_COUNTED: &str = "must be a name that a quota can limit, and no meter, such as \
        requests.cpu, requests.nvidia.com/gpu, services.loadbalancers or count/jobs.batch";
    /// Why a `per` of zero is refused.
    pub const NOT_POSITIVE: &str = "must be above zero; leave it out for 1";

    /// The error names the field at fault, from the weight.
    pub fn new(
        resource: &ResourceName,
        amount: Quantity,
        per: Quantity,
    ) -> Result<Self, FieldError> {
        let is_of_class = resource.requested().is_some_and(|it| it.is_of_class());
        if !resource.is_well_formed() || (resource.counted_from().is_none() && !is_of_class) {
            return Err(FieldError::new("resource", Self::NOT_COUNTED));
        }
        if !per.is_positive() {
            return Err(FieldError::new("per", Self::NOT_POSITIVE));
        }
        Ok(Self {
            resource: resource.canonical(),
            amount,
            per,
        })
    }

    /// `2 of requests.nvidia.com/gpu at 80Gi each (160Gi)`.
    fn explain(&self, used: Quantity) -> String {
        let Self {
            resource,
            amount,
            per,
        } = self;
        let rate = if *per == Quantity::ONE {
            format!("{amount} each")
        } else {
            format!("{amount} per {per}")
        };
        let charge = Rates::new([(*amount, *per)].into_iter()).apply([used].into_iter());
        format!("{used} of {resource} at {rate} ({})", charge.rounded_up())
    }
}

impl Meter {
    /// The most entries of `weights`.
    pub const MOST_WEIGHTS: usize = 64;
    /// The most entries of `fields`.
    pub const MOST_FIELDS: usize = 16;
    /// Why a Meter without terms is refused.
    pub const NO_TERMS: &str = "a Meter must have weights, or fields, or both";
    /// Why two versions of a kind are refused.
    pub const TWO_VERSIONS: &str = "must name one version of each resource; the API server \
        converts objects of other versions to it";

    /// `name` is that of the Meter object. The error names the field at fault.
    pub fn new(
        name: &str,
        weights: Vec<Weight>,
        fields: Vec<FieldTerm>,
    ) -> Result<Self, FieldError> {
        if weights.is_empty() && fields.is_empty() {
            return Err(FieldError::new("spec", Self::NO_TERMS));
        }
        for (field, count, most) in [
            ("spec.weights", weights.len(), Self::MOST_WEIGHTS),
            ("spec.fields", fields.len(), Self::MOST_FIELDS),
        ] {
            if count > most {
                return Err(FieldError::new(
                    field,
                    format!("must have at most {most} items"),
                ));
            }
        }
        let resources = BTreeSet::from_iter(fields.iter().map(FieldTerm::resource));
        let versions = BTreeSet::from_iter(fields.iter().map(|it| (it.resource(), it.version())));
        if versions.len() > resources.len() {
            return Err(FieldError::new("spec.fields", Self::TWO_VERSIONS));
        }
        Ok(Self {
            name: ResourceName::of_meter(name),
            rates: Rates::new(weights.iter().map(|it| (it.amount, it.per))),
            weights,
            fields: fields.into_iter().map(Arc::new).collect(),
        })
    }

    /// The name under which a quota limits it: `meter/NAME`.
    pub fn name(&self) -> &ResourceName {
        &self.name
    }

    /// The resources that it has weights on, under their canonical names.
    pub(crate) fn weighed(&self) -> impl Iterator<Item = &ResourceName> {
        self.weights.iter().map(|weight| &weight.resource)
    }

    /// Its `fields`.
    pub fn field_terms(&self) -> impl Iterator<Item = &Arc<FieldTerm>> {
        self.fields.iter()
    }

    /// The sum of all terms, rounded up once. `amounts` is what the object is charged otherwise.
    pub(crate) fn charge(&self, cost: &Cost, amounts: &ResourceList) -> Quantity {
        let used = self.weighed().map(|resource| amounts.amount(resource));
        let mut sum: Exact = self.rates.apply(used);
        for (_, reading) in self.readings_of(cost) {
            sum += &reading.amount;
        }
        sum.rounded_up()
    }

    /// Each term that adds to an object's charge, in words.
    pub(crate) fn explain(&self, cost: &Cost, amounts: &ResourceList) -> Vec<String> {
        let mut terms = Vec::new();
        for weight in &self.weights {
            let used = amounts.amount(&weight.resource);
            if used.is_positive() && weight.amount.is_positive() {
                terms.push(weight.explain(used));
            }
        }
        for (term, reading) in self.readings_of(cost) {
            let amount = reading.amount.rounded_up();
            if amount.is_positive() {
                terms.push(format!("{term} ({amount})"));
            }
        }
        terms
    }

    /// Whether its charge is known: the object has been read with each term that applies to it.
    pub fn has_read(&self, cost: &Cost) -> bool {
        self.terms_for(cost)
            .all(|term| cost.readings().get(term).is_some())
    }

    /// The fields that a create (`old` is `None`) or an update must specify, and does not.
    pub fn must_specify<'c>(
        &'c self,
        new: &'c Cost,
        old: Option<&'c Cost>,
    ) -> impl Iterator<Item = &'c SmolStr> {
        self.readings_of(new).filter_map(move |(term, reading)| {
            reading.must_specify(old.and_then(|old| old.readings().get(term)))
        })
    }

    /// All that an object would have to specify to be created under a quota on this Meter.
    pub fn unspecified(&self, object: &Footprint) -> Vec<String> {
        let weighed = self.weighed().filter(|name| object.leaves_out(name));
        let fields = self
            .must_specify(&object.cost, None)
            .map(SmolStr::to_string);
        weighed.map(ResourceName::to_string).chain(fields).collect()
    }

    fn readings_of<'c>(
        &'c self,
        cost: &'c Cost,
    ) -> impl Iterator<Item = (&'c Arc<FieldTerm>, &'c Reading)> {
        self.terms_for(cost)
            .filter_map(|term| Some((term, cost.readings().get(term)?)))
    }

    /// A pod that has ended uses nothing of what its fields ask for.
    fn terms_for<'c>(&'c self, cost: &'c Cost) -> impl Iterator<Item = &'c Arc<FieldTerm>> {
        let has_ended = || *cost.resource() == GroupResource::PODS && !cost.is_of_live_pod();
        self.field_terms()
            .filter(move |term| term.resource() == cost.resource() && !has_ended())
    }
}
