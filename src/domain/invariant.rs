//! The invariants that the simulator checks, and how much harm a broken one does.

use strum::{Display, EnumString, FromRepr, IntoStaticStr};

use super::Category;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Invariant {
    Agreement,
    Validity,
    Durability,
    Linearizability,
    NoEquivocation,
    NoPanic,
    ProgressAfterHealing,
    // The Byzantine family's.
    NoEndlessLoop,
    CertificateRules,
    LockingRules,
    // The Raft family's.
    OneLeaderPerTerm,
    LogMatching,
    LeaderCompleteness,
    OneValuePerIndex,
    AcknowledgedWritesSurvive,
    ReadsAreNotStale,
    LeaderStepsDown,
    ElectionRules,
    CommitRules,
    MembershipRules,
}

impl Invariant {
    pub fn category(self) -> Category {
        match self {
            Self::NoPanic
            | Self::NoEndlessLoop
            | Self::ProgressAfterHealing
            | Self::LeaderStepsDown => Category::Liveness,
            Self::Agreement
            | Self::OneLeaderPerTerm
            | Self::LogMatching
            | Self::OneValuePerIndex => Category::Agreement,
            _ => Category::Safety,
        }
    }

    /// Whether no family has a rule of this name.
    pub fn is_only_shared(self) -> bool {
        self < Self::NoPanic
    }

    /// The start of a finding's name.
    pub fn name_prefix(self) -> &'static str {
        match self {
            Self::ReadsAreNotStale => "stale read",
            Self::Durability => "lost decision",
            Self::ProgressAfterHealing => "stall",
            Self::NoEndlessLoop => "endless loop",
            Self::AcknowledgedWritesSurvive | Self::LeaderCompleteness => "lost entry",
            Self::Agreement | Self::LogMatching | Self::OneValuePerIndex => "divergence",
            _ => "",
        }
    }

    /// What a correct library guarantees, and the impact on its users if it does not.
    pub fn guarantee_and_impact(self) -> (&'static str, &'static str) {
        const DIVERGENCE: &str = "Replicas can come to hold different data.";
        const LOSS: &str = "A write that a client saw succeed can be lost.";
        match self {
            Self::Agreement => {
                ("Every node decides the same values in the same order.", DIVERGENCE)
            }
            Self::Validity => (
                "What is decided was proposed, and is valid.",
                "Replicas can hold data that no client wrote.",
            ),
            Self::Durability => ("A decision survives crashes.", LOSS),
            Self::Linearizability => (
                "Each reply fits the decided order, and follows every write that a client saw before its request began.",
                "A client can read a value that has already been overwritten, or trust a write that did not happen.",
            ),
            Self::NoEquivocation => (
                "A node votes for one value in a round, even across restarts.",
                "Two values can each get a quorum.",
            ),
            Self::NoEndlessLoop => (
                "The library finishes with each message, whatever a faulty node has put in it.",
                "The node spins, and does nothing more.",
            ),
            Self::CertificateRules => (
                "A node accepts a certificate only if a quorum has signed just what it claims.",
                "Faulty nodes can move a correct one on without a quorum.",
            ),
            Self::LockingRules => (
                "A locked node votes against its block only after a quorum has done so in a later round.",
                "A block that one node has decided can lose to another.",
            ),
            Self::LeaderStepsDown => (
                "A leader that hears from no quorum steps down when its lease ends.",
                "Clients keep waiting on a leader that can commit nothing.",
            ),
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
                "Once a quorum has healed, each of its members applies a new write and serves a read, and an automatic joint change ends. A calm cluster answers every request.",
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

/// How much harm a run shows, from least to most. Of two witnesses of a bug, the more harmful is
/// kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, FromRepr)]
#[repr(u8)]
pub enum Harm {
    /// A rule that safety rests on was broken, but no harm followed in this run.
    Latent,
    Outage,
    WrongData,
    LostWrite,
}
