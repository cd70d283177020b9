//! What steers the simulator's search, and what confines it.

mod action;
mod keywords;
mod library_option;
mod negation;
mod profile;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scenario;

pub use action::Action;
pub use library_option::LibraryOption;
pub use negation::split_off_negations;
pub use profile::Profile;

// The field comments are the tool schema's descriptions: a model reads them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Plan {
    /// The actions that every run should take often.
    pub weights: Vec<Weight>,
    /// Up to 20 actions that start a run, after a first leader is elected.
    pub prefix: Vec<Action>,
    /// The library options to switch on. The others vary by run.
    pub focus: Vec<LibraryOption>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Weight {
    pub action: Action,
    /// From 0 (never) to 10 (very often).
    pub weight: f64,
}

impl Plan {
    const MAX_WEIGHT: f64 = 10.0;
    const MAX_PREFIX: usize = 20;

    /// The scenario's own plan within its limits, or else one drawn from its faults and words.
    pub fn of(scenario: &Scenario) -> Self {
        match &scenario.plan {
            Some(plan) if *plan != Self::default() => plan.clone().clamped(),
            _ => Self::from_scenario_text(scenario),
        }
    }

    pub fn clamped(mut self) -> Self {
        self.prefix.truncate(Self::MAX_PREFIX);
        let mut seen = BTreeSet::new();
        self.weights.retain(|entry| !entry.weight.is_nan() && seen.insert(entry.action));
        for entry in &mut self.weights {
            entry.weight = entry.weight.clamp(0.0, Self::MAX_WEIGHT);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scenario(plan: serde_json::Value) -> Scenario {
        let scenario = json!({
            "name": "Lost", "category": "safety", "component": "raft.go", "preconditions": [],
            "faults": ["message_duplicate"], "steps": ["Handle the Ready", "Send MsgTransferLeader"],
            "hypothesis": "With Pre-Vote on, a conflict is missed", "expected": "", "impact": "",
            "plan": plan,
        });
        serde_json::from_value(scenario).unwrap()
    }

    #[test]
    fn a_scenario_without_a_plan_gets_one_from_its_faults_and_words() {
        let plan = Plan::of(&scenario(json!({})));
        let actions: Vec<_> = plan.weights.iter().map(|entry| entry.action).collect();
        assert_eq!(actions, [Action::Election, Action::TransferLeader, Action::Duplicate]);
        assert_eq!(plan.focus, [LibraryOption::PreVote]);
    }

    #[test]
    fn an_option_is_named_by_whole_words_or_inside_one() {
        assert_eq!(Plan::from_text("lease  reads").focus, [LibraryOption::LeaseReads]);
        assert_eq!(Plan::from_text("MaxInflightMsgs").focus, [LibraryOption::NarrowWindow]);
        assert_eq!(Plan::from_text("release reads").focus, []);
    }

    #[test]
    fn a_models_plan_is_held_to_its_limits() {
        let weights = [("read", 1e9), ("read", 1.0), ("crash", -3.0)]
            .map(|(action, weight)| json!({"action": action, "weight": weight}));
        let plan = Plan::of(&scenario(json!({"weights": weights, "prefix": vec!["write"; 99]})));
        assert_eq!(plan.weights.iter().map(|entry| entry.weight).collect::<Vec<_>>(), [10.0, 0.0]);
        assert_eq!(plan.prefix.len(), 20);
    }
}
