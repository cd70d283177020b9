//! How a scenario steers the simulator's search.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter};

use super::{Fault, Scenario};

/// Something that the simulator can do to a cluster.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    EnumIter,
    EnumCount,
)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Write,
    Read,
    Election,
    Tick,
    ChangeMembers,
    LeaveJoint,
    TransferLeader,
    Compact,
    RequestSnapshot,
    ForgetLeader,
    ReportUnreachable,
    Partition,
    DeposeLeader,
    Heal,
    Crash,
    Restart,
    CrashAndRestart,
    LoseUnsyncedWrites,
    StallNode,
    ResumeNode,
    Reorder,
    Drop,
    DeliverLate,
    Duplicate,
    StrandFollower,
}

/// A setting of the library under test. The order is that of the wire format's bits.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, EnumIter,
)]
#[serde(rename_all = "snake_case")]
pub enum LibraryOption {
    PreVote,
    CheckQuorum,
    AsyncWrites,
    BatchAppends,
    LazyCommit,
    SmallMessages,
    NarrowWindow,
    SmallApplies,
    EarlyApply,
    SmallQuotas,
}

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

const ACTION_WORDS: &[(&str, &[Action])] = &[
    ("read", &[Action::Read, Action::DeposeLeader]),
    ("linearizab", &[Action::Read]),
    ("propos", &[Action::Write]),
    ("commit", &[Action::Write]),
    ("elect", &[Action::Election]),
    ("vote", &[Action::Election]),
    ("campaign", &[Action::Election]),
    ("heartbeat", &[Action::Tick]),
    ("conf", &[Action::ChangeMembers]),
    ("member", &[Action::ChangeMembers]),
    ("learner", &[Action::ChangeMembers]),
    ("joint", &[Action::ChangeMembers, Action::LeaveJoint]),
    ("transfer", &[Action::TransferLeader]),
    ("snapshot", &[Action::Compact, Action::RequestSnapshot, Action::StrandFollower]),
    ("compact", &[Action::Compact]),
    ("partition", &[Action::Partition, Action::Heal]),
    ("crash", &[Action::CrashAndRestart]),
    ("restart", &[Action::CrashAndRestart]),
    ("unreachable", &[Action::ReportUnreachable]),
];

const OPTION_WORDS: &[(&str, LibraryOption)] = &[
    ("prevote", LibraryOption::PreVote),
    ("checkquorum", LibraryOption::CheckQuorum),
    ("async", LibraryOption::AsyncWrites),
    ("batch", LibraryOption::BatchAppends),
    ("inflight", LibraryOption::NarrowWindow),
    ("quota", LibraryOption::SmallQuotas),
];

/// Words that start like one of `ACTION_WORDS`, and mean something else.
const FALSE_FRIENDS: &[&str] = &["ready", "conflict", "confirm"];

impl Plan {
    const MAX_WEIGHT: f64 = 10.0;
    const MAX_PREFIX: usize = 20;

    /// The scenario's own plan within its limits, or else one drawn from its faults and words.
    pub fn of(scenario: &Scenario) -> Self {
        match &scenario.plan {
            Some(plan) if *plan != Self::default() => plan.clone().clamped(),
            _ => Self::derived(scenario),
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

    fn derived(scenario: &Scenario) -> Self {
        let parts = [&scenario.component, &scenario.hypothesis, &scenario.expected];
        let parts = parts.into_iter().chain(&scenario.preconditions).chain(&scenario.steps);
        Self::of_words(&parts.cloned().collect::<Vec<_>>().join(" "), &scenario.faults)
    }

    /// The plan that a person's own words suggest.
    pub fn about(text: &str) -> Self {
        Self::of_words(text, &[])
    }

    fn of_words(text: &str, faults: &[Fault]) -> Self {
        let text = text.to_lowercase();
        let words: Vec<&str> = (text.split(|c: char| !c.is_alphabetic()))
            .map(|word| word.trim_start_matches("msg"))
            .filter(|word| !FALSE_FRIENDS.iter().any(|friend| word.starts_with(friend)))
            .collect();
        let named =
            ACTION_WORDS.iter().filter(|(stem, _)| words.iter().any(|w| w.starts_with(stem)));
        let injected = faults.iter().flat_map(|&fault| actions_for(fault));
        let actions: BTreeSet<Action> =
            named.flat_map(|(_, actions)| *actions).chain(injected).copied().collect();
        let joined = words.concat();
        let focus = OPTION_WORDS.iter().filter(|(word, _)| joined.contains(word));
        Self {
            weights: actions.into_iter().map(|action| Weight { action, weight: 5.0 }).collect(),
            prefix: Vec::new(),
            focus: focus.map(|&(_, option)| option).collect(),
        }
    }
}

fn actions_for(fault: Fault) -> &'static [Action] {
    match fault {
        Fault::NodeCrash => &[Action::Crash, Action::Restart],
        Fault::NodeRestart => &[Action::CrashAndRestart],
        Fault::NetworkPartition => &[Action::Partition, Action::DeposeLeader, Action::Heal],
        Fault::NetworkDelay => &[Action::Drop, Action::DeliverLate],
        Fault::MessageDrop => &[Action::Drop],
        Fault::MessageReorder => &[Action::Reorder],
        Fault::MessageDuplicate => &[Action::Duplicate],
        Fault::DiskFailure => &[Action::LoseUnsyncedWrites, Action::StallNode, Action::ResumeNode],
        _ => &[],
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
    fn a_models_plan_is_held_to_its_limits() {
        let weights = [("read", 1e9), ("read", 1.0), ("crash", -3.0)]
            .map(|(action, weight)| json!({"action": action, "weight": weight}));
        let plan = Plan::of(&scenario(json!({"weights": weights, "prefix": vec!["write"; 99]})));
        assert_eq!(plan.weights.iter().map(|entry| entry.weight).collect::<Vec<_>>(), [10.0, 0.0]);
        assert_eq!(plan.prefix.len(), 20);
    }
}
