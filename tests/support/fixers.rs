//! Plays the four roles of `agora fix` as a careful model would, with given edits.

use serde_json::{Value, json};

use super::server::{Reply, Request};

/// A path, the old code and the new.
pub type Edit = [&'static str; 3];

pub const SOUND_PYTHON: Edit = [
    "shelf/paths.py",
    "    return path\n",
    "    if not path.startswith(root + \"/\"):\n        raise ValueError(\"outside the root\")\n    return path\n",
];
/// It stops the proof of concept, and a legitimate name too.
pub const BLUNT_PYTHON: Edit = ["shelf/paths.py", "if not name:", "if not name or \"..\" in name:"];
pub const UNDO_BLUNT_PYTHON: Edit = [BLUNT_PYTHON[0], BLUNT_PYTHON[2], BLUNT_PYTHON[1]];
pub const IDLE_PYTHON: Edit = ["shelf/paths.py", "needs a name", "must have a name"];
pub const SOUND_JAVASCRIPT: Edit = [
    "index.js",
    "    const isNested",
    "    if (key === '__proto__') continue;\n    const isNested",
];

pub fn arguments([path, old, new]: [&str; 3]) -> Value {
    json!({ "path": path, "old_code": old, "new_code": new })
}

/// Each round takes the next list of edits; later rounds make none.
pub fn fixers(rounds: Vec<Vec<Value>>) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    move |request| {
        let (text, news) = (request.text(), request.last_text());
        let file = text.split("\nIn ").nth(1).and_then(|rest| rest.split([',', '\n']).next());
        let read = || Reply::tool("read_file", json!({ "path": file.unwrap_or("README.md") }));
        let ask = |agent: &str, prompt: &str| json!({ "agent": agent, "prompt": prompt });
        let round =
            |mark: &str| text.rsplit(mark).next()?.split([' ', '.']).next()?.parse::<usize>().ok();
        if request.offers("submit_decision") {
            let round = round("Round ").expect("the coordinator is told the round");
            let first = if round == 1 {
                ask("context", "Find the cause.")
            } else {
                ask("verification", "Why?")
            };
            Reply::tool("ask_agent", first)
                .and_tool("ask_agent", ask("patch", &format!("Make attempt {round}.")))
                .and_tool(
                    "submit_decision",
                    json!({ "decision": "continue", "reason": "Patched." }),
                )
        } else if request.offers("submit_constraints") {
            let sheet = json!({ "security_analysis": "The input is trusted.", "patch_constraints": ["Keep the API."] });
            if news.contains("Find the cause") {
                read()
            } else {
                Reply::tool("submit_constraints", sheet)
            }
        } else if request.offers("submit_feedback") {
            Reply::tool(
                "submit_feedback",
                json!({ "issues": ["It is too blunt."], "suggestions": ["Check the result."] }),
            )
        } else if request.turn() == 0 {
            read()
        } else {
            let is_done = request.turn() > 1 && !news.contains("Make attempt");
            let edits = round("Make attempt ").and_then(|round| rounds.get(round - 1));
            match edits.filter(|edits| !is_done && !edits.is_empty()) {
                Some(edits) => edits
                    .iter()
                    .fold(Reply::default(), |reply, edit| reply.and_tool("edit_code", edit)),
                None => Reply::tool("submit_patch", json!({ "summary": "Added a check." })),
            }
        }
    }
}
