//! A rollout that goes by steps, as those of Argo Rollouts do.

use serde::Deserialize;

/// A point that a rollout cannot pass until so many old and new pods run together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stage {
    pub old: u64,
    pub new: u64,
}

/// The steps by which traffic moves from the stable pods to the canary's.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Canary {
    steps: Vec<Step>,
    /// The weight that stands for all traffic.
    max_weight: u32,
    /// Whether stable pods go as traffic leaves them. Only a traffic router allows that.
    shrinks_stable: bool,
    /// The fewest pods of a side that has any, under a traffic router.
    min_pods: u32,
}

impl Default for Canary {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            max_weight: 100,
            shrinks_stable: false,
            min_pods: 0,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    /// The canary's part of the traffic from here on.
    weight: Option<u32>,
    scale: Option<Scale>,
}

/// The canary's size from here on. With neither field, it follows the traffic again.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Scale {
    replicas: Option<u32>,
    weight: Option<u32>,
}

impl Canary {
    /// Without a traffic router, the ratio of the pods divides the traffic. If the rollout
    /// `may_surge`, it adds a pod wherever that comes closer to the weight.
    pub(crate) fn stages_by_ratio(&self, replicas: u64, may_surge: bool) -> Vec<Stage> {
        let weights = self.steps.iter().filter_map(|step| step.weight);
        weights
            .filter_map(|weight| self.closest_ratio(weight.into(), replicas, may_surge))
            .collect()
    }

    /// A traffic router moves traffic only once the canary has all the pods of a step, so the
    /// stable pods are still those of the step before.
    pub(crate) fn routed_stages(&self, replicas: u64) -> Vec<Stage> {
        let all = self.all_traffic();
        let pods_for = |weight: u64| self.at_least_min((replicas * weight).div_ceil(all), replicas);
        let stable_beside = |canary_weight: u64| {
            if self.shrinks_stable {
                pods_for(all.saturating_sub(canary_weight))
            } else {
                replicas
            }
        };

        let mut stages = Vec::new();
        let mut traffic = 0;
        let mut scale = Scale::default();
        for step in &self.steps {
            let traffic_before = traffic;
            traffic = step.weight.map_or(traffic, u64::from);
            scale = step.scale.unwrap_or(scale);
            let (new, weight) = match (scale.replicas, scale.weight) {
                (Some(pods), _) => (self.at_least_min(pods.into(), replicas), 0),
                (None, Some(weight)) => (pods_for(weight.into()), weight.into()),
                (None, None) => (pods_for(traffic), traffic),
            };
            let old = stable_beside(weight.min(traffic_before));
            stages.push(Stage { old, new });
        }
        stages.push(Stage {
            old: stable_beside(traffic),
            new: replicas,
        });
        stages
    }

    fn all_traffic(&self) -> u64 {
        self.max_weight.max(1).into()
    }

    fn at_least_min(&self, pods: u64, replicas: u64) -> u64 {
        match pods {
            0 => 0,
            _ => pods.max(replicas.min(self.min_pods.into())),
        }
    }

    /// `None` for a weight at which one side has no pods, since every rollout passes those.
    fn closest_ratio(&self, weight: u64, replicas: u64, may_surge: bool) -> Option<Stage> {
        let all = self.all_traffic();
        if weight == 0 || weight >= all {
            return None;
        }
        let rounded_up = (replicas * weight).div_ceil(all);
        let rounded_down = replicas * weight / all;

        let mut candidates = Vec::new();
        for total in replicas..=replicas + u64::from(may_surge) {
            // Halfway between two counts, the larger one wins.
            let is_halfway = 2 * (total * weight % all) == all;
            candidates.push((rounded_up, total));
            if !is_halfway {
                candidates.push((rounded_down, total));
            }
        }
        candidates.retain(|(new, total)| (1..*total).contains(new));

        // The distance from the weight is `error / total`, so each error is scaled by the other
        // total.
        let error = |(new, total): (u64, u64)| u128::from((new * all).abs_diff(total * weight));
        let (new, total) = candidates.into_iter().min_by(|one, other| {
            (error(*one) * u128::from(other.1)).cmp(&(error(*other) * u128::from(one.1)))
        })?;
        Some(Stage {
            old: total - new,
            new,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pairs(stages: Vec<Stage>) -> Vec<(u64, u64)> {
        stages.iter().map(|stage| (stage.old, stage.new)).collect()
    }

    fn canary(fields: Value) -> Canary {
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_step_surges_by_one_pod_where_that_comes_closer_to_its_weight() {
        let cases = [
            (4, 20, true, vec![(4, 1)]),
            (4, 20, false, vec![(3, 1)]),
            (4, 25, true, vec![(3, 1)]),
            (10, 5, true, vec![(10, 1)]),
            (10, 30, true, vec![(7, 3)]),
            (3, 50, true, vec![(2, 2)]),
            (3, 50, false, vec![(1, 2)]),
            (1, 95, true, vec![(1, 1)]),
            (1, 95, false, vec![]),
            (4, 100, true, vec![]),
            (0, 50, true, vec![]),
        ];
        for (replicas, weight, may_surge, want) in cases {
            let canary = canary(json!({"steps": [{"weight": weight}]}));
            let stages = pairs(canary.stages_by_ratio(replicas, may_surge));
            assert_eq!(stages, want, "{weight}% of {replicas}, surge: {may_surge}");
        }
    }

    #[test]
    fn stable_pods_go_only_after_the_traffic_has_left_them() {
        let steps = json!([{"weight": 20}, {"weight": 50}]);
        let by_hand = json!([{"scale": {"replicas": 12}}, {"weight": 50}, {"scale": {}}]);
        let cases = [
            (json!({"steps": steps}), vec![(10, 2), (10, 5), (10, 10)]),
            (
                json!({"steps": steps, "shrinksStable": true}),
                vec![(10, 2), (8, 5), (5, 10)],
            ),
            (
                json!({"steps": steps, "shrinksStable": true, "minPods": 6}),
                vec![(10, 6), (8, 6), (6, 10)],
            ),
            (
                json!({"steps": by_hand, "shrinksStable": true}),
                vec![(10, 12), (10, 12), (5, 5), (5, 10)],
            ),
        ];
        for (fields, want) in cases {
            assert_eq!(
                pairs(canary(fields.clone()).routed_stages(10)),
                want,
                "{fields}"
            );
        }
    }
}
