//! Where in its repository a finding is shown. Code scanning drops a result that has no file.

use crate::domain::{Finding, Language, Origin, Outcome, paths};

pub struct Location {
    pub file: String,
    /// `None` where only the file is known, or not even that.
    pub line: Option<usize>,
}

impl Location {
    /// The proven cause, else the panic, else the scenario's file, else the project's build file.
    pub fn of(finding: &Finding) -> Self {
        let evidence = &finding.evidence;
        let proven = finding.cause.as_ref().and_then(|cause| cause.lines.first());
        let panicked = match &evidence.outcome {
            Outcome::Panicked { place, in_target: true, .. } => place.split_once(':'),
            _ => None,
        };
        let suspected = evidence.scenario.component.split([':', ' ']).next();
        let places = [
            proven.map(|at| (at.file.as_str(), Some(at.line))),
            panicked
                .map(|(file, line)| (file, line.split(':').next().and_then(|n| n.parse().ok()))),
            suspected.filter(|file| Language::of_path(file).is_some()).map(|file| (file, None)),
        ];
        let mut places = places.into_iter().flatten();
        let known = places.find_map(|(file, line)| Some((paths::relative_path(file)?, line)));
        let (file, line) = known.unwrap_or_else(|| (build_file(finding), None));
        let prefix = match &evidence.revision.origin {
            Origin::Checkout { git: Some(git), .. } => git.prefix.as_str(),
            _ => "",
        };
        Self { file: format!("{prefix}{file}"), line: line.filter(|line| *line > 0) }
    }
}

fn build_file(finding: &Finding) -> String {
    let protocol = &finding.evidence.revision.protocol;
    let name = match protocol.language {
        Language::Go => "go.mod",
        Language::Rust => "Cargo.toml",
        _ => "README.md",
    };
    protocol.build.workdir.as_ref().map_or(name.to_owned(), |folder| format!("{folder}/{name}"))
}
