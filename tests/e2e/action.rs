//! The GitHub Action's steps, run as a runner would run them.

mod slow {
    use std::collections::BTreeMap;
    use std::path::Path;
    use std::process::Command;

    use crate::support::sim::etcd_checkout;
    use crate::support::{Home, Run, cache_dir};

    fn shell(home: &Home, script: &str) -> String {
        let git = "git() { command git -c user.name=t -c user.email=t@example.com \"$@\"; }";
        let mut sh = Command::new("sh");
        sh.args(["-ec", &format!("{git}\n{script}")]).current_dir(home.path());
        Run::from(sh.output().unwrap()).exits(0).stdout
    }

    /// Runs the hunt in `workspace`, and returns its outputs and its summary.
    fn hunt(home: &Home, inputs: &[(&str, &str)]) -> (BTreeMap<String, String>, String) {
        let binary = Path::new(env!("CARGO_BIN_EXE_agora")).parent().unwrap().display();
        let mut step = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/action/hunt.sh"));
        for (name, value) in home.command(&[]).get_envs() {
            match value {
                Some(value) => step.env(name, value),
                None => step.env_remove(name),
            };
        }
        step.current_dir(home.path().join("workspace"))
            .env("PATH", format!("{binary}:{}", std::env::var("PATH").unwrap()))
            .env("GOMODCACHE", shell(home, "go env GOMODCACHE").trim())
            .env("AGORA_CACHE_DIR", cache_dir())
            .env("RUNNER_TEMP", home.path())
            .env("GITHUB_OUTPUT", home.write("outputs", ""))
            .env("GITHUB_STEP_SUMMARY", home.write("summary", ""))
            .envs([("INPUT_TARGET", "."), ("INPUT_HOME", ".agora"), ("INPUT_MAX_TIME", "20m")])
            .envs([("INPUT_BASE", ""), ("INPUT_FAIL_ON", ""), ("INPUT_ARGS", "")])
            .env("INPUT_ITERATIONS", "1")
            .envs(inputs.iter().copied());
        Run::from(step.output().unwrap()).exits(0);
        let outputs = home.read("outputs");
        let outputs = outputs.lines().map(|line| line.split_once('=').unwrap());
        (outputs.map(|(name, value)| (name.into(), value.into())).collect(), home.read("summary"))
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
             git clone -q --depth 1 \"file://$PWD\" ../workspace",
        );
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
        let flags = "--focus '$(touch ran)'";
        let (outputs, summary) = hunt(&home, &[("INPUT_FAIL_ON", "never"), ("INPUT_ARGS", flags)]);
        assert_eq!(outputs["exit-code"], "1", "{summary}");
        assert!(summary.contains("6000 schedules") && summary.contains("is back"), "{summary}");
        assert!(!home.path().join("workspace/ran").exists());
    }

    #[test]
    fn a_hunt_that_cannot_run_fails_even_if_no_finding_would() {
        let home = Home::new();
        home.write("workspace/README.md", "");
        for (flags, said) in [("", "cannot tell the language"), ("--votres 3", "did not run")] {
            let (outputs, summary) =
                hunt(&home, &[("INPUT_FAIL_ON", "never"), ("INPUT_ARGS", flags)]);
            assert!(outputs["exit-code"] == "2" && summary.contains(said), "{summary}");
        }
    }
}
