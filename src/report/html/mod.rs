//! One self-contained page for a home.
//!
//! The template escapes all text, a stored diagram is only ever an image, which runs no script
//! and loads nothing, and the page's policy allows nothing but its own style sheet and images.

mod activity;

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::activity::Activity;
use super::finding::{MAX_INPUT_BYTES, failing_output, finder, other_witness};
use super::lead;
use crate::domain::{BugHeading, Finding, FindingLine, Iteration, Witness, by_bug, text};

const TEMPLATE: &str = include_str!("../../../config/report/page.html");
const STYLE: &str = include_str!("../../../config/report/page.css");
const TIME: &str = "%Y-%m-%d %H:%M";

/// Takes findings and iterations one at a time, and keeps only what it will show.
#[derive(Default)]
pub struct HtmlPage {
    findings: Vec<(FindingLine, Value)>,
    activity: Activity,
}

impl HtmlPage {
    pub fn add_finding(&mut self, finding: &Finding, line: FindingLine) {
        let card = card(finding, &line);
        self.findings.push((line, card));
    }

    pub fn add_iteration(&mut self, iteration: &Iteration) {
        self.activity.add(iteration);
    }

    /// `run` is empty unless the findings are one run's. `stats` is what `agora stats --json` prints.
    pub fn render(self, run: &[String], stats: &impl Serialize) -> Result<String> {
        let bugs = by_bug(self.findings, |(line, _)| line).into_iter().map(bug);
        let mut context = json!({
            "bugs": bugs.collect::<Vec<Value>>(),
            "run": run,
            "stats": stats,
            "timeline": self.activity.timeline(),
            "components": self.activity.components(),
            "written": Timestamp::now().strftime(TIME).to_string(),
            "style": STYLE,
            "style_hash": STANDARD.encode(Sha256::digest(STYLE)),
        });
        make_printable(&mut context);
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        templates.add_filter("usd", |amount: f64| format!("${:.2}", amount + 0.0));
        templates.add_filter("grouped", grouped);
        // The name's ending turns escaping on.
        Ok(templates.render_named_str("page.html", TEMPLATE, Serde(context))?)
    }
}

/// With commas between the thousands.
fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn make_printable(value: &mut Value) {
    match value {
        Value::String(string) => *string = text::printable(string),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => {
            fields.values_mut().for_each(make_printable);
            let named = std::mem::take(fields).into_iter();
            *fields = named.map(|(name, field)| (text::printable(&name), field)).collect();
        }
        _ => {}
    }
}

fn bug(findings: Vec<(FindingLine, Value)>) -> Value {
    let (lines, cards): (Vec<FindingLine>, Vec<Value>) = findings.into_iter().unzip();
    let mut bug = json!(BugHeading::of(&Vec::from_iter(&lines)));
    bug["findings"] = json!(cards);
    bug
}

fn card(finding: &Finding, line: &FindingLine) -> Value {
    let evidence = &finding.evidence;
    json!({
        "line": line,
        "facts": lead::facts(finding, evidence, &line.tracking),
        "status": lead::status_sentence(&line.tracking),
        "scenario": evidence.scenario,
        "found": evidence.found.strftime(TIME).to_string(),
        "finder": finder(evidence.source),
        "origin": evidence.revision.origin.to_string(),
        "toolchain": evidence.revision.toolchain,
        "checks": evidence.verdict,
        "notes": evidence.notes,
        "witness": witness(&evidence.witness),
        "output": failing_output(evidence),
        "others": finding.further.iter().map(other_witness).collect::<Vec<String>>(),
    })
}

fn witness(witness: &Witness) -> Value {
    let mut shown = json!(witness);
    match witness {
        Witness::Test(_) => {}
        Witness::Schedule(schedule) => {
            (shown["svg"], shown["wire"]) = (json!(STANDARD.encode(&schedule.svg)), Value::Null);
            shown["end_state"] = json!(schedule.end_state);
        }
        Witness::Input(fuzz) => {
            let bytes = &fuzz.input.0;
            let start = bytes[..bytes.len().min(MAX_INPUT_BYTES)].escape_ascii().to_string();
            let cut = if bytes.len() > MAX_INPUT_BYTES { "…" } else { "" };
            (shown["input"], shown["bytes"]) = (json!(start + cut), json!(bytes.len()));
        }
    }
    shown
}
