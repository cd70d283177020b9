//! What the strategy agent saw in a target's code and had no time to test, kept for later iterations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Grade, digest};

const MAX_OPEN: usize = 60;
const MAX_CLOSED: usize = 100;
const MAX_NOTES: usize = 30;

/// The digest of each piece of code that an entry is about, by its name.
pub type CodeDigests = BTreeMap<String, String>;

/// Both lists have their oldest entry first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notebook {
    pub suspicions: Vec<Suspicion>,
    pub notes: Vec<Note>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suspicion {
    pub id: String,
    pub component: String,
    pub hypothesis: String,
    /// Its place among those that were left with it, from 0 for the best.
    pub rank: usize,
    /// Stands for the `--focus` and the `--since` of the hunt that left it.
    #[serde(default)]
    pub aim: Option<String>,
    pub code: CodeDigests,
    /// Where its functions began. Once they have moved, the lines in `component` are outdated.
    #[serde(default)]
    pub first_lines: Vec<usize>,
    /// `None` while it is open.
    #[serde(default)]
    pub resolution: Option<Resolution>,
}

/// What became of a suspicion.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Resolution {
    /// Its test failed, and went through the gate.
    Graded { grade: Grade, reason: String },
    /// Its test passed, and coverage shows that the suspect code ran.
    RuledOut,
    /// No test settled it.
    Unsettled { reason: String },
    /// The agent read the code again, and did not test it.
    Dropped { reason: String },
}

/// How one mechanism works.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub component: String,
    pub text: String,
    pub code: CodeDigests,
}

impl Suspicion {
    /// Two iterations can come to one suspicion, and the firmer result stands.
    fn weight(&self) -> (u8, Option<Grade>) {
        match self.resolution {
            None => (0, None),
            Some(Resolution::Dropped { .. }) => (1, None),
            Some(Resolution::Unsettled { .. }) => (2, None),
            Some(Resolution::RuledOut) => (3, None),
            Some(Resolution::Graded { grade, .. }) => (4, Some(grade)),
        }
    }

    pub fn id_of(component: &str, hypothesis: &str) -> String {
        format!("{:.6}", digest([component, hypothesis]))
    }
}

impl Notebook {
    pub fn is_empty(&self) -> bool {
        self.suspicions.is_empty() && self.notes.is_empty()
    }

    /// The best first, and of equals the oldest. A hunt with an `aim` gets only those left under it.
    pub fn open(&self, aim: Option<&str>) -> Vec<&Suspicion> {
        let is_wanted = |it: &&Suspicion| aim.is_none() || it.aim.as_deref() == aim;
        let open = self.suspicions.iter().filter(|it| it.resolution.is_none());
        let mut open: Vec<&Suspicion> = open.filter(is_wanted).collect();
        open.sort_by_key(|suspicion| suspicion.rank);
        open
    }

    /// Takes in `newer`'s entries. A closed suspicion opens again only for other code, and a note replaces the
    /// one on the same component. Past the limits, the worst open and the oldest others go.
    pub fn merge(&mut self, newer: Self) {
        for suspicion in newer.suspicions {
            match self.suspicions.iter_mut().find(|known| known.id == suspicion.id) {
                Some(known)
                    if known.code != suspicion.code || known.weight() < suspicion.weight() =>
                {
                    *known = suspicion
                }
                Some(_) => {}
                None => self.suspicions.push(suspicion),
            }
        }
        let closed = self.suspicions.iter().rev().filter(|it| it.resolution.is_some());
        let kept = self.open(None).into_iter().take(MAX_OPEN).chain(closed.take(MAX_CLOSED));
        let kept: Vec<String> = kept.map(|suspicion| suspicion.id.clone()).collect();
        self.suspicions.retain(|suspicion| kept.contains(&suspicion.id));

        for note in newer.notes {
            self.notes.retain(|known| known.component != note.component);
            self.notes.push(note);
        }
        self.notes.drain(..self.notes.len().saturating_sub(MAX_NOTES));
    }

    /// Keeps the entries of which each piece of code, by its name and its digest, `holds`.
    pub fn retain(&mut self, holds: impl Fn(&str, &str) -> bool) {
        let holds = |code: &CodeDigests| code.iter().all(|(name, digest)| holds(name, digest));
        self.suspicions.retain(|suspicion| holds(&suspicion.code));
        self.notes.retain(|note| holds(&note.code));
    }
}

impl std::fmt::Display for Resolution {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Graded { grade, reason } => write!(f, "{grade}: {reason}"),
            Self::RuledOut => write!(f, "ruled out by a test that ran this code"),
            Self::Unsettled { reason } => write!(f, "not settled: {reason}"),
            Self::Dropped { reason } => write!(f, "dropped without a test: {reason}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suspicion(number: usize, rank: usize, resolution: Option<Resolution>) -> Suspicion {
        Suspicion {
            id: number.to_string(),
            component: String::new(),
            hypothesis: String::new(),
            rank,
            aim: number.is_multiple_of(3).then(|| "reads".to_owned()),
            code: [((number % 7).to_string(), "old".to_owned())].into(),
            first_lines: Vec::new(),
            resolution,
        }
    }

    #[test]
    fn any_merges_stay_bounded_keep_the_best_and_open_nothing_again() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut notebook = Notebook::default();
        for _ in 0..1500 {
            let number = random.usize(..400);
            let resolution = (random.u8(..3) == 0).then_some(Resolution::RuledOut);
            let new = suspicion(number, number % 20, resolution);
            let note = Note { component: number.to_string(), text: "".into(), code: [].into() };
            let before = notebook.clone();
            notebook.merge(Notebook { suspicions: vec![new.clone()], notes: vec![note.clone()] });

            let open = notebook.open(None);
            assert!(open.len() <= MAX_OPEN && notebook.suspicions.len() - open.len() <= MAX_CLOSED);
            assert!(open.is_sorted_by_key(|it| it.rank));
            let was_closed = |id: &str| {
                before.suspicions.iter().any(|it| it.id == id && it.resolution.is_some())
            };
            assert!(open.iter().all(|it| !was_closed(&it.id)));
            if let Some(best) = before.open(None).first().filter(|best| best.id != new.id) {
                assert!(open.contains(best));
            }
            assert!(notebook.open(Some("reads")).iter().all(|it| it.aim.is_some()));
            assert!(notebook.notes.len() <= MAX_NOTES && notebook.notes.last() == Some(&note));
        }
        let mut expired = notebook.clone();
        expired.retain(|name, digest| name > "1" && digest == "old");
        notebook.suspicions.retain(|it| it.id.parse::<usize>().unwrap() % 7 > 1);
        assert_eq!(expired, notebook);
    }
}
