//! `agora adapt`: gets a library an adapter, which the machine and a sceptic must both accept.

mod author;
mod draft;
mod driver;
mod folder;
mod state;
mod supervisor;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;

use crate::config::ENTRY_FILE;
use crate::domain::{Ending, Failure, Iteration, Source, Stopped, Summary, digest, text};
use crate::gate;
use crate::lab::{Lab, Target, TargetSpec};
use crate::model::{Model, ModelError};
use crate::services::Services;
use crate::sim::{self, Conformance};
use draft::Draft;
use driver::{Driver, Work};
pub use folder::AdapterFolder;
use folder::{with_adapter, write_files};
use state::{State, StateStore};
use supervisor::{Step, Supervisor};

pub struct Adaptation {
    /// Why no adapter was delivered.
    pub failure: Option<String>,
    /// The last check's.
    pub conformance: Conformance,
    pub summary: Summary,
}

pub fn require_sdk(spec: &TargetSpec) -> Result<()> {
    let language = spec.protocol.language;
    match sim::sdk_files(language) {
        Some(_) => Ok(()),
        None => Err(Failure::usage(format!(
            "{} cannot be adapted. {}",
            spec.protocol.name,
            sim::how_to_get_an_adapter(language)
        ))),
    }
}

/// Writes an adapter to start from. Returns whether it is a copy of a built-in one.
pub async fn scaffold(lab: &Lab, spec: &TargetSpec, folder: &AdapterFolder) -> Result<bool> {
    if !folder.is_empty() {
        return Err(Failure::usage(format!(
            "{} is not empty. Move it away, or name another folder with --output",
            folder.path.display()
        )));
    }
    let target = lab.prepare_library(spec).await?;
    write_files(&folder.path, sim::scaffold(&target))?;
    folder.write_entry(spec, &target)?;
    Ok(sim::has_built_in(&target))
}

/// Starts from the adapter in `folder`, if there is one, and writes there only once it has succeeded.
pub async fn adapt(
    services: &Services,
    model: &Model,
    spec: &TargetSpec,
    folder: &AdapterFolder,
) -> Result<Adaptation> {
    let (name, scratch) = (&spec.protocol.name, tempfile::tempdir()?);
    services.memory.check(name)?;
    services.progress.stage(name, "preparing");
    let in_scratch = with_adapter(spec, scratch.path());
    let preparing = services.lab.prepare_library(&in_scratch);
    let Some(target) = services.stop.run_until_cancelled(preparing).await.transpose()? else {
        let summary = Summary { stopped: Stopped::Interrupted, ..Summary::default() };
        return Ok(Adaptation {
            failure: Some("interrupted".to_owned()),
            conformance: Conformance::default(),
            summary,
        });
    };
    let (first, store) =
        (first_draft(spec, &target, folder)?, StateStore::of(&services.memory, name));
    let mut state = resumed(&store, &first, folder)?;
    let (mut work, mut record) = (Work::default(), Iteration::begin(name, Source::Sim, None));
    let driver = Driver {
        services,
        model,
        target: &target,
        store: &store,
        state: &mut state,
        work: &mut work,
    };
    let driven = driver.drive().await;

    let mut summary = Summary { schedules: work.schedules, ..Summary::default() };
    let failure = match (&state.step, &driven) {
        (Step::Deliver, _) => None,
        (Step::Fail(why), _) => Some(text::clip(why.trim(), 3_000)),
        (_, Ok(())) => {
            summary.stopped = Stopped::Interrupted;
            Some("interrupted".to_owned())
        }
        (_, Err(error)) => {
            let is_budget = error.downcast_ref() == Some(&ModelError::Budget);
            summary.stopped = if is_budget { Stopped::Budget } else { Stopped::Error };
            Some(format!("{error:#}"))
        }
    };
    if failure.is_none() {
        if state.draft != first || folder.is_empty() {
            folder.replace(&state.draft, &first, &store)?;
        }
        folder.write_entry(spec, &target)?;
        store.clear()?;
    }
    let delivered = folder.given_to(spec).protocol.adapter;
    for (signature, mut evidence) in work.findings {
        evidence.revision.protocol.adapter.clone_from(&delivered);
        let published = gate::publish(&services.memory, signature, evidence, None)
            .map_err(anyhow::Error::from)?;
        record.candidates.push(published.candidate);
        summary.findings.push(published.line);
    }
    record.ending = match &failure {
        Some(reason) => Ending::GaveUp { reason: text::one_line(reason, 500) },
        None if record.candidates.is_empty() => Ending::Passed,
        None => Ending::Gated,
    };
    (record.usage, record.schedules) = (model.usage(), work.schedules);
    record.seconds = Timestamp::now().duration_since(record.started).as_secs_f64();
    (summary.cost_usd, summary.tokens) = (record.usage.cost_usd, record.usage.tokens());
    services.memory.history().record(&record, &json!({ "adapt": work.transcripts }))?;
    Ok(Adaptation { failure, conformance: work.conformance, summary })
}

fn first_draft(spec: &TargetSpec, target: &Target, folder: &AdapterFolder) -> Result<Draft> {
    let (name, path) = (target.name(), folder.path.display());
    let protocol = folder.given_to(spec).protocol;
    if sim::has_own_commands(&protocol) {
        return Err(Failure::usage(format!(
            "a model cannot revise an adapter with its own `build` or `run`. Remove them from the entry of {name}"
        )));
    }
    if protocol.adapter.is_some_and(|entry| entry.trusted) {
        return Err(Failure::usage(format!(
            "the adapter of {name} is marked as trusted, and a model may change it. Set `trusted: false` first"
        )));
    }
    if folder.is_empty() && sim::has_built_in(target) {
        return Err(Failure::usage(format!(
            "{name} has a built-in adapter, so `agora sim` searches it already. --scaffold gives a copy to edit"
        )));
    }
    let files =
        if folder.is_empty() { Ok(sim::scaffold(target)) } else { sim::read_folder(&folder.path) };
    let is_on_an_sdk =
        |it: &Draft| sim::MANIFEST_TEMPLATES.iter().any(|name| it.0.contains_key(*name));
    let mut draft = files.ok().filter(|_| !folder.has_links()).and_then(Draft::of).filter(is_on_an_sdk).ok_or_else(|| {
        Failure::usage(format!(
            "{path} must hold only the text of an adapter, with its go.mod.in or Cargo.toml.in and no link. Clear it, or \
             name another folder with --output"
        ))
    })?;
    draft.0.remove(ENTRY_FILE);
    Ok(draft)
}

fn resumed(store: &StateStore, first: &Draft, folder: &AdapterFolder) -> Result<State> {
    let began_from = digest([serde_json::to_string(first)?]);
    let stored = store.load()?.filter(|state| state.began_from == began_from);
    if let Some(mut state) =
        stored.filter(|state| state.draft != *first || state.conversation.is_some())
    {
        tracing::info!("going on from the last run's draft");
        if let Step::Fail(_) | Step::Deliver = state.step {
            (state.step, state.supervisor) = (Step::Check, state.supervisor.renewed());
        }
        return Ok(state);
    }
    let mut supervisor = Supervisor::default();
    supervisor.has_widened = first.has_contract();
    let step = if folder.is_empty() { Step::Write } else { Step::Check };
    Ok(State {
        began_from,
        step,
        supervisor,
        draft: first.clone(),
        before_widening: None,
        conversation: None,
    })
}
