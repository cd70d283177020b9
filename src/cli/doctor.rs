//! `agora doctor`: each problem with its fix.

use std::sync::LazyLock;

use anyhow::Result;
use clap::Args;
use regex::Regex;
use serde::Serialize;
use serde_json::json;

use super::invocation::{Invocation, TargetArguments};
use super::table::table;
use super::{Exit, output, validate_api};
use crate::config::HOW_TO_SET_A_MODEL;
use crate::domain::text;
use crate::domain::{Failure, Language};
use crate::lab::{Lab, TargetSpec};
use crate::model::Availability;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Health {
    Ok,
    /// It limits what Agora can do, but not what was asked about.
    Note,
    Problem,
}

#[derive(Serialize)]
struct Diagnosis {
    name: String,
    status: Health,
    detail: String,
}

impl Diagnosis {
    fn of(name: impl ToString, result: Result<String>, otherwise: Health) -> Self {
        let (status, detail) = result
            .map_or_else(|error| (otherwise, format!("{error:#}")), |said| (Health::Ok, said));
        Self { name: name.to_string(), status, detail }
    }
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let catalog = invocation.catalog()?;
    let spec = invocation.target(&arguments.target)?;
    let mut items = vec![Diagnosis::of(
        "catalog",
        Ok(text::count(catalog.protocols().len() as u64, "protocol").unwrap_or_default()),
        Health::Ok,
    )];

    let lab = match Lab::open(&invocation.settings, !invocation.globals.no_sandbox).await {
        Ok(lab) => {
            let strength = lab
                .sandbox_weakness()
                .map_or(Ok(lab.sandbox_name().to_owned()), |weak| Err(anyhow::anyhow!(weak)));
            items.push(Diagnosis::of("sandbox", strength, Health::Note));
            Some(lab)
        }
        Err(error) => {
            items.push(Diagnosis::of("sandbox", Err(error), Health::Problem));
            None
        }
    };
    if let Ok(bare) = Lab::open(&invocation.settings, false).await {
        let (languages, otherwise) = match &spec {
            Some(spec) => (vec![spec.protocol.language], Health::Problem),
            None => {
                (vec![Language::Go, Language::Rust, Language::Java, Language::Cpp], Health::Note)
            }
        };
        for language in languages {
            items.push(Diagnosis::of(language, bare.toolchain_version(language).await, otherwise));
            // A language that has no engine needs no advice on installing one.
            let engine = bare.fuzz_engine(language).await;
            if !engine.as_ref().is_err_and(Failure::is_usage) {
                items.push(Diagnosis::of(format!("{language} fuzzing"), engine, Health::Note));
            }
        }
    }
    items.extend(models(invocation).await);
    if let Some((lab, spec)) = lab.zip(spec) {
        items.extend(target(&lab, &spec).await);
    }

    let ok = items.iter().all(|diagnosis| diagnosis.status != Health::Problem);
    output::show(invocation.globals.json, &json!({ "ok": ok, "checks": items }), || {
        let row = |diagnosis: &Diagnosis| {
            [
                diagnosis.status.to_string(),
                diagnosis.name.clone(),
                diagnosis.detail.replace('\n', "\n    "),
            ]
        };
        table(&items.iter().map(row).collect::<Vec<[String; 3]>>())
    })?;
    let problem = items.iter().find(|diagnosis| diagnosis.status == Health::Problem);
    Ok(problem.map_or(Exit::Done, |diagnosis| {
        Exit::Environment.because(&format!("a problem with {}", diagnosis.name))
    }))
}

/// `LLM_MODEL`, and each role's own.
async fn models(invocation: &Invocation) -> Vec<Diagnosis> {
    let diagnosis = |name: &str, status: Health, detail: String| Diagnosis {
        name: name.into(),
        status,
        detail,
    };
    let (model, settings) = match (invocation.model().await, &invocation.settings.model) {
        (Ok(Some(model)), Some(settings)) => (model, settings),
        (Err(error), _) => return vec![Diagnosis::of("model", Err(error), Health::Problem)],
        _ => {
            let none = "none is configured, so hunts use the simulator. For agents:";
            return vec![diagnosis("model", Health::Note, format!("{none} {HOW_TO_SET_A_MODEL}"))];
        }
    };
    let own = settings.role_models().map(|(role, _)| (role, format!("{role} model")));
    let mut items = Vec::new();
    for (role, label) in [(validate_api::ROLE, "model".to_owned())].into_iter().chain(own) {
        let name = model.name(role);
        let (status, detail) = match model.availability(role) {
            Availability::Offered => (Health::Ok, format!("{name}; `agora validate-api` tries it")),
            Availability::NothingListed => (
                Health::Ok,
                format!("{name}, on a server that lists none; `agora validate-api` tries it"),
            ),
            // A refusal is free, and it is the only way to tell a wrong name from an alias.
            Availability::NotOffered => match validate_api::greet(&model, role).await {
                Err(error) if error.is_fatal() => (Health::Problem, error.to_string()),
                _ => {
                    (Health::Note, format!("{name} is not listed. {}", model.describe_offer(role)))
                }
            },
        };
        items.push(diagnosis(&label, status, detail));
        // After a refusal nothing more is sent.
        if status == Health::Problem {
            break;
        }
    }
    items
}

async fn target(lab: &Lab, spec: &TargetSpec) -> Vec<Diagnosis> {
    let name = &spec.protocol.name;
    let target = match lab.prepare(spec).await {
        Ok(target) => target,
        Err(error) => return vec![Diagnosis::of(name, Err(with_remedy(error)), Health::Problem)],
    };
    let builds = format!("{} builds in the sandbox", target.revision().origin);
    let own = match lab.try_own_test(&target).await.transpose() {
        Some(passed) => {
            Diagnosis::of("own test", passed.map(|test| format!("{test} passed")), Health::Problem)
        }
        None if target.is_package() => {
            Diagnosis::of("own test", Ok("a published package brings none".to_owned()), Health::Ok)
        }
        None => {
            Diagnosis::of("own test", Err(anyhow::anyhow!("it has none that run")), Health::Note)
        }
    };
    let added = lab.try_added_test(&target).await.map(|()| "compiled and ran".to_owned());
    vec![
        Diagnosis::of(name, Ok(builds), Health::Ok),
        own,
        Diagnosis::of("added test", added, Health::Problem),
    ]
}

/// Names the system file that a compiler or a linker could not find.
fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    static MISSING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"fatal error: '?([\w./+-]+)(?:: No such|' file not)|cannot find -l([\w+-]+)|Unable to find lib(\w+)")
            .expect("a valid pattern")
    });
    let said = format!("{error:#}");
    let Some(found) = MISSING.captures(&said) else { return error };
    let [name] = found.extract().1;
    let file = if found.get(1).is_some() { name.to_owned() } else { format!("lib{name}.so") };
    anyhow::anyhow!(
        "{said}\n{file} is missing. Install the package that has it: `apt-file search {file}` finds it"
    )
}
