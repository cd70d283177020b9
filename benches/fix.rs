//! Tokens and time for each sample of `agora fix`. The model is a script that is billed at four
//! bytes a token, so this measures Agora's own prompts and tool output, not a model's habits.

pub mod rig;

use rig::support::fixers::*;
use rig::support::{Home, Server, fixture};
use rig::{Target, report};

/// The low end of what the reference system spends on three rounds.
const REFERENCE_TOKENS: f64 = 15_000.0;

fn main() {
    let three_rounds =
        vec![vec![IDLE_PYTHON], vec![BLUNT_PYTHON], vec![UNDO_BLUNT_PYTHON, SOUND_PYTHON]];
    for (project, samples, rounds) in [
        ("python", "python.json", vec![vec![SOUND_PYTHON]]),
        ("javascript", "patcheval.json", vec![vec![SOUND_JAVASCRIPT]]),
        ("python", "python.json", three_rounds),
    ] {
        let name = format!("{project}, fixed in round {}", rounds.len());
        let edits = rounds.into_iter().map(|edits| edits.into_iter().map(arguments).collect());
        let server = Server::start(fixers(edits.collect()));
        let home = Home::with_model(&server);
        let mut command = home.command(&["fix", "--json", "--repo"]);
        command.arg(fixture(&format!("fix/{project}")));
        command.arg("--sample").arg(fixture(&format!("fix/{samples}")));
        let run = rig::support::Run::from(command.output().expect("the binary starts")).exits(0);

        let result = &run.json()["results"][0];
        let count = |key: &str| result["usage"][key].as_f64().expect("a count");
        let seconds = result["total_duration_seconds"].as_f64().expect("a time");
        println!("{name}: {} requests, {seconds:.1} s", count("requests"));
        let tokens = count("prompt_tokens") + count("completion_tokens");
        report(&format!("{name}: tokens"), tokens, Target::AtMost(REFERENCE_TOKENS));
    }
}
