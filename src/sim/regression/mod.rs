//! Writes a witness as a test that runs without Agora. `adapters/regression/` has the parts: a
//! record of events, a check for each guarantee, and what drives the library or the adapter.

mod calls;
mod checks;
mod plain;
mod project;
mod source;

use anyhow::Result;

use super::Simulator;
use super::adapter::build::has_own_commands;
use super::adapter::built_in::{self, BuiltIn};
use super::manifest::{Manifest, Wire};
use super::replay::{Replay, stored};
use super::schedule::Schedule;
use crate::domain::{Failure, Harm, Invariant, ScheduleWitness, text};
pub use project::Project;

/// What a test says when one of its checks fails.
pub const BROKEN_GUARANTEE: &str = "broken guarantee: ";

pub enum Regression {
    /// It needs only the library.
    Plain(PlainTest),
    /// It needs the adapter and the SDK.
    Project(Project),
}

pub struct PlainTest {
    /// The file's name, less its ending.
    pub stem: String,
    pub name: String,
    pub code: String,
    /// The same without its last step, which must pass.
    pub control: String,
}

/// All that a test is written from.
#[derive(Clone)]
struct Case<'a> {
    id: &'a str,
    title: &'a str,
    manifest: &'a Manifest,
    schedule: Schedule,
    /// One for each operation.
    sentences: Vec<String>,
    invariant: Invariant,
    is_latent: bool,
    is_control: bool,
}

impl Case<'_> {
    /// Such as `stale_read_77c8ce6b9f`.
    fn stem(&self) -> String {
        let symptom = match self.invariant.name_prefix() {
            _ if self.invariant == Invariant::NoPanic => "panic",
            "" => self.invariant.into(),
            prefix => prefix,
        };
        format!("{}_{}", symptom.replace(' ', "_"), self.id)
    }

    fn go_name(&self) -> String {
        let stem = self.stem();
        let words = stem.split('_').filter(|&word| word != self.id).map(text::capitalised);
        format!("Test{}_{}", words.collect::<String>(), self.id)
    }

    /// The test, and its control.
    fn with_control(&self, write: impl Fn(&Case) -> Result<String>) -> Result<(String, String)> {
        Ok((write(self)?, write(&Case { is_control: true, ..self.clone() })?))
    }

    /// The operations that the test performs, each with its numbered sentence.
    fn steps(&self) -> impl Iterator<Item = (super::schedule::Op, String)> {
        let count = self.schedule.ops.len().saturating_sub(self.is_control.into());
        let comments = (1..).zip(&self.sentences).map(|(number, step)| format!("{number}. {step}"));
        self.schedule.ops.iter().copied().zip(comments).take(count)
    }
}

impl Simulator {
    pub fn has_plain_tests(&self) -> bool {
        self.plain_library().is_some()
    }

    fn plain_library(&self) -> Option<&'static BuiltIn> {
        let built_in = built_in::find(self.target.protocol(), self.target.package_name());
        built_in.filter(|it| it.has_plain_tests && self.target.protocol().adapter.is_none())
    }

    /// `replay` is that of `witness` on this target. Where that no longer fails, the test has the stored
    /// steps. `package` is the Go package that a plain test is to be in.
    pub fn regression(
        &self,
        (id, title): (&str, &str),
        witness: &ScheduleWitness,
        replay: &Replay,
        package: &str,
    ) -> Result<Regression> {
        let (manifest, protocol) = (&*replay.run.judge.manifest, self.target.protocol());
        if has_own_commands(protocol) || manifest.wire == Wire::One {
            return Err(Failure::usage(format!(
                "only an adapter that Agora builds, on wire 2, can be exported with its schedule. \
                 `agora replay {id}` is the regression test for this one"
            )));
        }
        if self.adapter.copies_library || manifest.is_leaderless() {
            return Err(Failure::usage(format!(
                "a schedule cannot be exported if its adapter is leaderless, or is built with a copy of \
                 the library. `agora replay {id}` is the regression test for this one"
            )));
        }
        let failure = replay.run.violation.as_ref().filter(|_| replay.as_recorded);
        let (schedule, sentences, invariant, harm) = match failure {
            Some(it) => {
                (replay.run.schedule.clone(), replay.run.sentences(), it.invariant, it.harm as u8)
            }
            None => (
                stored(witness)?.0,
                witness.steps.clone(),
                witness.invariant.parse()?,
                witness.harm,
            ),
        };
        let is_latent = harm == Harm::Latent as u8;
        let case = Case {
            id,
            title,
            manifest,
            schedule,
            sentences,
            invariant,
            is_latent,
            is_control: false,
        };
        match self.plain_library() {
            Some(built_in) => {
                plain::write(&case, &self.target, built_in, package).map(Regression::Plain)
            }
            None => project::write(&case, self).map(Regression::Project),
        }
    }
}
