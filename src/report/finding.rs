//! One finding as Markdown that a maintainer can act on.

use std::path::Path;

use super::escape::{block, inline, path_part};
use super::markdown::{Markdown, bullets, labelled, labelled_facts, numbered};
use super::{lead, tracker};
use crate::domain::{
    Cause, Evidence, Finding, FuzzInput, Language, Origin, Outcome, Revision, Source, Tracking,
    Usage, Witness, paths, text,
};

const REPLAY: &str = "agora replay ";
const MAX_OUTPUT_BYTES: usize = 6000;
pub const MAX_INPUT_BYTES: usize = 512;
const MAX_FILES_NAMED: usize = 10;

/// Works in the folder that `home` is relative to.
pub fn replay_command(id: &str, home: &Path) -> String {
    if home == Path::new(".") {
        return format!("{REPLAY}{id}");
    }
    format!("{REPLAY}{id} --home {}", shlex::try_quote(&home.to_string_lossy()).unwrap_or_default())
}

/// The id in a report's replay command, which comes before any text that could imitate it.
pub fn finding_id(markdown: &str) -> Option<&str> {
    let id = markdown.lines().find_map(|line| line.strip_prefix(REPLAY))?.trim();
    (!id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit())).then_some(id)
}

/// `dismissal` is the reason, if the finding has been dismissed.
pub fn markdown(finding: &Finding, tracking: &Tracking, dismissal: Option<&str>) -> String {
    let (evidence, line) = (&finding.evidence, finding.outline(tracking.clone()).line);
    let Evidence { scenario, verdict, .. } = evidence;
    let mut page = Markdown::default();
    page.add(format!("# {}", inline(&line.title)));
    if let Some(why) = dismissal {
        page.add(format!("**Dismissed as a false positive:** {}", inline(why)));
    }
    let caveat = verdict.caveat().map(|it| format!(", {}", inline(&it))).unwrap_or_default();
    page.add(format!(
        "**Verdict: {}{caveat}** ({}). Severity: **{}**. Category: {}.",
        line.grade,
        inline(&line.reason),
        line.severity,
        line.category
    ));
    if let Some(reviewer) = verdict.review().and_then(|review| review.reviewer.as_ref()) {
        page.add(format!("Reviewed by {}.", inline(&reviewer.to_string())));
    }
    let mut facts = lead::facts(finding, evidence, tracking);
    facts.push(("Seen on", format!("{} {}", line.repo, line.seen_on.join(", "))));
    page.add(format!("{}\n- **Status:** {}", labelled_facts(facts), status(tracking)));
    page.add(block("sh", &format!("{REPLAY}{}", finding.id)));
    if let Some(cause) = &finding.cause {
        let others = Vec::from_iter(cause.cures.iter().filter(|id| **id != finding.id));
        let shared = (!others.is_empty())
            .then(|| inline(&format!("It cures {} too, so they are one bug.", text::list(others))));
        page.section("Cause", cure(finding, cause).into_iter().chain(shared));
    }
    if !matches!(evidence.witness, Witness::Schedule(_)) {
        page.section(
            "Scenario",
            [
                labelled("Preconditions", bullets(&scenario.preconditions)),
                labelled("Steps", numbered(&scenario.steps)),
            ],
        );
    }
    witness(&mut page, finding);
    page.section("Output", failing_output(evidence).map(|output| block("text", &output)));
    page.section("Evidence", [checks(evidence), runs(evidence), bullets(&evidence.notes)]);
    page.section("Revision", [revision(&evidence.revision)]);
    page.section(
        "Follows from",
        finding.parent.as_deref().map(|parent| parent_link(finding, parent)),
    );
    page.section(
        "Other witnesses",
        [bullets(&finding.further.iter().map(other_witness).collect::<Vec<String>>())],
    );
    page.section("Cost", [cost(finding)]);
    page.section("Duplicates", duplicates(finding));
    let (finder, found) =
        (finder(evidence.source), evidence.found.strftime("%Y-%m-%d at %H:%M UTC"));
    let (id, name) = (inline(&finding.id), inline(&line.name));
    page.add(format!("Found by {finder} on {found}, as {name}. Finding {id}, report format 1."));
    page.finish()
}

/// The patch that proves `cause`, and what was run with it.
pub fn cure(finding: &Finding, cause: &Cause) -> [String; 2] {
    let checked = match cause.cures.first() == Some(&finding.id) {
        true => format!("With it {}.", cause.verification),
        false => "It was verified for another finding, and this one's witnesses pass with it too."
            .to_owned(),
    };
    let said = format!(
        "A model wrote this patch to locate the fault, and it may not be the best fix. {checked}"
    );
    [inline(&said), block("diff", &cause.patch)]
}

/// A link has been parsed as a web address, so it holds no space or angle bracket.
pub fn status(tracking: &Tracking) -> String {
    let link = tracking.upstream.as_ref().map(|link| format!(" <{link}>")).unwrap_or_default();
    inline(&lead::status_sentence(tracking)) + &link
}

fn revision(revision: &Revision) -> String {
    let Revision { protocol, origin, files, .. } = revision;
    let kind = protocol.kind.to_string().to_uppercase();
    let mut facts = vec![
        format!("Target: {} ({kind}, {})", protocol.name, protocol.language),
        format!("Code: {origin}"),
    ];
    if let Origin::Checkout { git: Some(git), .. } = origin {
        facts.push(format!("Commit: {}", git.commit));
        facts.extend(git.remote.iter().map(|remote| format!("Remote: {remote}")));
    }
    facts.push(format!("Toolchain: {}", revision.toolchain));
    if !files.is_empty() {
        let mut names: Vec<String> = files.keys().take(MAX_FILES_NAMED).cloned().collect();
        if files.len() > MAX_FILES_NAMED {
            names.push(format!("and {} more", files.len() - MAX_FILES_NAMED));
        }
        facts.push(format!("Kept in the bundle: {}", names.join(", ")));
    }
    if !revision.complete {
        facts.push("The changes were too large to keep, so a replay needs --repo".to_owned());
    }
    bullets(&facts)
}

fn checks(evidence: &Evidence) -> String {
    let rows = evidence.verdict.checks().iter();
    let rows = rows.map(|check| {
        format!("\n| {} | {} | {} |", check.kind, check.result(), inline(&check.detail))
    });
    format!("| Check | Result | Detail |\n|---|---|---|{}", rows.collect::<String>())
}

pub fn finder(source: Source) -> &'static str {
    match source {
        Source::Agent => "a model's test",
        Source::User => "a person's test",
        Source::Sim => "the simulator",
        Source::Fuzz => "fuzzing",
    }
}

fn code(path: &str, code: &str) -> String {
    block(&Language::of_path(path).map_or("text".to_owned(), |language| language.to_string()), code)
}

fn witness(page: &mut Markdown, finding: &Finding) {
    match &finding.evidence.witness {
        Witness::Test(test) => page.section(
            "Test",
            [inline(&format!("{} in {}:", test.name, test.path)), code(&test.path, &test.code)],
        ),
        Witness::Schedule(schedule) => {
            let stem = Path::new(&finding.report).file_stem().unwrap_or_default().to_string_lossy();
            let diagram =
                format!("![Space-time diagram of the schedule]({}.svg)", path_part(&stem));
            page.section(
                "Schedule",
                [
                    inline(&schedule.setup),
                    numbered(&schedule.steps),
                    labelled("The nodes at the end", bullets(&schedule.end_state)),
                    if schedule.svg.is_empty() { String::new() } else { diagram },
                ],
            );
        }
        Witness::Input(fuzz) => page.section("Fuzz target", fuzz_parts(fuzz)),
    }
}

fn fuzz_parts(fuzz: &FuzzInput) -> [String; 5] {
    let bytes = &fuzz.input.0;
    let shown = &bytes[..bytes.len().min(MAX_INPUT_BYTES)];
    let cut = if shown.len() < bytes.len() { "; the bundle has them all" } else { "" };
    let script = fuzz.build_script.as_deref().map(|script| block("sh", script));
    let stack = Some(fuzz.stack.join("\n")).filter(|stack| !stack.is_empty());
    [
        inline(&format!("{} through {}, from {}:", fuzz.crash, fuzz.function, fuzz.path)),
        code(&fuzz.path, &fuzz.code),
        labelled("Build script", script.unwrap_or_default()),
        labelled(
            &format!("Input ({} bytes{cut})", bytes.len()),
            block("text", &format!("\"{}\"", shown.escape_ascii())),
        ),
        labelled("Stack", stack.map(|stack| block("text", &stack)).unwrap_or_default()),
    ]
}

/// The output of the first run that showed the failure.
pub fn failing_output(evidence: &Evidence) -> Option<String> {
    let runs = &evidence.runs;
    let failing = runs.iter().find(|run| run.outcome.kind() == evidence.outcome.kind());
    let shown = failing.or(runs.iter().find(|run| run.outcome != Outcome::Passed)).or(runs.first());
    let shown = shown.filter(|run| !run.output.trim().is_empty());
    shown.map(|run| text::clip(&run.output, MAX_OUTPUT_BYTES))
}

/// How every run ended.
fn runs(evidence: &Evidence) -> String {
    let endings = evidence.runs.iter().map(|run| {
        let outcome = match run.outcome == evidence.outcome {
            true => "fails as above".to_owned(),
            false => text::one_line(&run.outcome.to_string(), 160),
        };
        format!("{}: {outcome} ({:.1} s)", run.label, run.seconds)
    });
    bullets(&endings.collect::<Vec<String>>())
}

fn parent_link(finding: &Finding, parent: &str) -> String {
    let (repo, id) = (path_part(finding.repo()), paths::slug(parent));
    format!(
        "A follow-up of finding [{id}](../../data/test_history/{repo}/findings/{id}/), \
         which `agora findings show {id}` prints."
    )
}

pub fn other_witness(evidence: &Evidence) -> String {
    let what = match &evidence.witness {
        Witness::Test(test) => format!("{} in {}", test.name, test.path),
        Witness::Schedule(schedule) => format!("a schedule of {} steps", schedule.steps.len()),
        Witness::Input(fuzz) => format!("an input of {} bytes", fuzz.input.0.len()),
    };
    let (grade, origin) = (evidence.verdict.grade(), &evidence.revision.origin);
    format!("{what}, on {origin}: {grade}, found by {}", finder(evidence.source))
}

fn cost(finding: &Finding) -> String {
    let mut usage = Usage::default();
    for evidence in finding.further.iter().chain([&finding.evidence]) {
        usage += evidence.usage.plausible();
    }
    if usage == Usage::default() {
        return "No model was used to find it.".to_owned();
    }
    format!(
        "${:.4}; model requests: {}; tokens: {}.",
        usage.cost_usd,
        usage.requests,
        usage.tokens()
    )
}

fn duplicates(finding: &Finding) -> Option<String> {
    let link =
        tracker::search_link(finding.evidence.revision.protocol.issue_tracker.as_ref()?, finding)?;
    Some(format!("[Search the issue tracker]({link}) before you file this. Agora posts nothing."))
}
