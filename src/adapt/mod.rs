//! `agora adapt`: gets a library an adapter, which the machine and a sceptic must both accept.

mod author;
mod draft;
mod driver;
mod folder;
mod result;
mod state;
mod supervisor;

use anyhow::{Context, Result};

use crate::domain::{Failure, Stopped, digest, text};
use crate::lab::{Lab, Target, TargetSpec};
use crate::model::{Model, ModelError};
use crate::services::Services;
use crate::sim;
use draft::Draft;
use driver::Driver;
pub use folder::AdapterFolder;
use folder::{with_adapter, write_files};
pub use result::Adaptation;
use result::{INTERRUPTED, Work};
use state::{State, StateStore};
use supervisor::{Step, Supervisor};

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
        return Ok(Adaptation::interrupted());
    };
    let (first, store) =
        (first_draft(spec, &target, folder)?, StateStore::of(&services.memory, name));
    let mut state = resumed(&store, &first, folder)?;
    let mut work = Work::begin(name);
    let driver = Driver {
        services,
        model,
        target: &target,
        store: &store,
        state: &mut state,
        work: &mut work,
    };
    let driven = driver.drive().await;
    let (stopped, failure) = ending(&state.step, driven);
    if failure.is_none() {
        if state.draft != first || folder.is_empty() {
            folder.replace(&state.draft, &first, &store)?;
        }
        folder.write_entry(spec, &target)?;
        store.clear()?;
    }
    for (_, evidence) in &mut work.findings {
        evidence.revision.protocol.adapter = folder.given_to(spec).protocol.adapter;
    }
    work.store(&services.memory, model.usage(), stopped, failure)
}

/// What stopped a run at `step`, and why it delivers no adapter.
fn ending(step: &Step, driven: Result<()>) -> (Stopped, Option<String>) {
    match (step, driven) {
        (Step::Deliver, _) => (Stopped::Done, None),
        (Step::Fail(why), _) => (Stopped::Done, Some(text::clip(why.trim(), 3_000))),
        (_, Ok(())) => (Stopped::Interrupted, Some(INTERRUPTED.to_owned())),
        (_, Err(error)) => {
            let is_budget = error.downcast_ref() == Some(&ModelError::Budget);
            (if is_budget { Stopped::Budget } else { Stopped::Error }, Some(format!("{error:#}")))
        }
    }
}

fn first_draft(spec: &TargetSpec, target: &Target, folder: &AdapterFolder) -> Result<Draft> {
    let name = target.name();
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
    if !folder.is_empty() {
        return folder.read();
    }
    if sim::has_built_in(target) {
        return Err(Failure::usage(format!(
            "{name} has a built-in adapter, so `agora sim` searches it already. --scaffold gives a copy to edit"
        )));
    }
    Draft::of(sim::scaffold(target)).context("the scaffold is not text")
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
