//! The overview as Markdown, for a job's summary or a comment.

use super::{Entry, Overview};
use crate::domain::{BugHeading, FindingLine, Grade, text};
use crate::report::escape::{block, inline};
use crate::report::markdown::{Markdown, bullets, labelled_facts};

/// For the bugs. GitHub drops a step's whole summary past 1 MiB.
const MAX_BYTES: usize = 800_000;

impl Overview {
    pub fn markdown(&self) -> String {
        let bugs = self.bugs();
        let mut page = Markdown::default();
        page.add(format!("# Agora: {}", self.headline(&bugs)));
        page.add(bullets(&self.work));
        let mut room = MAX_BYTES;
        for (shown, findings) in bugs.iter().enumerate() {
            let section = bug(findings);
            let Some(left) = room.checked_sub(section.len() + 2) else {
                page.add(format!("`agora findings` lists the other {}.", bugs.len() - shown));
                break;
            };
            room = left;
            page.add(section);
        }
        page.finish()
    }

    fn headline(&self, bugs: &[Vec<&Entry>]) -> String {
        let worst = || bugs.iter().map(|findings| &findings[0].line);
        let new = worst().filter(|line| line.new == Some(true)).count();
        let found = text::count(bugs.len() as u64, "bug").map(|all| {
            let confirmed = worst().filter(|line| line.grade == Grade::Confirmed);
            format!("{all}, {} confirmed", confirmed.count())
        });
        let parts = [
            found.or(self.is_whole().then(|| "no findings".to_owned())),
            worst().any(|line| line.new.is_some()).then(|| format!("{new} new in this change")),
            (!self.is_whole()).then(|| "the work is incomplete".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<String>>().join("; ")
    }
}

fn bug(findings: &[&Entry]) -> String {
    let lines: Vec<&FindingLine> = findings.iter().map(|entry| &entry.line).collect();
    let BugHeading { worst, title, seen_on, status, .. } = BugHeading::of(&lines);
    let link = worst.tracking.upstream.as_ref().map(|link| format!(" <{link}>"));
    let seen_on = inline(&format!("{} {}", worst.repo, text::list(seen_on)));
    let listed =
        lines.iter().map(|line| format!("{}, {}: {}", line.id, line.grade_label(), line.title));
    [
        format!("## {}", inline(title)),
        format!(
            "**{}**, {}{}, on {seen_on}",
            worst.severity,
            inline(&status),
            link.unwrap_or_default()
        ),
        labelled_facts(findings[0].facts.clone()),
        "Findings:".to_owned(),
        bullets(&listed.collect::<Vec<String>>()),
        block("sh", &findings[0].replay),
    ]
    .join("\n\n")
}
