//! The deterministic fault simulator: it searches schedules over a real library, checks the
//! invariants, and shrinks what fails. `docs/simulator.md` describes it.
//!
//! `search` picks the next `schedule`, an `adapter` runs it and returns a trace, and the `judge`
//! holds the trace to the shared `check`s and its `family`'s rules. For a failure, `explain` writes
//! the steps and the diagram that `evidence` puts into a finding.

mod adapter;
mod announcer;
mod check;
mod conformance;
mod describe;
mod evidence;
mod explain;
mod exploration;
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

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::domain::{Coverage, Failure, Profile, split_off_negations};
use crate::lab::{Lab, Target, Workspace, library_name, line_counters};
use adapter::build::{Adapter, explain_misfit};
use adapter::connection::AdapterConnection;
use adapter::pool::AdapterPool;
use check::CheckedTrace;
use check::panic_site::LibrarySource;
use evidence::Rerun;
use explain::narrative::Narrative;
use judge::{Gather, Judge};
use schedule::Schedule;
use schedule::confinement::excludable_names;
use search::Searcher;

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
pub use exploration::{FailureStats, SearchReport, SearchRequest, SearchVariant, USUAL_EFFORT};
pub use regression::{BROKEN_GUARANTEE, PlainTest, Project, Regression};
pub use replay::{Replay, Traced};
pub use search::Limit;
pub use search::guidance::{Guidance, SearchPart};
pub use search::stored_corpus::StoredCorpus;

/// Successive searches share a corpus, and report a failure again only if a new witness shows more
/// harm, or it is measured to need less.
pub struct Simulator {
    lab: Lab,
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
            lab: lab.clone(),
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
