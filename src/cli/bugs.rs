//! Shows findings in a terminal, grouped by their bugs.

use std::path::Path;

use crate::domain::{BugHeading, FindingLine, Grade, Source, by_bug, text};
use crate::report::replay_command;

/// What stands under a bug's heading is indented by the width of a severity.
const INDENT: &str = "          ";

/// With a `home`, each bug ends with the commands that come next. They work as printed.
pub fn describe(lines: Vec<&FindingLine>, home: Option<&Path>) -> String {
    let bugs = by_bug(lines, |line| line).into_iter().map(|findings| bug(&findings, home));
    bugs.collect::<Vec<String>>().join("\n\n")
}

fn bug(findings: &[&FindingLine], home: Option<&Path>) -> String {
    let BugHeading { worst, title: heading, seen_on, categories, status } =
        BugHeading::of(findings);
    let (seen_on, categories) = (text::list(seen_on), text::list(categories));
    let link = worst.tracking.upstream.as_ref().map(|link| format!(": {link}")).unwrap_or_default();
    let severity =
        if worst.grade == Grade::Rejected { String::new() } else { worst.severity.to_string() };
    let mut lines = vec![
        fitted(&format!("{severity:<0$}", INDENT.len()), heading),
        fitted(INDENT, &format!("{} {seen_on}; {categories}; {status}{link}", worst.repo)),
    ];
    lines.extend(worst.conditions.iter().map(|conditions| fitted(INDENT, conditions)));
    lines.extend(findings.iter().flat_map(|line| finding(line, heading)));
    match (home, &worst.report) {
        (Some(home), Some(report)) => {
            lines.extend(next_steps(&worst.id, report, home).map(|step| format!("{INDENT}{step}")));
        }
        (Some(_), None) if worst.grade > Grade::Rejected => {
            lines.push(fitted(INDENT, "It could not be stored. Its witness is in the log above."));
        }
        _ => {}
    }
    lines.join("\n")
}

/// `words` after `label`. In a terminal, what does not fit goes on below their start.
fn fitted(label: &str, words: &str) -> String {
    let width =
        console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
    text::wrapped(&words.replace('\n', " "), width, (label, &" ".repeat(label.len())))
}

/// A second line says why it is not confirmed.
fn finding(line: &FindingLine, heading: &str) -> impl Iterator<Item = String> {
    let name = match line.source {
        Source::Sim if line.title == heading => "",
        Source::Sim => &line.title,
        _ => &line.name,
    };
    let caveat = line.caveat.as_ref().map(|it| format!(" ({})", text::one_line(it, 400)));
    let label = format!("{INDENT}{}  {}  ", line.grade, line.id);
    let own = fitted(&label, format!("{name}{}", caveat.unwrap_or_default()).trim());
    let reason = (line.grade != Grade::Confirmed)
        .then(|| fitted(&format!("{INDENT}  "), &text::one_line(&line.reason, 300)));
    [own.trim_end().to_owned()].into_iter().chain(reason)
}

fn next_steps(id: &str, report: &str, home: &Path) -> [String; 2] {
    let report = if home == Path::new(".") { report.into() } else { home.join(report) };
    [format!("report: {}", report.display()), format!("replay: {}", replay_command(id, home))]
}
