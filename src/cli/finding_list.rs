//! `agora findings` with no action: the list, and its filters.

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::invocation::Invocation;
use super::{bugs, output};
use crate::config::DISMISSALS_FILE;
use crate::domain::{Dismissal, Finding, Grade, Origin, Outline, Severity, text};

#[derive(Default, PartialEq, Args)]
#[group(skip)]
pub struct Filter {
    /// List only this target's findings
    #[arg(long, value_name = "TARGET")]
    repo: Option<String>,
    /// Only this grade
    #[arg(long, ignore_case = true, value_parser = stored_grade())]
    grade: Option<Grade>,
    /// Only these severities, such as critical,high
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    severity: Vec<Severity>,
    /// Only what was seen on this release, series or commit, such as v3.6.0 or 3.6
    #[arg(long)]
    version: Option<String>,
    /// List the dismissed instead, with their reasons
    #[arg(long)]
    dismissed: bool,
}

fn stored_grade() -> impl TypedValueParser<Value = Grade> {
    PossibleValuesParser::new(["confirmed", "suspected"]).try_map(|name| name.parse::<Grade>())
}

impl Filter {
    fn narrows(&self) -> bool {
        self.grade.is_some() || !self.severity.is_empty() || self.version.is_some()
    }

    fn admits(&self, finding: &Finding, Outline { line, .. }: &Outline) -> bool {
        let was_seen_on = |version: &String| {
            finding.all_evidence().any(|evidence| is_version(&evidence.revision.origin, version))
        };
        self.grade.is_none_or(|grade| grade == line.grade)
            && (self.severity.is_empty() || self.severity.contains(&line.severity))
            && self.version.as_ref().is_none_or(was_seen_on)
    }
}

fn is_version(origin: &Origin, wanted: &str) -> bool {
    match origin {
        Origin::Package { version, .. } => {
            let rest = version.trim_start_matches('v').strip_prefix(wanted.trim_start_matches('v'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        }
        // Git's own shortest abbreviation. Anything shorter is a major version.
        Origin::Checkout { git, .. } => {
            wanted.len() >= 4 && git.as_ref().is_some_and(|git| git.commit.starts_with(wanted))
        }
    }
}

pub fn run(invocation: &Invocation, filter: &Filter) -> Result<()> {
    let repo = filter.repo.as_ref().map(|repo| invocation.stored_name(repo)).transpose()?;
    let findings = invocation.memory()?.findings();
    let (marks, mut dismissals) = (findings.marks()?, findings.dismissals(repo.as_deref())?);
    let (mut outlines, mut left_out) = (Vec::new(), 0);
    let mut visit = |finding: Finding| {
        let outline = finding.outline(marks.tracking(&finding));
        match filter.admits(&finding, &outline) {
            true => outlines.push(outline),
            false => left_out += 1,
        }
    };
    if filter.dismissed {
        let is_dismissed = |id: &str| dismissals.iter().any(|dismissal| dismissal.id == id);
        findings.each_stored(repo.as_deref(), |finding| {
            if is_dismissed(&finding.id) {
                visit(finding);
            }
        })?;
    } else {
        findings.each(repo.as_deref(), visit)?;
    }
    outlines.sort_by(|a, b| (a.found, &a.line.id).cmp(&(b.found, &b.line.id)));
    // A colleague's dismissal may have no finding here, and so nothing to filter by.
    dismissals.retain(|it| !filter.narrows() || outlines.iter().any(|own| own.line.id == it.id));

    let mut shown = json!({ "findings": outlines });
    if filter.dismissed {
        shown["dismissed"] = json!(dismissals);
    }
    output::show(invocation.globals.json, &shown, || {
        let listed = match filter.dismissed {
            true if dismissals.is_empty() => "No dismissed findings.".to_owned(),
            true => describe_dismissed(&dismissals, &outlines),
            false if outlines.is_empty() && left_out == 0 => format!(
                "No findings. This is the home {}; --home names another.",
                text::printable(&invocation.settings.home.to_string_lossy())
            ),
            false if outlines.is_empty() => "No findings.".to_owned(),
            false => bugs::describe(outlines.iter().map(|outline| &outline.line).collect(), None),
        };
        let hidden = text::count(left_out, "finding");
        listed + &hidden.map(|it| format!("\n\nThe filters leave out {it}.")).unwrap_or_default()
    })
}

fn describe_dismissed(dismissals: &[Dismissal], stored: &[Outline]) -> String {
    let entries = dismissals.iter().map(|Dismissal { id, repo, scenario, why, .. }| {
        let own = stored.iter().find(|outline| outline.line.id == *id);
        let title = own.map_or(scenario, |outline| &outline.line.title);
        let heading = text::one_line(&format!("{id} {repo} {title}"), 300);
        format!("{heading}\n  Why: {}\n", text::one_line(why, 1000))
    });
    let entries: String = entries.collect();
    format!("{entries}\nTo bring one back, delete its entry in {DISMISSALS_FILE}.")
}
