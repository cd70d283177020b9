//! A finding's title, severity and category. They follow from its evidence, and are never stored.

use serde::{Deserialize, Serialize};

use super::{
    Category, Conditions, Evidence, Harm, Invariant, ORDINARY_VOTERS, Outcome, ScheduleWitness,
    Signature, Witness, text,
};

const MAX_TITLE_CHARS: usize = 200;
/// The property of a finding whose harm has an earlier cause in the logs or the terms.
pub const LOG_SAFETY: &str = "log_safety";

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Low,
    #[default]
    Medium,
    High,
    Critical,
}

impl Category {
    /// A panic or a stall that comes of a broken log is no mere matter of liveness.
    pub fn following(self, property: &str) -> Self {
        if self == Self::Liveness && property == LOG_SAFETY { Self::Safety } else { self }
    }
}

impl Evidence {
    /// It also corrects the category that an older finding was stored with.
    pub fn category(&self, signature: &Signature) -> Category {
        self.scenario.category.following(&signature.property)
    }

    pub fn title(&self, signature: &Signature) -> String {
        let title = match (&self.witness, &self.outcome) {
            (Witness::Schedule(schedule), _) => schedule.title(&signature.place),
            (Witness::Input(fuzz), _) => {
                format!("An input makes {} fail: {}", fuzz.function, fuzz.crash)
            }
            (_, Outcome::Panicked { message, place, .. }) => {
                format!("The library panics at {place}: {message}")
            }
            (_, Outcome::Violation { message }) if !message.trim().is_empty() => {
                text::capitalised(&message.replace('_', " "))
            }
            _ => format!("The test {} fails", self.scenario.name),
        };
        let title = text::one_line(&title, MAX_TITLE_CHARS);
        if title.ends_with(['.', '…']) { title } else { title + "." }
    }

    /// `docs/findings.md` has the table.
    pub fn severity(&self, signature: &Signature) -> Severity {
        let Witness::Schedule(schedule) = &self.witness else {
            return match self.category(signature) {
                Category::Agreement => Severity::Critical,
                Category::Safety => Severity::High,
                Category::Liveness => Severity::Medium,
            };
        };
        let harm: usize = match Harm::from_repr(schedule.harm).unwrap_or(Harm::LostWrite) {
            Harm::LostWrite => 6,
            Harm::WrongData if self.scenario.category == Category::Agreement => 6,
            _ if signature.property == LOG_SAFETY => 4,
            Harm::WrongData | Harm::Outage => 4,
            Harm::Latent => 3,
        };
        let is_small = match &schedule.conditions {
            Some(conditions) => conditions.needs_a_small_cluster(),
            None => schedule.voters() < ORDINARY_VOTERS,
        };
        let rarities = schedule.conditions.as_ref().map_or(0, Conditions::rarities);
        match harm.saturating_sub(rarities + 3 * usize::from(is_small)) {
            5.. => Severity::Critical,
            4 => Severity::High,
            2 | 3 => Severity::Medium,
            _ => Severity::Low,
        }
    }
}

impl ScheduleWitness {
    fn title(&self, cause: &str) -> String {
        let is_latent = self.harm == Harm::Latent as u8;
        let harm = match self.invariant.parse() {
            Ok(Invariant::NoPanic | Invariant::NoEndlessLoop) => {
                return self.title_of_a_panic_or_loop(cause);
            }
            Ok(Invariant::ReadsAreNotStale) if is_latent => "A read may be stale",
            Ok(Invariant::ReadsAreNotStale) => "A client reads stale data",
            Ok(Invariant::ProgressAfterHealing) => "Progress stops",
            Ok(Invariant::Agreement) => "Replicas diverge",
            _ if self.harm == Harm::LostWrite as u8 => "A committed write is lost",
            Ok(Invariant::LeaderCompleteness) => "A committed entry is lost",
            Ok(invariant) if invariant.category() == Category::Agreement && !is_latent => {
                "Replicas diverge"
            }
            _ => return text::capitalised(cause),
        };
        format!("{harm}: {}", cause.replace(": ", "; "))
    }

    fn title_of_a_panic_or_loop(&self, cause: &str) -> String {
        let (place, message) = place_and_message(cause);
        let is_loop = self.invariant.parse() == Ok(Invariant::NoEndlessLoop);
        let harm = if is_loop { "A node loops for ever" } else { "A node panics" };
        let file = Some(place).filter(|place| !place.contains(' '));
        match self.failing_function(cause).or(file) {
            Some(name) if message.is_empty() => format!("{harm} in {name}"),
            Some(name) => format!("{harm} in {name}: {message}"),
            None => format!("{harm}: {place}"),
        }
    }

    /// The function in which a node panics or loops, if `cause` names one.
    pub fn failing_function<'a>(&self, cause: &'a str) -> Option<&'a str> {
        let (_file, function) = place_and_message(cause).0.split_once(' ')?;
        let has_one =
            matches!(self.invariant.parse(), Ok(Invariant::NoPanic | Invariant::NoEndlessLoop));
        (has_one && !function.contains(' ')).then_some(function)
    }
}

/// The cause of a panic or a loop starts with a file, a place such as `log.go commitTo` or else a clause.
fn place_and_message(cause: &str) -> (&str, &str) {
    cause.split_once(": ").unwrap_or((cause, ""))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Grade, Need};
    use crate::memory::tests::{finding, schedule};

    fn triaged(
        invariant: &str,
        harm: Harm,
        cause: &str,
        conditions: Conditions,
    ) -> (String, Severity) {
        let (mut evidence, mut signature) = (schedule(Grade::Confirmed, 1), finding().signature);
        let Witness::Schedule(witness) = &mut evidence.witness else { unreachable!() };
        (witness.invariant, witness.harm) = (invariant.to_owned(), harm as u8);
        witness.conditions = Some(conditions);
        evidence.scenario.category = invariant.parse::<Invariant>().unwrap().category();
        signature.place = cause.to_owned();
        (evidence.title(&signature), evidence.severity(&signature))
    }

    #[test]
    fn severity_falls_with_each_rare_need_and_in_a_small_cluster() {
        use Severity::*;
        for (harm, voters, rare, severity) in [
            (Harm::LostWrite, 3, 1, Critical),
            (Harm::LostWrite, 3, 2, High),
            (Harm::LostWrite, 1, 0, Medium),
            (Harm::Outage, 5, 0, High),
            (Harm::Outage, 3, 1, Medium),
            (Harm::Outage, 2, 0, Low),
            (Harm::Latent, 3, 0, Medium),
        ] {
            let need = |is_rare| Need { name: String::new(), words: String::new(), is_rare };
            let needs = [vec![need(true); rare], vec![need(false)]].concat();
            let conditions = Conditions { needs, voters: [voters].into(), ..Default::default() };
            assert_eq!(triaged("commit_rules", harm, "x", conditions).1, severity);
        }
    }

    #[test]
    fn a_title_is_a_sentence_that_starts_with_the_harm() {
        for (invariant, harm, cause, title) in [
            ("no_panic", Harm::Outage, "log.go cut: too far", "A node panics in cut: too far."),
            (
                "no_panic",
                Harm::Outage,
                "a leader has left: nil",
                "A node panics: a leader has left.",
            ),
            ("no_panic", Harm::Outage, "log.go: too far", "A node panics in log.go: too far."),
            ("no_endless_loop", Harm::Outage, "a.go prune", "A node loops for ever in prune."),
            (
                "log_matching",
                Harm::WrongData,
                "a term repeats",
                "Replicas diverge: a term repeats.",
            ),
            ("agreement", Harm::LostWrite, "a gap", "Replicas diverge: a gap."),
            ("durability", Harm::LostWrite, "a crash", "A committed write is lost: a crash."),
            ("election_rules", Harm::Latent, "a vote is forgotten", "A vote is forgotten."),
        ] {
            assert_eq!(triaged(invariant, harm, cause, Conditions::default()).0, title);
        }
    }

    #[test]
    fn a_panic_that_comes_of_wiped_entries_is_no_liveness_bug() {
        let mut finding = finding();
        finding.evidence.scenario.category = Category::Liveness;
        assert_eq!(finding.evidence.category(&finding.signature), Category::Liveness);
        finding.signature.property = LOG_SAFETY.to_owned();
        assert_eq!(finding.evidence.category(&finding.signature), Category::Safety);
    }
}
