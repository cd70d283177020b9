//! The deterministic fault simulator: it searches schedules over a real library, checks the
//! invariants, and shrinks what fails. `docs/simulator.md` describes it.
//!
//! `search` picks the next `schedule`, an `adapter` runs it and returns a trace, and the `judge`
//! holds the trace to the shared `check`s and its `family`'s rules. For a failure, `explain` writes the steps and the diagram that
//! `evidence` puts into a finding.

mod adapter;
mod announcer;
mod check;
mod conformance;
mod describe;
mod evidence;
mod explain;
mod family;
mod judge;
pub mod library_lines;
mod manifest;
mod regression;
mod replay;
mod schedule;
mod search;
#[cfg(test)]
mod tests;
mod unreached;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::domain::{
    Coverage, Evidence, Failure, Plan, Profile, Progress, Signature, split_off_negations,
};
use crate::lab::{Lab, Target, Workspace, library_name, line_counters};
use adapter::build::{Adapter, explain_misfit};
use adapter::connection::AdapterConnection;
use adapter::pool::AdapterPool;
use announcer::Announcer;
use check::CheckedTrace;
use check::panic_site::LibrarySource;
use check::violation::BugIdentity;
use evidence::Rerun;
use explain::narrative::Narrative;
use judge::{Gather, Judge};
use schedule::Schedule;
use schedule::confinement::excludable_names;
use search::shrink::Shrinker;
use search::{SearchConfig, SearchStats, Searcher};

pub use adapter::build::{
    has_built_in, has_own_commands, how_to_get_an_adapter, library_dir, library_roots, may_support,
    prepare, prepare_required, supports,
};
pub use adapter::library_copy::INSIDE_FOLDER;
pub use adapter::sources::{
    AdapterFiles, CONTRACT_FILE, MANIFEST_TEMPLATES, MODEL_WRITTEN, read_folder, scaffold,
    sdk_files,
};
pub use conformance::{Conformance, check_adapter};
pub use regression::{BROKEN_GUARANTEE, PlainTest, Project, Regression};
pub use replay::{Replay, Traced};
pub use search::Limit;
pub use search::guidance::{Guidance, SearchPart};
pub use search::stored_corpus::StoredCorpus;

/// An iteration with no model: about half a minute on two cores. A slow adapter runs fewer schedules.
pub const USUAL_EFFORT: u64 = 40_000;

pub struct SearchRequest {
    pub seed: u64,
    pub limit: Limit,
    pub plan: Option<Plan>,
    /// How many adapters run at once; 0 for one on each core.
    pub threads: usize,
    pub stop: CancellationToken,
    pub progress: Progress,
}

pub struct SearchReport {
    pub schedules: u64,
    /// Operations performed and messages delivered.
    pub steps: u64,
    /// How many schedules reached each rare situation.
    pub situations: BTreeMap<&'static str, u64>,
    /// In the order of discovery. Each was shrunk, run again in a fresh process and graded.
    pub findings: Vec<(Signature, Evidence)>,
    /// Every distinct failure, including those that an earlier search has already reported.
    pub failure_stats: Vec<FailureStats>,
    /// Schedules that ended differently when they were run again.
    pub unrepeated: u64,
    /// With the shared checks alone, the failures in which the family's rules see nothing wrong.
    pub unexplained: Option<u64>,
    /// Why the search ended early, if its adapter failed after something was found.
    pub failure: Option<anyhow::Error>,
    /// What a later command can go on from, if the search ran to its end.
    pub corpus: Option<StoredCorpus>,
}

/// How often one failure occurred in a search, and when it first did.
#[derive(Serialize)]
pub struct FailureStats {
    pub id: String,
    pub property: &'static str,
    pub cause: String,
    /// How many schedules failed in this way.
    pub schedules: u64,
    pub first_schedule: u64,
    pub first_seconds: f64,
}

/// Variations of the search, for measuring it and for checking an adapter.
#[derive(Debug, Clone, Copy, Default)]
pub struct SearchVariant {
    pub guidance: Guidance,
    /// How many extra times the adapter runs each batch without recording a trace.
    pub bare_runs: u32,
    /// Runs every schedule again in a fresh process, and counts the traces that differ.
    pub repeat_all: bool,
    /// Leaves out the rules of the adapter's family.
    pub shared_checks_only: bool,
}

/// Successive searches share a corpus, and report a failure again only if a new witness shows more
/// harm, or trials show that it needs less.
pub struct Simulator {
    target: Target,
    workspace: Workspace,
    adapter: Adapter,
    library: Arc<LibrarySource>,
    searcher: Arc<Mutex<Searcher>>,
    profile: Profile,
    /// Whether the adapter counts which lines of the library run.
    pub counts_lines: bool,
    /// An adapter that fails takes its counts with it.
    has_lost_counts: AtomicBool,
    pub variant: SearchVariant,
}

impl Simulator {
    pub async fn build(lab: &Lab, target: &Target) -> Result<Self> {
        Self::of(lab, target, Adapter::of(target)?, false).await
    }

    /// One that can tell its `line_coverage`, unless the adapter has commands of its own.
    pub async fn build_counting_lines(lab: &Lab, target: &Target) -> Result<Self> {
        match Adapter::of(target)?.counting_lines(target) {
            Some(adapter) => Self::of(lab, target, adapter, true).await,
            None => Self::build(lab, target).await,
        }
    }

    /// Whichever of those two is built already.
    pub async fn build_or_reuse(lab: &Lab, target: &Target) -> Result<Self> {
        let plain = Adapter::of(target)?;
        let is_built = |adapter: &Adapter| lab.has_program(target, &adapter.program);
        match plain.clone().counting_lines(target).filter(|it| is_built(it) && !is_built(&plain)) {
            Some(counting) => Self::of(lab, target, counting, true).await,
            None => Self::of(lab, target, plain, false).await,
        }
    }

    /// One whose library logs, and whose stacks a debugger can read.
    pub async fn build_for_debugging(lab: &Lab, target: &Target) -> Result<Self> {
        match Adapter::of(target)?.for_debugging(target) {
            Some(adapter) => Self::of(lab, target, adapter, false).await,
            None => Self::build_or_reuse(lab, target).await,
        }
    }

    async fn of(
        lab: &Lab,
        target: &Target,
        mut adapter: Adapter,
        counts_lines: bool,
    ) -> Result<Self> {
        if adapter.needs_sandbox() && !lab.has_sandbox() {
            return Err(Failure::usage(
                "an adapter that a model wrote runs only in the sandbox, until you mark it as trusted. \
                 Leave out --no-sandbox",
            ));
        }
        let built = lab.build_program(target, adapter.program.clone()).await;
        let built = built.map_err(|error| explain_misfit(target, error))?;
        let workspace = lab.read_only_workspace(&built)?;
        if counts_lines {
            adapter.start = line_counters::writing(adapter.start, &workspace)?;
        }
        Ok(Self {
            target: target.clone(),
            adapter,
            workspace,
            profile: Profile::default(),
            counts_lines,
            has_lost_counts: AtomicBool::new(false),
            library: Arc::new(LibrarySource::new(library_dir(target))),
            searcher: Arc::default(),
            variant: SearchVariant::default(),
        })
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Confines later searches by the catalog's profile, what `focus` rules out, and `profile`. The
    /// later of these wins. Returns the rest of `focus`.
    pub async fn confine(&mut self, profile: &Profile, focus: &str) -> Result<String> {
        let listed = &self.target.protocol().profile;
        if listed.is_empty() && profile.is_empty() && focus.is_empty() {
            return Ok(String::new());
        }
        let greet = |_: &mut [AdapterConnection], judge: Judge, found: &mut Option<Judge>| {
            *found = Some(judge);
            Ok(())
        };
        let (judge, result) =
            self.with_adapters((1, false), &CancellationToken::new(), None, greet).await?;
        let judge = result.and(judge.context("the adapter gave no manifest"))?;
        let (rest, ruled_out) = split_off_negations(focus, &excludable_names(&judge.manifest))?;
        let negated = Profile { without: ruled_out, ..Profile::default() };
        let profile = listed.overridden_by(&negated).overridden_by(profile);
        judge.confined_to(&profile)?;
        self.profile = profile;
        Ok(rest)
    }

    /// Makes the next search go on from an earlier command's.
    pub async fn resume(&self, stored: StoredCorpus) {
        self.searcher.lock().await.resume(stored);
    }

    /// Which lines of the library the searches so far have run, if the adapter counted them all.
    pub async fn line_coverage(&self) -> Result<Option<Coverage>> {
        if !self.counts_lines || self.has_lost_counts.load(Ordering::Relaxed) {
            return Ok(None);
        }
        line_counters::read(
            &self.workspace,
            (library_name(&self.target), library_dir(&self.target)),
        )
        .await
        .map(Some)
    }

    pub async fn search(&self, search: SearchRequest) -> Result<SearchReport> {
        let (stop, shared_checks_only) = (search.stop.clone(), self.variant.shared_checks_only);
        let (mut stats, result) = self.explore(search).await?;
        self.has_lost_counts.fetch_or(result.is_err(), Ordering::Relaxed);
        if result.is_err() && !stats.unshrunk.is_empty() {
            stats = self.shrink_after_adapter_failure(stats, &stop).await?;
        }
        let mut hits: Vec<_> =
            stats.hits.into_iter().filter_map(|(key, hit)| Some((hit.first?, key, hit))).collect();
        hits.sort_by_key(|&((first_schedule, _), ..)| first_schedule);
        let (mut findings, mut failure_stats) = (Vec::new(), Vec::new());
        for ((first_schedule, first_after), identity, hit) in hits {
            let signature = identity.signature(self.target.name());
            if let Some(witness) = hit.witness {
                let rerun = self.rerun(witness.schedule.clone(), shared_checks_only, false).await?;
                stats.unrepeated += u64::from(rerun.violation.as_ref() != Some(&witness.violation));
                let (trust, revision) = (self.adapter.trust, self.target.revision());
                let evidence =
                    evidence::assemble(&witness, hit.conditions, &rerun, trust, revision)?;
                findings.push((signature.clone(), evidence));
            }
            let (BugIdentity { property, cause }, first_seconds) =
                (identity, first_after.as_secs_f64());
            failure_stats.push(FailureStats {
                id: signature.id(),
                property,
                cause,
                schedules: hit.count,
                first_schedule,
                first_seconds,
            });
        }
        let failure = match result {
            Err(error) if findings.is_empty() => return Err(error),
            result => result.err(),
        };
        Ok(SearchReport {
            schedules: stats.schedules,
            steps: stats.steps,
            situations: stats.situations,
            unrepeated: stats.unrepeated,
            unexplained: shared_checks_only.then_some(stats.unexplained),
            findings,
            failure_stats,
            failure,
            corpus: stats.corpus,
        })
    }

    /// Runs blocking `work` on new processes of the adapter.
    async fn with_adapters<T: Send + 'static>(
        &self,
        (count, shared_checks_only): (usize, bool),
        stop: &CancellationToken,
        state: T,
        work: impl FnOnce(&mut [AdapterConnection], Judge, &mut T) -> Result<()> + Send + 'static,
    ) -> Result<(T, Result<()>)> {
        let (pool, library) = (
            AdapterPool::new(
                &self.workspace,
                &self.adapter.start,
                library_name(&self.target),
                count,
            ),
            Arc::clone(&self.library),
        );
        let counts_lines = self.counts_lines;
        pool.work(stop, state, move |mut connections, state| {
            let manifest = Arc::clone(&connections[0].manifest);
            work(&mut connections, Judge::new(manifest, library, shared_checks_only)?, state)?;
            // A process writes its counters only if it ends by itself.
            connections.into_iter().filter(|_| counts_lines).for_each(AdapterConnection::close);
            Ok(())
        })
        .await
    }

    async fn explore(&self, search: SearchRequest) -> Result<(SearchStats, Result<()>)> {
        let SearchRequest { seed, limit, plan, threads, stop, progress } = search;
        let threads =
            if threads == 0 { std::thread::available_parallelism()?.get() } else { threads };
        let (mut searcher, token) = (Arc::clone(&self.searcher).lock_owned().await, stop.clone());
        let SearchVariant { guidance, bare_runs, repeat_all, shared_checks_only } = self.variant;
        let plan = plan.filter(|_| guidance != Guidance::none()).unwrap_or_default().clamped();
        let (profile, mut announcer) =
            (self.profile.clone(), Announcer::new(self.target.name(), progress));
        // Trials leave the profile, and the lines that they ran would count as the search's.
        let has_trials = !self.counts_lines || profile.is_empty();
        let explore = move |connections: &mut [AdapterConnection], judge: Judge, stats: &mut _| {
            connections.iter_mut().for_each(|connection| connection.bare_runs = bare_runs);
            let (judge, stopped) = (&judge.confined_to(&profile)?, &|| token.is_cancelled());
            let config = SearchConfig {
                seed,
                limit,
                plan,
                guidance,
                repeat_all,
                has_trials,
                judge,
                stopped,
            };
            searcher.explore(connections, &config, stats, |stats| announcer.announce(stats))
        };
        self.with_adapters((threads, shared_checks_only), &stop, SearchStats::default(), explore)
            .await
    }

    /// A broken library can crash its adapter. The failures found before that are still valid, so
    /// they are shrunk in a new adapter process.
    async fn shrink_after_adapter_failure(
        &self,
        stats: SearchStats,
        stop: &CancellationToken,
    ) -> Result<SearchStats> {
        let (mut searcher, token) = (Arc::clone(&self.searcher).lock_owned().await, stop.clone());
        let profile = self.profile.clone();
        let shrink = move |connections: &mut [AdapterConnection], judge: Judge, stats: &mut _| {
            let (judge, stopped) = (&judge.confined_to(&profile)?, &|| token.is_cancelled());
            searcher.shrink_failures(&mut Shrinker { connections, judge, stopped }, stats)
        };
        Ok(self.with_adapters((1, self.variant.shared_checks_only), stop, stats, shrink).await?.0)
    }

    async fn rerun(
        &self,
        schedule: Schedule,
        shared_checks_only: bool,
        is_traced: bool,
    ) -> Result<Rerun> {
        let started = Instant::now();
        let run = move |connections: &mut [AdapterConnection], judge: Judge, rerun: &mut _| {
            let mut narrative = Narrative::default();
            connections[0].is_tracing = is_traced;
            let checked = connections[0].run(&[schedule], |schedule, trace| {
                judge.check(schedule, trace, Gather::Narrative(&mut narrative))
            });
            let CheckedTrace { schedule, violation, .. } = checked?.remove(0);
            let seconds = started.elapsed().as_secs_f64();
            *rerun = Some(Rerun { judge, schedule, narrative, violation, seconds });
            Ok(())
        };
        let never = CancellationToken::new();
        let (rerun, result) =
            self.with_adapters((1, shared_checks_only), &never, None, run).await?;
        result?;
        rerun.context("the adapter gave no trace")
    }
}
