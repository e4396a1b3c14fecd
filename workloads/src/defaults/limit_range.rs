//! LimitRange: the defaults that it gives to containers, and the bounds that it puts on them, on
//! pods and on claims.

use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem};
use kquota_evaluators::cost::{PodShape, Requirements};
use kquota_evaluators::{FieldError, Quantity, ResourceList, ResourceName};

use super::rejection::{Rejection, unless_any};

/// What a LimitRange says.
#[derive(PartialEq)]
pub(super) struct Limits(Box<[Bounds]>);

/// One item of a LimitRange.
#[derive(PartialEq)]
struct Bounds {
    /// `Container`, `Pod` or `PersistentVolumeClaim`.
    subject: String,
    min: ResourceList,
    max: ResourceList,
    ratio: ResourceList,
    defaults: Requirements,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Request,
    Limit,
}

impl Limits {
    /// With the defaults that the API server gives a LimitRange itself.
    pub(super) fn of(range: &LimitRange) -> Result<Self, FieldError> {
        let items = range.spec.iter().flat_map(|spec| &spec.limits).enumerate();
        let bounds = items.map(|(index, item)| Bounds::of(item, &format!("spec.limits[{index}]")));
        Ok(Self(bounds.collect::<Result<_, _>>()?))
    }

    pub(super) fn default_requests(&self) -> ResourceList {
        self.0.iter().map(|bounds| &bounds.defaults.requests).sum()
    }

    pub(super) fn apply_defaults(&self, pod: &mut PodShape) {
        for bounds in self.0.iter().filter(|bounds| bounds.subject == "Container") {
            for container in &mut pod.containers {
                container
                    .resources
                    .limits
                    .fill_from(&bounds.defaults.limits);
                container
                    .resources
                    .requests
                    .fill_from(&bounds.defaults.requests);
            }
        }
    }

    pub(super) fn check_pod(&self, pod: &PodShape) -> Result<(), Rejection> {
        let mut violations = Vec::new();
        for bounds in &self.0 {
            match bounds.subject.as_str() {
                "Container" => {
                    for container in &pod.containers {
                        violations.extend(bounds.violations(&container.resources, Side::Limit));
                    }
                }
                "Pod" => violations.extend(bounds.violations(&pod.effective(), Side::Limit)),
                _ => {}
            }
        }
        unless_any(violations, Rejection::Forbidden)
    }

    pub(super) fn check_claim(&self, requests: &ResourceList) -> Result<(), Rejection> {
        let resources = Requirements {
            requests: requests.clone(),
            ..Requirements::default()
        };
        let applicable = self
            .0
            .iter()
            .filter(|bounds| bounds.subject == "PersistentVolumeClaim");
        let violations = applicable.flat_map(|bounds| bounds.violations(&resources, Side::Request));
        unless_any(violations.collect(), Rejection::Forbidden)
    }
}

impl Bounds {
    fn of(item: &LimitRangeItem, parent: &str) -> Result<Self, FieldError> {
        let list = |list: &Option<_>, field: &str| {
            ResourceList::parse(list.as_ref(), &format!("{parent}.{field}"))
        };
        let min = list(&item.min, "min")?;
        let max = list(&item.max, "max")?;
        let mut limits = list(&item.default, "default")?;
        let mut requests = list(&item.default_request, "defaultRequest")?;
        let ratio = list(&item.max_limit_request_ratio, "maxLimitRequestRatio")?;
        limits.fill_from(&max);
        requests.fill_from(&limits);
        requests.fill_from(&min);
        Ok(Self {
            subject: item.type_.clone(),
            min,
            max,
            ratio,
            defaults: Requirements { limits, requests },
        })
    }

    /// `max_needs` is the side that must be set if there is a maximum: the limit, or for a claim
    /// its request.
    fn violations(&self, resources: &Requirements, max_needs: Side) -> Vec<String> {
        let subject = &self.subject;
        let mut violations = Vec::new();
        for (name, min) in self.min.iter() {
            if let Some(why) = out_of_bounds(resources, name, Side::Request, |value| value < min) {
                violations.push(format!("minimum {name} usage per {subject} is {min}{why}"));
            }
        }
        for (name, max) in self.max.iter() {
            if let Some(why) = out_of_bounds(resources, name, max_needs, |value| value > max) {
                violations.push(format!("maximum {name} usage per {subject} is {max}{why}"));
            }
        }
        for (name, ratio) in self.ratio.iter() {
            if let Some(why) = above_ratio(resources, name, ratio) {
                violations.push(format!(
                    "{name} max limit to request ratio per {subject} is {ratio}, but {why}"
                ));
            }
        }
        violations
    }
}

impl Side {
    fn of(self, resources: &Requirements, name: &ResourceName) -> Option<Quantity> {
        match self {
            Self::Request => resources.requests.get(name),
            Self::Limit => resources.limits.get(name),
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Request => Self::Limit,
            Self::Limit => Self::Request,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Limit => "limit",
        }
    }
}

/// The end of the API server's sentence, if the `needed` side is missing or either side is outside
/// a bound.
fn out_of_bounds(
    resources: &Requirements,
    name: &ResourceName,
    needed: Side,
    is_outside: impl Fn(Quantity) -> bool,
) -> Option<String> {
    if needed.of(resources, name).is_none() {
        return Some(format!(".  No {} is specified", needed.word()));
    }
    [needed, needed.other()].into_iter().find_map(|side| {
        let value = side.of(resources, name)?;
        is_outside(value).then(|| format!(", but {} is {value}", side.word()))
    })
}

fn above_ratio(resources: &Requirements, name: &ResourceName, most: Quantity) -> Option<String> {
    let given = |side: Side| side.of(resources, name).filter(|value| !value.is_zero());
    let missing = |side: Side| Some(format!("no {0} is specified or {0} is 0", side.word()));
    let Some(request) = given(Side::Request) else {
        return missing(Side::Request);
    };
    let Some(limit) = given(Side::Limit) else {
        return missing(Side::Limit);
    };

    let most_thousandths = most.times(1000).holds(Quantity::ONE);
    if limit.times(1000) <= request.times(most_thousandths) {
        return None;
    }
    // The API server prints it rounded to six places.
    let millionths = limit.times(10_000_000).holds(request).saturating_add(5) / 10;
    Some(format!(
        "provided ratio is {}.{:06}",
        millionths / 1_000_000,
        millionths % 1_000_000
    ))
}
