//! A built fuzz target: searches with it, runs inputs through it and measures what they reach.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use regex::Regex;

use super::crash::{Crash, CrashClass};
use super::{Corpus, FuzzEngine, InputLimits, Purpose, libfuzzer};
use crate::domain::{Coverage, digest};
use crate::lab::file_tree;
use crate::lab::process::{Finished, Job};
use crate::lab::workspace::Workspace;

const MAX_INPUTS: usize = 5_000;
const MAX_INPUT_BYTES: u64 = 1 << 20;
const MAX_CORPUS_BYTES: usize = 64 << 20;
/// Time to start, to load a corpus and to write a report, on a busy machine.
const GRACE: Duration = Duration::from_secs(60);
/// Each failing input in a corpus costs one more run of it.
const MAX_DROP_PASSES: usize = 20;

pub struct Binary {
    engine: &'static dyn FuzzEngine,
    workspace: Workspace,
    limits: InputLimits,
}

pub struct SearchResult {
    pub corpus: Corpus,
    pub executions: u64,
    pub seconds: f64,
    /// What ended the search early.
    pub crash: Option<Crash>,
    /// The input that the engine blames for it.
    pub input: Option<Vec<u8>>,
}

impl Binary {
    pub(super) fn new(
        engine: &'static dyn FuzzEngine,
        workspace: Workspace,
        limits: InputLimits,
    ) -> Self {
        Self { engine, workspace, limits }
    }

    /// Offers later searches `words` to put into their inputs. Go's engine takes none.
    pub fn suggest(&self, words: &BTreeSet<Vec<u8>>) -> Result<()> {
        let dictionary = libfuzzer::dictionary(words);
        file_tree::write(&self.workspace.out(), libfuzzer::DICTIONARY, dictionary.as_bytes())
    }

    /// Fuzzes from `corpus` for `time`, or until an input fails.
    pub async fn search(&self, corpus: &Corpus, time: Duration) -> Result<SearchResult> {
        self.fuzz(corpus, self.engine.search(time, self.limits), time).await
    }

    /// Like `search`, without adding the fuzz target's own seeds again.
    pub(super) async fn resume(&self, corpus: &Corpus, time: Duration) -> Result<SearchResult> {
        self.fuzz(corpus, self.engine.search(time, self.limits).env("AGORA_SEEDS", ""), time).await
    }

    async fn fuzz(&self, corpus: &Corpus, job: Job, time: Duration) -> Result<SearchResult> {
        let first = Corpus::from([self.engine.first_input().to_vec()]);
        let corpus = if corpus.is_empty() { &first } else { corpus };
        let finished = self.on(corpus, job, time).await?;
        let crash = self.crash(&finished);
        Ok(SearchResult {
            corpus: self.collect("inputs").into_iter().collect(),
            executions: self.engine.executions(&finished.output).unwrap_or_default(),
            seconds: finished.seconds,
            input: self.collect("failures").into_iter().next().filter(|_| crash.is_some()),
            crash,
        })
    }

    /// How `input` fails in a new process, if it does.
    pub async fn run(&self, input: &[u8]) -> Result<Option<Crash>> {
        match self.run_once(input).await? {
            Some(hang) if hang.is_unplaced_hang() => self.run_once(input).await,
            ending => Ok(ending),
        }
    }

    async fn run_once(&self, input: &[u8]) -> Result<Option<Crash>> {
        let job = self.engine.run(Purpose::Search, self.limits);
        Ok(self.crash(&self.on(&[input.to_vec()].into(), job, Duration::ZERO).await?))
    }

    /// The smallest input found that fails as `input` does.
    pub async fn minimise(&self, input: Vec<u8>) -> Result<Vec<u8>> {
        let Some(job) = self.engine.minimise(self.limits) else { return Ok(input) };
        let Some(crash) = self.run(&input).await?.filter(|c| c.class == CrashClass::Crash) else {
            return Ok(input);
        };
        self.on(&[input.clone()].into(), job, Duration::ZERO).await?;
        for smaller in self.collect("failures").into_iter().filter(|s| s.len() < input.len()) {
            if self.run(&smaller).await?.is_some_and(|other| other.is_like(&crash)) {
                return Ok(smaller);
            }
        }
        Ok(input)
    }

    /// What `corpus` reaches, through a coverage build. An input that fails would lose the whole
    /// profile, so it is left out.
    pub async fn coverage(&self, mut corpus: Corpus) -> Result<Coverage> {
        if !self.drop_failing(&mut corpus, Purpose::Coverage).await? {
            return Ok(Coverage::default());
        }
        let mut coverage = self.engine.coverage(&self.workspace).await?;
        let files = coverage.lines(true).into_keys().map(str::to_owned);
        let own: BTreeSet<String> = files.filter(|f| super::is_library_path(f)).collect();
        coverage.retain(|file, _| own.contains(file));
        Ok(coverage)
    }

    /// Drops the inputs that fail. Returns whether the last run passed.
    pub(super) async fn drop_failing(&self, corpus: &mut Corpus, purpose: Purpose) -> Result<bool> {
        for _ in 0..MAX_DROP_PASSES {
            if corpus.is_empty() {
                break;
            }
            file_tree::write(&self.workspace.out(), "profile", b"")?;
            let finished = self.on(corpus, self.engine.run(purpose, self.limits), GRACE).await?;
            if finished.succeeded() {
                return Ok(true);
            }
            let (blamed, before) = (blamed(&finished.output), corpus.len());
            corpus.retain(|input| !blamed.contains(name_of(input).as_str()));
            if corpus.len() == before {
                break;
            }
        }
        Ok(false)
    }

    fn folder(&self) -> PathBuf {
        self.workspace.out().join("run")
    }

    /// Runs `job` in an emptied folder that holds `corpus`.
    async fn on(&self, corpus: &Corpus, job: Job, time: Duration) -> Result<Finished> {
        let folder = self.folder();
        file_tree::remove(&folder);
        for name in ["inputs", "failures"] {
            fs::create_dir_all(folder.join(name))?;
        }
        for input in corpus {
            fs::write(folder.join("inputs").join(name_of(input)), input)?;
        }
        let job = job.folder(&folder.to_string_lossy()).timeout(time + self.limits.time + GRACE);
        self.workspace.run(job).await
    }

    /// The files that the last job left in `name`, the smallest first, within the limits.
    fn collect(&self, name: &str) -> Vec<Vec<u8>> {
        let entries = fs::read_dir(self.folder().join(name)).into_iter().flatten().flatten();
        let mut files: Vec<(u64, PathBuf)> = entries
            .filter_map(|entry| {
                let inside = Path::new("run").join(name).join(entry.file_name());
                let file = self.workspace.output_file(inside.to_str()?)?;
                Some((file.metadata().ok()?.len(), file))
            })
            .filter(|(bytes, _)| *bytes <= MAX_INPUT_BYTES)
            .collect();
        files.sort();
        let mut total = 0;
        let inputs = files.iter().take(MAX_INPUTS).filter_map(|(_, file)| fs::read(file).ok());
        inputs
            .take_while(|input| {
                total += input.len();
                total <= MAX_CORPUS_BYTES
            })
            .collect()
    }

    fn crash(&self, finished: &Finished) -> Option<Crash> {
        let report = || self.engine.report(&self.workspace, &finished.output);
        (!finished.succeeded()).then(|| Crash::of(&self.workspace, finished, report()))
    }
}

fn name_of(input: &[u8]) -> String {
    format!("input-{:.16}", digest([input]))
}

/// The inputs that a failed run names, but not as having run to their end.
fn blamed(output: &str) -> BTreeSet<&str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(Executed inputs/)?(input-[0-9a-f]{16})").expect("a valid pattern")
    });
    let mut blamed = BTreeSet::new();
    for found in NAME.captures_iter(output) {
        let name = found.get(2).map_or("", |name| name.as_str());
        if found.get(1).is_some() {
            blamed.remove(name)
        } else {
            blamed.insert(name)
        };
    }
    blamed
}
