//! What every account of a finding opens with: what breaks, when and why, each said once.

use crate::domain::{Cause, Evidence, Finding, Source, Tracking, Witness, text};

/// Labels and plain text. A fact that is not known is left out.
pub fn facts(
    finding: &Finding,
    evidence: &Evidence,
    tracking: &Tracking,
) -> Vec<(&'static str, String)> {
    let Evidence { scenario, outcome, source, .. } = evidence;
    let known = tracking.known_issue.as_ref();
    let observed = text::one_line(&outcome.to_string(), 1000);
    let (observed, when) = match &evidence.witness {
        Witness::Schedule(schedule) => {
            let unmeasured =
                || "Its conditions were not measured; the steps show one way.".to_owned();
            let conditions =
                schedule.conditions.as_ref().map_or_else(unmeasured, ToString::to_string);
            (schedule.violation.clone(), conditions)
        }
        _ => {
            let title = evidence.title(&finding.signature).to_lowercase();
            let message = observed.strip_prefix("violation: ").map(str::to_lowercase);
            let is_told = message.is_some_and(|message| title.contains(&message));
            (if is_told { String::new() } else { observed }, when_of_a_test(evidence))
        }
    };
    let why = match (known, source) {
        (Some(issue), _) => format!(
            "{} (From Agora's list of known issues. A model traced this cause.)",
            issue.cause
        ),
        (None, Source::Agent) => format!("A model's hypothesis: {}", scenario.hypothesis),
        (None, Source::Sim | Source::User) => String::new(),
        (None, Source::Fuzz) => format!("A hypothesis: {}", scenario.hypothesis),
    };
    let why = finding.cause.as_ref().and_then(Cause::attributed_explanation).unwrap_or(why);
    let place = match &finding.cause {
        Some(cause) => format!("{}, of {}", cause.place(), cause.on),
        None if *source == Source::Sim => String::new(),
        None => scenario.component.clone(),
    };
    let expected = if *source == Source::User { "" } else { &scenario.expected };
    let facts = [
        ("What breaks", observed),
        ("When", when),
        ("Why", why),
        ("Where", place),
        ("Expected", expected.to_owned()),
        ("Impact", scenario.impact.clone()),
    ];
    facts.into_iter().filter(|(_, fact)| !fact.trim().is_empty()).collect()
}

fn when_of_a_test(Evidence { scenario, .. }: &Evidence) -> String {
    let faults = scenario.faults.iter().map(|fault| fault.to_string().replace('_', " "));
    let faults = (!scenario.faults.is_empty()).then(|| format!("Faults: {}.", text::list(faults)));
    let cluster = scenario.nodes.map(|nodes| match scenario.faulty_nodes {
        Some(faulty) => format!("Nodes: {nodes}, {faulty} of them faulty."),
        None => format!("Nodes: {nodes}."),
    });
    faults.into_iter().chain(cluster).collect::<Vec<String>>().join(" ")
}

/// Where its bug stands, less the link.
pub fn status_sentence(tracking: &Tracking) -> String {
    let listed = tracking.known_issue.as_ref().map(|issue| {
        let note = issue.note.as_ref().map(|note| format!(" {note}")).unwrap_or_default();
        format!(" Agora's list of known issues has it for {}.{note}", issue.seen_on)
    });
    format!("{}.{}", text::capitalised(&tracking.status_label()), listed.unwrap_or_default())
}
