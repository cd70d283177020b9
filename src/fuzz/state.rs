//! The one saved state of a run, and the files that it leaves under `data/fuzz/`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::subject::Subject;
use super::supervisor::{Step, Supervisor};
use crate::domain::{Evidence, FindingLine, Revision, Signature, digest, paths};
use crate::lab::fuzz::{Corpus, CrashClass, Harness};
use crate::memory::Documents;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FuzzTrial {
    pub subject: Subject,
    /// Where its files lie, under `data/fuzz/`.
    pub key: String,
    pub supervisor: Supervisor,
    /// What the Function Analyzer found.
    pub analysis: String,
    pub harness: Option<Harness>,
    /// What the next fuzz target must do better.
    pub feedback: Option<HarnessFeedback>,
    /// The first error of each fuzz target that was unusable.
    pub errors: Vec<String>,
    pub rounds: Vec<FuzzRound>,
    pub best: Option<BestHarness>,
    /// A crash that awaits its analysis.
    pub pending: Option<(Signature, Evidence)>,
    pub findings: Vec<FindingLine>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum HarnessFeedback {
    NoTarget,
    BuildError { output: String, source: String },
    NotCalled,
    FalseCrash { reason: String, output: String },
    Coverage { advice: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FuzzRound {
    pub coverage_percent: f64,
    pub blocks_run: usize,
    pub blocks: usize,
    pub executions: u64,
    pub seconds: f64,
    pub corpus: usize,
    /// The class of the failure that ended it early.
    pub failure: Option<CrashClass>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BestHarness {
    pub harness: Harness,
    pub coverage_percent: f64,
    pub uncovered: String,
}

impl FuzzTrial {
    pub fn is_over(&self) -> bool {
        matches!(self.supervisor.step, Step::End(_))
    }

    /// The key of the best fuzz target's file.
    pub fn target_key(&self) -> Option<String> {
        let name = self.best.as_ref()?.harness.path.rsplit('/').next()?;
        Some(format!("{}/{name}", self.key))
    }

    pub fn corpus_key(&self) -> String {
        format!("{}/corpus", self.key)
    }

    /// Makes `best` the trial's result, in the place of an earlier one.
    pub fn save_best(&mut self, documents: &Documents, best: BestHarness) -> Result<()> {
        let earlier = self.target_key();
        let Harness { code, build_script, .. } = self.best.insert(best).harness.clone();
        if let Some(script) = build_script {
            documents.save_bytes(&format!("{}/build.sh", self.key), script.as_bytes())?;
        }
        let key = self.target_key().unwrap_or_default();
        documents.save_bytes(&key, code.as_bytes())?;
        earlier.filter(|earlier| *earlier != key).map_or(Ok(()), |key| documents.remove(&key))
    }

    pub fn load_corpus(&self, documents: &Documents) -> Result<Corpus> {
        let keys = documents.list(&self.corpus_key())?;
        Ok(keys.iter().filter_map(|key| std::fs::read(documents.path(key)).ok()).collect())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FuzzRun {
    /// A digest of the code and of what was asked for. Only the same request resumes a run.
    request: String,
    key: String,
    pub trials: Vec<FuzzTrial>,
}

impl FuzzRun {
    /// The unfinished run of this request, or else a new one in a folder of its own.
    pub fn open(
        documents: &Documents,
        revision: &Revision,
        subjects: &[Subject],
        trials: u32,
    ) -> Result<Self> {
        let request = digest([format!("{:?} {subjects:?} {trials}", revision.origin)]);
        let repo = paths::slug(&revision.protocol.name);
        let mut key = String::new();
        for number in 1.. {
            key = format!("{repo}/run-{number}");
            if !documents.path(&key).exists() {
                break;
            }
            if let Some(run) = Self::load(documents, &key)?
                && run.request == request
                && !run.trials.iter().all(FuzzTrial::is_over)
            {
                tracing::info!("{repo}: resuming {}", documents.path(&key).display());
                return Ok(run);
            }
        }
        let each = subjects.iter().flat_map(|subject| (0..trials).map(move |_| subject));
        let trials = each.zip(1..).map(|(subject, number)| FuzzTrial {
            subject: subject.clone(),
            key: format!("{key}/{number}-{}", paths::slug(&subject.name)),
            supervisor: Supervisor::default(),
            analysis: String::new(),
            harness: None,
            feedback: None,
            errors: Vec::new(),
            rounds: Vec::new(),
            best: None,
            pending: None,
            findings: Vec::new(),
        });
        let run = Self { request, trials: trials.collect(), key };
        run.save(documents)?;
        Ok(run)
    }

    fn load(documents: &Documents, key: &str) -> Result<Option<Self>> {
        let Some(mut run) = documents.load::<Self>(&format!("{key}/state.json"))? else {
            return Ok(None);
        };
        // Agora 0.1.0 stored a finding with neither its bug nor its title.
        let findings = run.trials.iter_mut().flat_map(|trial| &mut trial.findings);
        for line in findings.filter(|line| line.tracking.bug.is_empty()) {
            (line.tracking.bug, line.title) = (line.id.clone(), line.name.clone());
        }
        Ok(Some(run))
    }

    pub fn save(&self, documents: &Documents) -> Result<()> {
        documents.save(&format!("{}/state.json", self.key), self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Memory;

    #[test]
    fn a_finding_in_a_released_state_gets_a_bug_and_a_title() {
        let home = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released/home");
        let documents = Memory::open(home).unwrap().documents("fuzz");
        let run = FuzzRun::load(&documents, "c-wal/run-1").unwrap().unwrap();
        let line = &run.trials[0].findings[0];
        assert_eq!(line.tracking.bug, "00b773f5a7");
        assert_eq!(line.title, "heap-buffer-overflow in sum");
    }
}
