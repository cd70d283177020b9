//! A fault scenario, and whether a protocol is obliged to survive it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use super::{Plan, Protocol, ProtocolType};

const MAX_SCENARIO_BYTES: usize = 20_000;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Category {
    Safety,
    Liveness,
    Agreement,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Fault {
    NodeCrash,
    NodeRestart,
    NetworkPartition,
    NetworkDelay,
    MessageDrop,
    MessageReorder,
    MessageDuplicate,
    DiskFailure,
    ByzantineMessage,
    Equivocation,
    InvalidSignature,
    SelectiveSend,
}

impl Fault {
    pub fn is_byzantine(self) -> bool {
        matches!(
            self,
            Self::ByzantineMessage
                | Self::Equivocation
                | Self::InvalidSignature
                | Self::SelectiveSend
        )
    }
}

// The field comments are the tool schema's descriptions: a model reads them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scenario {
    /// A short name in CamelCase.
    pub name: String,
    pub category: Category,
    /// The code at fault, as `FILE:LINE FUNCTION`.
    pub component: String,
    /// Every fault that the steps inject; may be empty.
    pub faults: Vec<Fault>,
    /// What the code does wrong, and why you believe so.
    pub hypothesis: String,
    pub preconditions: Vec<String>,
    pub steps: Vec<String>,
    /// The property that a correct implementation keeps.
    pub expected: String,
    /// What a user would suffer.
    pub impact: String,
    /// The cluster's size. Required with a Byzantine fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// How many nodes are Byzantine or, in a liveness claim, down for good. Required with a
    /// Byzantine fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub faulty_nodes: Option<u32>,
    /// How to steer the fault simulator towards this scenario.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
}

impl Scenario {
    /// Says why a model's scenario is too empty or too long to keep, if it is.
    pub fn flaw(&self) -> Option<String> {
        if self.name.trim().is_empty() || self.steps.is_empty() {
            return Some("a scenario needs a name and at least one step".to_owned());
        }
        (serde_json::json!(self).to_string().len() > MAX_SCENARIO_BYTES)
            .then(|| format!("a scenario may have {MAX_SCENARIO_BYTES} bytes: shorten it"))
    }

    /// Says why `protocol` promises nothing under these faults, if that is so.
    pub fn outside_fault_model(&self, protocol: &Protocol) -> Option<String> {
        let byzantine = self.faults.iter().find(|fault| fault.is_byzantine());
        // Crashes may stop a cluster, but no number of them excuses a wrong answer.
        let is_limited = byzantine.is_some() || self.category == Category::Liveness;
        match (byzantine, self.nodes, self.faulty_nodes) {
            (Some(fault), ..) if protocol.kind == ProtocolType::Cft => Some(format!(
                "{fault} is a Byzantine fault, which is illegal for a CFT protocol: {} assumes that \
                 nodes may crash and messages may be lost, but that no node lies",
                protocol.name
            )),
            (_, Some(nodes), Some(faulty)) if faulty > nodes => {
                Some(format!("a cluster of {nodes} nodes cannot have {faulty} faulty ones"))
            }
            (_, Some(nodes), Some(faulty)) if is_limited && faulty > protocol.tolerated(nodes) => {
                Some(format!(
                    "{faulty} faulty nodes of {nodes} is beyond the tolerance of {}, which is {}",
                    protocol.name,
                    protocol.tolerated(nodes)
                ))
            }
            (Some(fault), None, _) | (Some(fault), _, None | Some(0)) => Some(format!(
                "{fault} needs `nodes` and `faulty_nodes` (at least 1), to show that the faulty \
                 nodes are within the protocol's tolerance"
            )),
            _ => None,
        }
    }
}
