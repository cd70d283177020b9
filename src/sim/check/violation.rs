//! The invariants, and the violation that a rule reports when one of them breaks.

use strum::{Display, IntoStaticStr};

use super::panic_site::PanicSite;
use crate::domain::Category;
use crate::sim::adapter::trace::LogEntry;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Invariant {
    OneLeaderPerTerm,
    LogMatching,
    LeaderCompleteness,
    OneValuePerIndex,
    AcknowledgedWritesSurvive,
    ReadsAreNotStale,
    NoPanic,
    ProgressAfterHealing,
    ElectionRules,
    CommitRules,
    MembershipRules,
}

impl Invariant {
    pub fn category(self) -> Category {
        match self {
            Self::NoPanic | Self::ProgressAfterHealing => Category::Liveness,
            Self::OneLeaderPerTerm | Self::LogMatching | Self::OneValuePerIndex => {
                Category::Agreement
            }
            _ => Category::Safety,
        }
    }

    /// The start of a finding's name.
    pub fn name_prefix(self) -> &'static str {
        match self {
            Self::ReadsAreNotStale => "stale read",
            Self::ProgressAfterHealing => "stall",
            Self::AcknowledgedWritesSurvive | Self::LeaderCompleteness => "lost entry",
            Self::LogMatching | Self::OneValuePerIndex => "divergence",
            _ => "",
        }
    }

    /// What a correct library guarantees, and the impact on its users if it does not.
    pub fn guarantee_and_impact(self) -> (&'static str, &'static str) {
        const DIVERGENCE: &str = "Replicas can come to hold different data.";
        const LOSS: &str = "A write that a client saw succeed can be lost.";
        match self {
            Self::OneLeaderPerTerm => ("At most one node leads in a term.", DIVERGENCE),
            Self::LogMatching => {
                ("Logs that share an entry's index and term agree up to that entry.", DIVERGENCE)
            }
            Self::LeaderCompleteness => {
                ("A leader holds every entry that was committed in an earlier term.", LOSS)
            }
            Self::OneValuePerIndex => ("Every node applies the same entries in order.", DIVERGENCE),
            Self::AcknowledgedWritesSurvive => ("A write that was applied survives crashes.", LOSS),
            Self::ReadsAreNotStale => (
                "A linearizable read sees every write that was acknowledged before it began.",
                "A client can read a value that has already been overwritten.",
            ),
            Self::NoPanic => (
                "The library does not panic while its caller keeps to its contract.",
                "The node's process ends.",
            ),
            Self::ProgressAfterHealing => (
                "Once every fault has ended, each member applies a new write and serves a read, and an automatic joint change ends.",
                "What is stuck stays so until an operator steps in.",
            ),
            Self::ElectionRules => (
                "A node votes once in a term, for a log as new as its own, and a leader is a voter with a quorum.",
                "A node can lead without the right to, and overwrite committed entries.",
            ),
            Self::CommitRules => (
                "Only a leader commits, and only an entry of its term that a quorum has stored.",
                LOSS,
            ),
            Self::MembershipRules => (
                "Membership changes one step at a time, and in the same way on every node.",
                "Two groups with no node in common can each decide.",
            ),
        }
    }
}

/// What tells one bug from another. It holds no node, index, term or line number.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct BugIdentity {
    pub property: &'static str,
    pub cause: String,
}

/// How much harm a run shows, from least to most. Of two witnesses of a bug, the more harmful is
/// kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// A rule that safety rests on was broken, but no harm followed in this run.
    Latent,
    Outage,
    WrongData,
    LostWrite,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pub invariant: Invariant,
    /// The rule that broke, and how.
    pub symptom: BugIdentity,
    /// An earlier event that explains the symptom, if there was one.
    pub earlier_cause: Option<&'static str>,
    /// What broke in this run, in one sentence.
    pub message: String,
    pub node: u8,
    pub harm: Harm,
    /// The place and the message of a panic.
    pub panic: Option<(PanicSite, String)>,
}

impl Violation {
    /// One earlier cause can break several invariants of the log. They count as one bug.
    pub fn identity(&self) -> BugIdentity {
        match self.earlier_cause {
            Some(earlier_cause) => {
                BugIdentity { property: "log_safety", cause: earlier_cause.to_owned() }
            }
            None => self.symptom.clone(),
        }
    }

    /// Raises the harm to `LostWrite` if the lost entry is a client's write.
    pub fn with_lost_entry(mut self: Box<Self>, entry: LogEntry) -> Box<Self> {
        if entry.is_write() {
            self.harm = Harm::LostWrite;
        }
        self
    }
}

/// The violation is boxed to keep the result small, since nearly every event passes.
pub type RuleResult = Result<(), Box<Violation>>;

impl Invariant {
    /// For a broken rule that has done no harm yet.
    #[cold]
    pub fn latent_violation(self, node: u8, cause: &str, message: String) -> RuleResult {
        self.violated(node, cause, message)
            .map_err(|violation| Box::new(Violation { harm: Harm::Latent, ..*violation }))
    }

    #[cold]
    pub fn violated(self, node: u8, cause: &str, message: String) -> RuleResult {
        let symptom = BugIdentity { property: self.into(), cause: cause.to_owned() };
        let harm =
            if self.category() == Category::Liveness { Harm::Outage } else { Harm::WrongData };
        Err(Box::new(Violation {
            invariant: self,
            symptom,
            earlier_cause: None,
            message,
            node,
            harm,
            panic: None,
        }))
    }
}
