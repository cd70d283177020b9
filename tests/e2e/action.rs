//! The GitHub Action's steps, run as a runner would run them.

mod slow {
    use std::collections::BTreeMap;
    use std::path::Path;
    use std::process::Command;

    use crate::support::sim::etcd_checkout;
    use crate::support::{Home, Run};

    fn shell(home: &Home, script: &str) -> String {
        let git = "git() { command git -c user.name=t -c user.email=t@example.com \"$@\"; }";
        let mut sh = Command::new("sh");
        sh.args(["-ec", &format!("{git}\n{script}")]).current_dir(home.path());
        Run::from(sh.output().unwrap()).exits(0).stdout
    }

    /// Runs a step in `workspace`, and returns what it wrote to `GITHUB_OUTPUT`.
    fn step(home: &Home, script: &str, variables: &[(&str, &str)]) -> (Run, String) {
        let binary = Path::new(env!("CARGO_BIN_EXE_agora")).parent().unwrap().display();
        let mut step = Command::new(format!("{}/action/{script}", env!("CARGO_MANIFEST_DIR")));
        for (name, value) in home.command(&[]).get_envs() {
            match value {
                Some(value) => step.env(name, value),
                None => step.env_remove(name),
            };
        }
        step.current_dir(home.path().join("workspace"))
            .env("PATH", format!("{binary}:{}", std::env::var("PATH").unwrap()))
            .env("GOMODCACHE", shell(home, "go env GOMODCACHE").trim())
            .env("RUNNER_TEMP", home.path())
            .env("RUNNER_ENVIRONMENT", "self-hosted")
            .env("GITHUB_OUTPUT", home.write("outputs", ""))
            .env("GITHUB_PATH", home.write("path", ""))
            .env("GITHUB_STEP_SUMMARY", home.write("summary", ""))
            .envs([("INPUT_TARGET", "."), ("INPUT_HOME", ".agora"), ("INPUT_MAX_TIME", "20m")])
            .envs([("INPUT_BASE", ""), ("INPUT_FAIL_ON", ""), ("INPUT_ARGS", "")])
            .envs([("INPUT_ITERATIONS", "1"), ("INPUT_NAME", "agora")])
            .envs(variables.iter().copied());
        (step.output().unwrap().into(), home.read("outputs"))
    }

    fn by_name(outputs: &str) -> BTreeMap<String, String> {
        let outputs = outputs.lines().filter_map(|line| line.split_once('='));
        outputs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Its outputs and its summary.
    fn hunt(home: &Home, inputs: &[(&str, &str)]) -> (BTreeMap<String, String>, String) {
        let (run, outputs) = step(home, "hunt.sh", inputs);
        run.exits(0);
        (by_name(&outputs), home.read("summary"))
    }

    #[test]
    fn the_binarys_key_follows_its_source_and_each_run_saves_its_state_anew() {
        let home = Home::new();
        shell(
            &home,
            "mkdir -p workspace source/src source/config source/adapters && cd source
             touch Cargo.toml Cargo.lock build.rs .env.example",
        );
        let prepare = |run: &str, folder: &str| {
            let runner = [("RUNNER_OS", "Linux"), ("RUNNER_ARCH", "X64"), ("GITHUB_JOB", "hunt")];
            let run = [("GITHUB_RUN_ID", run), ("GITHUB_RUN_ATTEMPT", "1"), ("INPUT_HOME", folder)];
            let source = [("GITHUB_ACTION_PATH", "../source")];
            step(&home, "prepare.sh", &[&runner[..], &run, &source].concat())
        };
        let [first, second] = ["1", "2"].map(|run| by_name(&prepare(run, ".agora").1));
        assert_eq!(first["binary-key"], second["binary-key"]);
        assert_ne!(first["state-key"], second["state-key"]);
        assert!(first["state-key"].starts_with(&second["state-prefix"]));

        home.write("source/src/main.rs", "fn main() {}");
        let (_, outputs) = prepare("3", "../elsewhere");
        assert_ne!(by_name(&outputs)["binary-key"], first["binary-key"]);
        assert!(outputs.contains("/elsewhere/data\n") && !outputs.contains(".."), "{outputs}");
        prepare("4", ".").0.exits(1).says("a folder of its own");
    }

    #[test]
    fn a_release_is_installed_only_if_its_checksum_holds() {
        let home = Home::new();
        let archive = shell(
            &home,
            "mkdir -p workspace o/agora/releases/download/v1.0.0 && cd o/agora/releases/download/v1.0.0
             printf '#!/bin/sh\\necho released' >agora && chmod +x agora
             archive=agora-$(uname -m)-unknown-linux-musl.tar.gz
             tar -czf $archive agora && sha256sum $archive >$archive.sha256 && realpath $archive",
        );
        let server = format!("file://{}", home.path().display());
        let release = [
            ("GITHUB_SERVER_URL", &*server),
            ("ACTION_REPOSITORY", "o/agora"),
            ("ACTION_REF", "v1.0.0"),
        ];
        step(&home, "install.sh", &release).0.exits(0).says("released");
        home.write(archive.trim(), "damaged");
        step(&home, "install.sh", &release).0.exits(1).says("FAILED");
    }

    #[test]
    fn a_pull_request_fails_for_its_own_bug_and_its_artifact_replays_that() {
        let home = Home::new().env("SIM_SCHEDULES_PER_ITERATION", "6000");
        etcd_checkout(&home);
        shell(
            &home,
            "cd fork && git branch trunk && git checkout -qb change
             sed -i 's/their.term == our.term && their.index/their.index/' log.go
             git commit -qam 'Vote for any log that is as long'
             git checkout -qb merged trunk && git merge -q --no-ff --no-edit change
             git clone -q --depth 1 --no-single-branch -b trunk \"file://$PWD\" ../workspace",
        );
        let (outputs, summary) = hunt(&home, &[("INPUT_BASE", "trunk")]);
        assert!(outputs["exit-code"] == "2" && summary.contains("the base itself"), "{summary}");

        shell(&home, "rm -rf workspace && git clone -q --depth 1 \"file://$PWD/fork\" workspace");
        home.write("workspace/.agora/.env", "# a secret\n");
        let (outputs, summary) = hunt(&home, &[("INPUT_BASE", "trunk")]);
        assert_eq!(outputs["exit-code"], "1", "{summary}");
        assert!(summary.contains("new in this change") && summary.contains("also on the base"));
        assert!(home.read(&outputs["junit"]).contains("<failure"));
        assert!(home.read(&outputs["sarif"]).contains(r#""baselineState": "new""#));

        let id = &summary.split_once("agora replay ").unwrap().1[..10];
        let artifact = &outputs["artifact"];
        home.run(&["replay", id, "--home", artifact, "--repo", "workspace"]).exits(1);
        assert!(!Path::new(artifact).join(".env").exists());

        let bundle = format!("{artifact}/data/test_history/raft/findings/{id}");
        home.copy_folder(Path::new(&bundle), &format!("workspace/.agora/fixed/{id}"));
        home.write("workspace/.agora/fixed/no-bundle/README.md", "");
        let flags = "--focus '$(touch ran)'";
        let (outputs, summary) = hunt(&home, &[("INPUT_FAIL_ON", "never"), ("INPUT_ARGS", flags)]);
        assert_eq!(outputs["exit-code"], "1", "{summary}");
        assert!(summary.contains("6000 schedules") && summary.contains("is back"), "{summary}");
        assert!(summary.contains("`no-bundle` could not tell"), "{summary}");
        assert!(!home.path().join("workspace/ran").exists());
    }

    #[test]
    fn a_hunt_that_cannot_run_fails_even_if_no_finding_would() {
        let home = Home::new();
        home.write("workspace/README.md", "");
        for (flags, said) in [("", "cannot tell the language"), ("--votres 3", "no report")] {
            let (outputs, summary) =
                hunt(&home, &[("INPUT_FAIL_ON", "never"), ("INPUT_ARGS", flags)]);
            assert!(outputs["exit-code"] == "2" && summary.contains(said), "{summary}");
        }
    }
}
