//! Makes a case's finding, exports it, and runs the exported test as its project would.

use std::path::Path;
use std::process::Command;

use super::{Case, Home, Run, only_finding};

/// Plants the case's bug in a copy under `home`, and gives that copy and the finding's id.
pub fn found(home: &Home, case: &Case) -> (String, String) {
    let repo = case.planted(home);
    let id = id_of(case.verify(home, &repo));
    (repo, id)
}

pub fn id_of(run: Run) -> String {
    let finding = only_finding(run);
    assert_ne!(finding["grade"], "rejected", "{finding}");
    finding["id"].as_str().unwrap().to_owned()
}

pub fn run_in(folder: impl AsRef<Path>, program: &str, arguments: &[&str]) -> Run {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    command.output().unwrap_or_else(|error| panic!("install {program}: {error}")).into()
}

/// Exports the finding, and applies its patch in `repo`.
pub fn apply_export(home: &Home, id: &str, repo: &str) -> String {
    let patch = home.run(&["findings", "export", id]).exits(0).stdout;
    for trace in ["agora", "trigger", "getenv", "env::", "\"on\"", "if true"] {
        assert!(!patch.to_lowercase().contains(trace), "{trace} in\n{patch}");
    }
    run_in(repo, "git", &["apply", home.write("bug.patch", &patch).to_str().unwrap()]).exits(0);
    patch
}

/// Runs the case's test with the language's own tools, which must find its file tidy.
pub fn plain_test(case: &Case, repo: &str) -> Run {
    if case.path.ends_with(".go") {
        assert_eq!(run_in(repo, "gofmt", &["-l", "."]).exits(0).stdout, "");
        run_in(repo, "go", &["test", "-vet=all", "-run", &case.name])
    } else {
        let untidy = run_in(repo, "cargo", &["fmt", "--", "--check", "-l"]).stdout;
        assert!(!untidy.contains(&case.path), "{untidy}");
        let run = run_in(repo, "cargo", &["test", "--target-dir", "target", "--tests", &case.name]);
        let is_warned_about = run.stderr.contains(&format!("--> {}", case.path));
        assert!(!is_warned_about, "{}", run.stderr);
        run
    }
}
