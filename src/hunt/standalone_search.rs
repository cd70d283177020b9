//! One simulator search outside a hunt, for `agora sim` and the MCP server.

use std::collections::BTreeMap;

use anyhow::Result;

use super::changes::ChangeTracker;
use super::context::HuntOptions;
use super::corpus_file::CorpusFile;
use super::result::{IterationResult, IterationTotals};
use super::simulation::run_search;
use super::steering;
use crate::domain::{Failure, LinesRun, Plan, Source, Stopped, Summary};
use crate::lab::TargetSpec;
use crate::memory::Memory;
use crate::services::Services;
use crate::sim::{self, SearchReport, SearchRequest, Simulator, library_lines};

pub struct StandaloneSearch {
    pub simulator: Simulator,
    /// What the focus and the changes ask for.
    pub plan: Plan,
    changes: Option<ChangeTracker>,
    line_coverage: bool,
    corpus: Option<CorpusFile>,
}

impl StandaloneSearch {
    pub async fn open(
        services: &Services,
        spec: &TargetSpec,
        options: &HuntOptions,
    ) -> Result<Self> {
        let name = &spec.protocol.name;
        services.memory.check(name)?;
        services.progress.stage(name, "preparing");
        let changes = ChangeTracker::since(&services.lab, spec, options.since.as_deref()).await?;
        let target = sim::prepare_required(&services.lab, spec).await?;
        let (simulator, plan) =
            steering::build(services, &target, options, changes.as_ref()).await?;
        if options.line_coverage && !simulator.counts_lines {
            return Err(Failure::usage(
                "--coverage needs an adapter that Agora builds and starts. Remove `build` and `run` \
                 from its catalog entry",
            ));
        }
        Ok(Self { simulator, plan, changes, line_coverage: options.line_coverage, corpus: None })
    }

    /// Goes on from the corpus in the home, and stores it again after the search.
    pub async fn resume(&mut self, memory: &Memory) -> Result<()> {
        self.corpus = Some(CorpusFile::resume(memory, &self.simulator).await?);
        Ok(())
    }

    /// Runs one search, and stores it as an iteration.
    pub async fn run(
        &self,
        services: &Services,
        search: SearchRequest,
    ) -> Result<(Summary, SearchReport)> {
        let name = self.simulator.target().name();
        let (mut result, mut totals) =
            (IterationResult::new(name, Source::Sim, None), IterationTotals::default());
        let searched =
            run_search(services, &self.simulator, self.corpus.as_ref(), search, &mut result).await;
        result.store(&services.memory, &mut totals)?;
        let report = searched?;
        let mut summary = Summary {
            schedules: totals.schedules,
            findings: totals.findings,
            ..Summary::default()
        };
        summary.iterations.insert(name.to_owned(), 1);
        if let Some(error) = &report.failure {
            summary.stopped = Stopped::Error;
            summary.errors.insert(name.to_owned(), format!("{error:#}"));
        } else if services.stop.is_cancelled() {
            summary.stopped = Stopped::Interrupted;
        }
        Ok((summary, report))
    }

    /// Which of the library's lines the search ran, if that was asked. The changed ones go into
    /// `summary`.
    pub async fn lines(&self, summary: &mut Summary) -> Result<Option<BTreeMap<String, LinesRun>>> {
        if summary.schedules == 0 {
            return Ok(None);
        }
        if !self.line_coverage {
            if let Some(changes) = &self.changes {
                summary.changed_lines = changes.lines_run_by(&self.simulator).await;
            }
            return Ok(None);
        }
        let Some(coverage) = self.simulator.line_coverage().await? else { return Ok(None) };
        summary.changed_lines = self.changes.as_ref().map(|changes| changes.lines_in(&coverage));
        Ok(Some(library_lines::of(self.simulator.target(), &coverage)))
    }
}
