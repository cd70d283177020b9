//! `agora verify`: a person's own test, through the gate.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::invocation::{Invocation, TargetArguments};
use super::summary::{self, FailOn};
use super::table::table;
use super::{Exit, output};
use crate::domain::{
    Category, Evidence, Failure, Fault, Grade, Language, Scenario, Source, TestFile, paths,
    spelling, text,
};
use crate::{config, hunt, lab};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    /// The test's file
    #[arg(long, value_name = "FILE")]
    test: PathBuf,
    /// The name of the test in it
    #[arg(long, value_name = "TEST")]
    name: String,
    /// The file or folder in the target where the test goes [default: where its language puts tests]
    #[arg(long, value_name = "REL")]
    path: Option<String>,
    /// The faults that the test injects, such as node_crash,message_drop
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = spelling::variant::<Fault>)]
    faults: Vec<Fault>,
    /// safety, liveness or agreement
    #[arg(long, default_value = "safety", value_parser = spelling::variant::<Category>)]
    category: Category,
    /// The size of the test's cluster
    #[arg(long, value_name = "N", requires = "faulty_nodes")]
    nodes: Option<u32>,
    /// How many of its nodes are faulty
    #[arg(long, value_name = "N", requires = "nodes")]
    faulty_nodes: Option<u32>,
    /// Exit 1 if the test gets this grade
    #[arg(long, value_name = "GRADE", value_parser = FailOn::grade_parser())]
    fail_on: Option<FailOn>,
}

pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
    let mut spec = invocation.required_target(&arguments.target)?;
    let code = config::read_text(&arguments.test, 1 << 20)?;
    let file = arguments.test.canonicalize()?;
    // A test that was written in its place in the checkout is judged as an addition to the rest.
    let in_place = spec.checkout_dir().ok().and_then(|dir| file.strip_prefix(dir).ok()?.to_str());
    let in_place = in_place.filter(|path| crate::syntax::is_test_path(path)).map(str::to_owned);
    if let Some(path) = &in_place {
        spec = spec.without_test(path);
    }

    // Which file a folder or the default leads to is known only once the target is built.
    let names_file = |path: &String| Language::of_path(path).is_some();
    let path = arguments.path.clone().map_or(in_place.clone(), |it| Some(it).filter(names_file));
    let test = TestFile { path: path.unwrap_or_default(), name: arguments.name.clone(), code };
    if let Some(reason) = lab::misnamed(spec.protocol.language, &test) {
        return Err(Failure::usage(reason));
    }

    let (services, display) = invocation.services(invocation.model().await?).await?;
    services.progress.stage(&spec.protocol.name, "preparing");
    let prepare = Box::pin(services.lab.prepare(&spec));
    let Some(target) = services.stop.run_until_cancelled(prepare).await.transpose()? else {
        return Ok(Exit::Interrupted);
    };
    let usual = lab::default_test_path(
        &target,
        &file.file_name().unwrap_or_default().to_string_lossy(),
        &test.code,
    );
    let path = match &arguments.path {
        Some(folder)
            if Language::of_path(folder).is_none()
                && !target.project_dir().join(folder).is_file() =>
        {
            format!(
                "{}/{}",
                folder.trim_end_matches('/'),
                usual.rsplit('/').next().unwrap_or_default()
            )
        }
        given => given.clone().or(in_place).unwrap_or(usual),
    };
    let path = paths::relative_path(&path).unwrap_or(path);
    let test = TestFile { path, ..test };
    let scenario = scenario(&arguments);
    let verified = hunt::verify(&services, &target, &scenario, &test, Source::User).await?;
    let Some((result, evidence)) = verified else { return Ok(Exit::Interrupted) };
    drop(display);

    output::show(invocation.globals.json, &result, || {
        format!("{}\n\n{}", checks(&evidence), summary::describe(&result, &invocation.globals.home))
    })?;
    Ok(summary::exit(&result, arguments.fail_on))
}

/// A person declares only the faults; the test itself is the description.
fn scenario(arguments: &Arguments) -> Scenario {
    Scenario {
        name: arguments.name.clone(),
        category: arguments.category,
        component: String::new(),
        faults: arguments.faults.clone(),
        hypothesis: format!("The test {} shows a bug.", arguments.name),
        preconditions: Vec::new(),
        steps: Vec::new(),
        expected: "The test passes.".to_owned(),
        impact: String::new(),
        nodes: arguments.nodes,
        faulty_nodes: arguments.faulty_nodes,
        plan: None,
    }
}

/// Every check, after the output of the run that a rejection rests on.
fn checks(evidence: &Evidence) -> String {
    let rows: Vec<[String; 3]> = evidence
        .verdict
        .checks()
        .iter()
        .map(|check| [check.kind.to_string(), check.result(), text::one_line(&check.detail, 300)])
        .collect();
    let last = evidence.runs.last().filter(|_| evidence.verdict.grade() == Grade::Rejected);
    let output = last.map_or(String::new(), |run| text::clip(&run.output, 4000));
    format!("{output}\n{}", table(&rows)).trim_start().to_owned()
}
