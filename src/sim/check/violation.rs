//! The violation that a rule reports when an invariant breaks.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{Category, LOG_SAFETY, text};
pub use crate::domain::{Harm, Invariant};
use crate::sim::adapter::event::is_write;
use crate::sim::manifest::Caveat;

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
    /// The fewest voters that the cluster had until then.
    pub fewest_voters: u8,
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
                BugIdentity { property: LOG_SAFETY, cause: earlier_cause.to_owned() }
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

    /// Orders the witnesses of one bug: by their harm, and then by whether no caveat excuses it.
    pub fn strength(&self) -> (Harm, bool) {
        (self.harm, self.caveat.is_none())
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
            fewest_voters: 0,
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
