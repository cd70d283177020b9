//! `agora adapt`: a scaffold, the check, or an adapter that a model writes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::invocation::{Invocation, TargetArguments};
use super::{Exit, output, summary};
use crate::adapt::{self, Adaptation, AdapterFolder};
use crate::config::HOW_TO_SET_A_MODEL;
use crate::domain::{Failure, Stopped, text};
use crate::lab::TargetSpec;
use crate::sim::{self, Conformance};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    /// With no model, write a commented adapter to fill in, or a copy of the built-in one
    #[arg(long, conflicts_with = "check")]
    scaffold: bool,
    /// With no model, check that the target's adapter really drives its library
    #[arg(long)]
    check: bool,
    /// The adapter's folder [default: the catalog's, else adapters/NAME under the home]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
}

struct Request<'a> {
    invocation: &'a Invocation,
    repo: &'a str,
    spec: TargetSpec,
    folder: AdapterFolder,
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let spec = invocation.required_target(&arguments.target)?;
    let folder = AdapterFolder::of(&spec, &invocation.settings.home, arguments.output.as_deref())?;
    let repo = arguments.target.repo.as_deref().unwrap_or_default();
    let request = Request { invocation, repo, spec, folder };
    if arguments.check {
        return invocation.until_stopped(request.check(arguments.output.is_some())).await;
    }
    adapt::require_sdk(&request.spec)?;
    match arguments.scaffold {
        true => invocation.until_stopped(request.scaffold()).await,
        false => request.write().await,
    }
}

impl Request<'_> {
    /// As the user can type it here.
    fn command(&self, start: &str) -> String {
        let globals = &self.invocation.globals;
        let home = Some(globals.home.clone()).filter(|home| home != Path::new("."));
        let config = self.folder.config_file(&self.spec).or(globals.config.clone());
        let flags = [("--repo", Some(self.repo.into())), ("--home", home), ("--config", config)];
        let flags = flags.into_iter().filter_map(|(flag, value)| {
            Some(format!(" {flag} {}", shlex::try_quote(&value?.to_string_lossy()).ok()?))
        });
        format!("agora {start}{}", flags.collect::<String>())
    }

    async fn scaffold(&self) -> Result<Exit> {
        let is_copy =
            adapt::scaffold(&self.invocation.lab().await?, &self.spec, &self.folder).await?;
        let what = match is_copy {
            true => "a copy of the built-in adapter. Edit it",
            false => "an adapter that builds and does nothing. Fill in each TODO",
        };
        let (path, check) = (self.folder.path.display(), self.command("adapt --check"));
        let shown = json!({ "repo": self.spec.protocol.name, "adapter": self.folder.path, "built_in": is_copy });
        let said = || format!("{path} now holds {what}, then run: {check}");
        output::show(self.invocation.globals.json, &shown, said).map(|()| Exit::Done)
    }

    async fn check(&self, is_folder_given: bool) -> Result<Exit> {
        let spec = match is_folder_given || !self.folder.is_empty() {
            true => self.folder.given_to(&self.spec),
            false => self.spec.clone(),
        };
        let (services, display) = self.invocation.services(None).await?;
        services.progress.stage(&spec.protocol.name, "checking the adapter");
        let target = sim::prepare_required(&services.lab, &spec).await?;
        let checked = sim::check_adapter(&services.lab, &target, &services.stop).await?;
        drop(display);
        let Some((conformance, _)) = checked else { return Ok(Exit::Interrupted) };
        let failure = conformance.failure();
        let shown = json!({
            "repo": target.name(),
            "adapter": spec.protocol.adapter.map(|entry| entry.path),
            "passed": failure.is_none(),
            "checks": conformance.checks,
        });
        let ending = failure.map_or("The adapter passes the check.", |it| it.output.trim_end());
        let said = || format!("{}\n\n{ending}", describe(&conformance)).trim_end().to_owned();
        output::show(self.invocation.globals.json, &shown, said)?;
        Ok(failure.map_or(Exit::Done, |it| {
            Exit::Matched.because(&format!("the adapter fails the check `{}`", it.name))
        }))
    }

    async fn write(&self) -> Result<Exit> {
        let Self { invocation, spec, folder, .. } = self;
        if invocation.globals.no_sandbox {
            return Err(Failure::usage(
                "an adapter that a model writes is built and run only in the sandbox. Leave out --no-sandbox",
            ));
        }
        let refusal = format!(
            "writing an adapter needs a model. {HOW_TO_SET_A_MODEL}. Or write it yourself, from --scaffold"
        );
        let Some(model) = invocation.required_model(refusal).await? else {
            return Ok(Exit::Interrupted);
        };
        let (services, display) = invocation.services(Some(model.clone())).await?;
        let Adaptation { failure, conformance, summary } =
            adapt::adapt(&services, &model, spec, folder).await?;
        drop(display);
        let mut shown = json!(summary);
        shown["adapter"] = json!(failure.is_none().then_some(&folder.path));
        (shown["reason"], shown["checks"]) = (json!(failure), json!(conformance.checks));
        output::show(invocation.globals.json, &shown, || match &failure {
            Some(why) => format!(
                "No adapter was written, for ${:.2}: {why}\nAnother run goes on from this one.",
                summary.cost_usd
            ),
            None => format!(
                "{}\n\n{}\n\nThe adapter is in {}. Read it, and commit it. To search with no model: {}",
                describe(&conformance),
                summary::describe(&summary, &invocation.globals.home),
                folder.path.display(),
                self.command("sim")
            ),
        })?;
        Ok(match (summary.stopped, failure) {
            (_, None) => Exit::Done,
            (Stopped::Interrupted, _) => Exit::Interrupted,
            (Stopped::Error, Some(why)) => Exit::Environment.because(&why),
            (_, Some(_)) => Exit::Matched.because("no adapter was written"),
        })
    }
}

fn describe(conformance: &Conformance) -> String {
    let lines = conformance.checks.iter().map(|check| {
        let start = format!("{:<8} {:<14}", check.status.to_string(), check.name.to_string());
        text::wrapped(&check.detail, 110, (&start, &" ".repeat(start.len())))
    });
    lines.collect::<Vec<String>>().join("\n")
}
