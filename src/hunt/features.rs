//! The parts of the hunt that an ablation can switch off.

use serde_json::Value;

use crate::lab::Target;
use crate::tools::describe_target;

/// Where an iteration's scenario comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Planner {
    Strategy,
    Random {
        seed: u64,
    },
    /// The agent that writes the test declares the scenario with it.
    React,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Features {
    pub planner: Planner,
    pub patterns: bool,
    pub exploitation: bool,
    /// History and knowledge in the prompts, the kept harness, and the check for repeated scenarios.
    pub state: bool,
    pub notebook: bool,
    /// Whether the hunt knows CFT from BFT. The gate always does.
    pub type_distinction: bool,
    /// Repairs, and the second chances after the gate and after a pass that missed its code.
    pub testgen_loop: bool,
    /// Whether a model's scenario also steers a search.
    pub simulator: bool,
}

impl Default for Features {
    fn default() -> Self {
        Self {
            planner: Planner::Strategy,
            patterns: true,
            exploitation: true,
            state: true,
            notebook: true,
            type_distinction: true,
            testgen_loop: true,
            simulator: true,
        }
    }
}

impl Features {
    /// What the hunt's own agents are told of `target`.
    pub(super) fn describe(self, target: &Target) -> Value {
        let mut about = describe_target(target);
        if !self.type_distinction {
            (about["kind"], about["tolerance"]) = (Value::Null, Value::Null);
        }
        about
    }
}
