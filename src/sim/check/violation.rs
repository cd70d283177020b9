//! The invariants, and the violation that a rule reports when one of them breaks.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use strum::{Display, IntoStaticStr};

use crate::domain::{Category, text};
use crate::sim::adapter::event::is_write;
use crate::sim::manifest::Caveat;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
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

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PanicSite {
    /// `file:line`, relative to the library's source.
    pub line: String,
    /// The file and the function, such as `log.go commitTo`. It stays the same when lines move.
    pub name: String,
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
    /// What tells apart two bugs with this symptom, if anything does.
    pub circumstance: Option<String>,
    /// The options and lies that make up the circumstance, in the Byzantine family.
    pub factors: BTreeSet<String>,
    /// What broke in this run, in one sentence.
    pub message: String,
    pub node: u8,
    pub harm: Harm,
    /// The place and the whole message of a panic.
    pub panic: Option<(PanicSite, String)>,
    /// The warning that covers it, in a library that gives that one.
    pub caveat: Option<Caveat>,
}

impl Violation {
    /// One earlier cause can break several invariants of the log. They count as one bug.
    pub fn identity(&self) -> BugIdentity {
        match self.earlier_cause {
            Some(earlier_cause) => {
                BugIdentity { property: "log_safety", cause: earlier_cause.to_owned() }
            }
            None => {
                let parts = [&self.symptom.cause].into_iter().chain(&self.circumstance);
                let cause = parts.map(String::as_str).collect::<Vec<_>>().join(", ");
                BugIdentity { cause, ..self.symptom }
            }
        }
    }

    /// Whether it only adds factors to another violation, and so is most likely the same bug. Many
    /// bugs end in a fork or a stall, so one that needs no factor says nothing about the rest.
    pub fn is_variant_of(&self, other: &Self) -> bool {
        let has_many_causes =
            matches!(self.invariant, Invariant::Agreement | Invariant::ProgressAfterHealing);
        self.symptom == other.symptom
            && self.factors.len() > other.factors.len()
            && self.factors.is_superset(&other.factors)
            && !(has_many_causes && other.factors.is_empty())
    }

    pub fn is_latent(&self) -> bool {
        self.harm == Harm::Latent
    }

    /// Names a panic after `cause`, in place of its function. Any other violation stays as it is.
    pub fn blame_panic_on(&mut self, cause: &str) {
        if let Some((_, message)) = &self.panic {
            self.symptom.cause = format!("{cause}: {}", mask_values(message));
        }
    }

    /// Raises the harm to `LostWrite` if the lost value is a client's write.
    pub fn with_lost_value(mut self: Box<Self>, value: u32) -> Box<Self> {
        if is_write(value) {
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

    /// The same, for one that is to blame for any harm that follows.
    #[cold]
    pub fn cause_of_later_harm(self, node: u8, cause: &'static str, message: String) -> RuleResult {
        self.latent_violation(node, cause, message)
            .map_err(|violation| Box::new(Violation { earlier_cause: Some(cause), ..*violation }))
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
            circumstance: None,
            factors: BTreeSet::new(),
            message,
            node,
            harm,
            panic: None,
            caveat: None,
        }))
    }
}

/// Masks the values that vary between runs: "index 3 is out" becomes "index _ is out".
pub fn mask_values(message: &str) -> String {
    static VALUES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{.*|\b(0x[0-9a-f]+|\d+)\b").expect("a valid pattern"));
    text::one_line(&VALUES.replace_all(message.lines().next().unwrap_or_default(), "_"), 120)
}
