//! A link that searches a protocol's issue tracker. Agora never posts anything.

use url::Url;

use crate::domain::{
    Finding, Invariant, IssueTracker, Scenario, ScheduleWitness, TrackerKind, Witness,
};

const MAX_KEYWORDS: usize = 3;
/// Words of a cause or of what it needs, and what people call that subject. The most telling come first.
const TOPICS: [(&str, &str); 16] = [
    ("no longer a voter", "removed leader"),
    ("lease", "lease"),
    ("joint", "joint"),
    ("snapshot", "snapshot"),
    ("priorit", "priority"),
    ("transfer", "transfer"),
    ("cannot campaign", "learner"),
    ("only voter", "single"),
    ("async", "async"),
    ("batch", "batch"),
    ("certificate", "certificate"),
    ("timestamp", "timestamp"),
    ("member", "membership"),
    ("crash", "restart"),
    ("vote", "vote"),
    ("term", "term"),
];

/// `None` unless the tracker has a web address. The result is safe as a Markdown link's target.
pub fn search_link(tracker: &IssueTracker, finding: &Finding) -> Option<String> {
    let mut url = Url::parse(tracker.url.trim()).ok()?;
    if !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    url.set_username("").and(url.set_password(None)).ok()?;
    url.set_query(None);
    url.set_fragment(None);
    let parts: Vec<String> =
        url.path_segments()?.filter(|p| !p.is_empty()).map(str::to_owned).collect();
    let words = match &finding.evidence.witness {
        Witness::Schedule(schedule) => symptom_and_topic(schedule, &finding.signature.place),
        _ => keywords(&finding.evidence.scenario),
    };
    match tracker.kind {
        TrackerKind::Github => {
            url.set_path(&format!("{}/issues", parts.get(..2)?.join("/")));
            url.query_pairs_mut().append_pair("q", &words);
        }
        TrackerKind::Jira => {
            let page =
                |part: &String| matches!(&**part, "browse" | "projects" | "issues" | "secure");
            let (site, rest) = parts.split_at(parts.iter().position(page).unwrap_or(parts.len()));
            let project = tracker.project_key.as_ref().or(rest.get(1));
            let project = project.filter(|key| key.chars().all(is_word_char));
            let scope = project.map(|key| format!("project = \"{key}\" AND ")).unwrap_or_default();
            url.set_path(
                &site
                    .iter()
                    .map(|part| format!("{part}/"))
                    .chain(["issues/".into()])
                    .collect::<String>(),
            );
            url.query_pairs_mut().append_pair("jql", &format!("{scope}text ~ \"{words}\""));
        }
    }
    Some(url.as_str().replace('(', "%28").replace(')', "%29"))
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// What a user would have seen, and one subject if there is one. For a panic that is its function.
fn symptom_and_topic(schedule: &ScheduleWitness, cause: &str) -> String {
    let symptom = match schedule.invariant.parse() {
        Ok(Invariant::NoPanic) => "panic",
        Ok(Invariant::NoEndlessLoop) => "loop",
        Ok(Invariant::ReadsAreNotStale | Invariant::Linearizability) => "stale read",
        Ok(Invariant::ProgressAfterHealing) if cause.split([' ', ',']).any(|it| it == "read") => {
            "read"
        }
        Ok(Invariant::ProgressAfterHealing) if cause.contains("elected") => "election",
        Ok(Invariant::ProgressAfterHealing) => "stuck",
        Ok(
            Invariant::Durability
            | Invariant::AcknowledgedWritesSurvive
            | Invariant::LeaderCompleteness,
        ) => "lost",
        Ok(Invariant::Agreement | Invariant::LogMatching | Invariant::OneValuePerIndex) => {
            "inconsistent"
        }
        _ => "",
    };
    let function = schedule.failing_function(cause).filter(|name| name.chars().all(is_word_char));
    let needs = schedule.conditions.iter().flat_map(|it| &it.needs).filter(|need| need.is_rare);
    let text = needs.fold(cause.to_owned(), |text, need| format!("{text} {}", need.name));
    let topic = TOPICS.iter().find(|(sign, _)| text.contains(sign)).map(|&(_, topic)| topic);
    match (symptom, function.or(topic)) {
        ("", None) => "safety".to_owned(),
        (_, topic) => format!("{symptom} {}", topic.unwrap_or_default()).trim().to_owned(),
    }
}

/// The first words of the scenario's name. A tracker wants every word to match, so they are few.
fn keywords(scenario: &Scenario) -> String {
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in scenario.name.chars() {
        if c.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        previous = c;
    }
    let filler = ["test", "bug", "the", "and", "not", "after", "before", "with", "when", "during"];
    let words = spaced.split_whitespace().filter(|word| word.len() > 2 && !filler.contains(word));
    let words: Vec<&str> = words.take(MAX_KEYWORDS).collect();
    if words.is_empty() { scenario.category.to_string() } else { words.join(" ") }
}
