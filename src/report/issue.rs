//! The draft of an issue for a library's maintainers, to go with an export. Agora never posts it.

use super::escape::{block, inline};
use super::finding::{cure, finder, status};
use super::lead;
use super::markdown::{Markdown, bullets, labelled_facts, numbered};
use crate::domain::{Evidence, Finding, Source, Status, Tracking, Witness};

/// How a maintainer runs the exported test, and what it showed.
pub struct Reproduction<'a> {
    pub on: &'a str,
    pub path: &'a str,
    /// The name of the patch's file. `None` for a project of its own.
    pub patch: Option<&'a str>,
    pub command: Option<&'a str>,
    pub failure: &'a str,
    pub own_tests_build: Option<bool>,
}

pub fn draft_issue(
    finding: &Finding,
    evidence: &Evidence,
    tracking: &Tracking,
    test: &Reproduction,
) -> String {
    let mut page = Markdown::default();
    page.add(format!("# {}", inline(&evidence.title(&finding.signature))));
    page.add(labelled_facts(lead::facts(finding, evidence, tracking)));
    let introduction = match test.patch {
        Some(_) => format!("The attached patch adds one test, in {}. On {}:", test.path, test.on),
        None => {
            format!("The attached project runs the unmodified library, {}. In its folder:", test.on)
        }
    };
    let apply =
        test.patch.map(|name| format!("git apply {}", shlex::try_quote(name).unwrap_or_default()));
    let commands: Vec<&str> = apply.as_deref().into_iter().chain(test.command).collect();
    let broken =
        "The project's own tests did not all build there, so this one was checked without them.";
    page.section(
        "To reproduce",
        [
            inline(&introduction),
            block("sh", &commands.join("\n")),
            format!("It fails with:\n\n{}", block("text", test.failure)),
            if test.own_tests_build == Some(false) { broken.to_owned() } else { String::new() },
        ],
    );
    match &evidence.witness {
        Witness::Schedule(schedule) => {
            page.section("Steps", [inline(&schedule.setup), numbered(&schedule.steps)]);
            page.section("The nodes at the end", [bullets(&schedule.end_state)]);
        }
        Witness::Test(_) if evidence.source == Source::Agent => {
            page.section("Steps", [numbered(&evidence.scenario.steps)]);
        }
        Witness::Test(_) => {}
        Witness::Input(fuzz) => page.section("Stack", [bullets(&fuzz.stack)]),
    }
    page.section("Cause", finding.cause.iter().flat_map(|cause| cure(finding, cause)));
    let is_related = tracking.status != Status::Open || tracking.known_issue.is_some();
    page.section("Related", is_related.then(|| status(tracking)));
    let caveat = evidence
        .verdict
        .obstacle()
        .map(|check| format!(" It is only suspected: {}.", check.detail));
    page.add(inline(&format!(
        "Found with Agora, by {}, and built with {}.{}",
        finder(evidence.source),
        evidence.revision.toolchain,
        caveat.unwrap_or_default()
    )));
    page.finish()
}
