//! A simulator's finding as a test that runs without Agora, with the language's own tools.

mod slow {
    use std::fs;

    use crate::support::export::run_in;
    use crate::support::sim::{
        BEACON_PANIC, FOCUS_ON_REPEATED_READS, REPEATED_READ, beacon_home, edited, etcd_checkout,
        id_of, list, sim, with_adapter,
    };
    use crate::support::{Home, fixture};

    /// The export is refused unless the lab has seen it fail, and pass without its last step.
    fn exports_every_finding(home: &Home, result: &serde_json::Value) {
        assert!(list(&result["findings"]).len() >= 3, "{result:#}");
        for found in list(&result["findings"]) {
            let id = found["id"].as_str().unwrap();
            home.run(&["findings", "export", id, "--output", &format!("export-{id}")]).exits(0);
        }
    }

    #[test]
    fn the_parts_of_a_go_export_pass_their_own_tests() {
        let (home, parts) =
            (Home::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/adapters/regression/go"));
        let tests = fixture("adapters/regression_test.go");
        for file in fs::read_dir(parts).unwrap().map(|it| it.unwrap().path()).chain([tests]) {
            home.write(file.file_name().unwrap().to_str().unwrap(), fs::read(&file).unwrap());
        }
        let library = ["@LIBRARY@", "require go.etcd.io/raft/v3 v3.7.0"];
        home.write("go.mod", edited(&home.read("go.mod.in"), &[library]));
        run_in(home.path(), "go", &["test", "-mod=mod", "-v", "."]).exits(0).says("--- PASS");
    }

    #[test]
    fn a_test_for_etcd_raft_needs_only_the_library_and_passes_once_the_bug_is_fixed() {
        let home = Home::new();
        let result = sim(&home, "raft@v3.5.33", 12_000, &[FOCUS_ON_REPEATED_READS]).exits(0).json();
        exports_every_finding(&home, &result);

        let (id, fork) = (id_of(&result, REPEATED_READ), etcd_checkout(&home));
        let export = |repo: &str| {
            home.run(&["--json", "findings", "export", &id, "--repo", repo, "-o", "bug.patch"])
        };
        export("raft@v3.7.0").exits(2).says("the test passes on");
        let exported = export(&fork).exits(0).says("known upstream").json();
        let (patch, issue) = (home.read("bug.patch"), home.read("bug.issue.md"));
        assert!(!patch.to_lowercase().contains("agora") && patch.contains("+\t// 1. "), "{patch}");
        let command = exported["command"].as_str().unwrap();
        assert!(issue.contains(command) && !issue.contains(&fork), "{issue}");
        run_in(&fork, "git", &["apply", "../bug.patch"]).exits(0);
        assert_eq!(run_in(&fork, "gofmt", &["-l", exported["path"].as_str().unwrap()]).stdout, "");
        run_in(&fork, "sh", &["-c", command]).exits(1).says("broken guarantee");
    }

    #[test]
    fn an_export_says_so_if_the_projects_own_tests_do_not_build() {
        let home = Home::new();
        let fork = etcd_checkout(&home);
        let result = sim(&home, &fork, 4000, &[FOCUS_ON_REPEATED_READS]).exits(0).json();
        home.write("fork/broken_test.go", "package raft\n\nvar _ = missing\n");
        let export = ["findings", "export", &id_of(&result, REPEATED_READ), "--repo", &fork];
        let exported = home.run(&[&export[..], &["--json"]].concat()).exits(0);
        assert_eq!(exported.says("own tests do not build").json()["own_tests_build"], false);
    }

    #[test]
    fn every_finding_in_raft_rs_exports_and_so_does_one_of_format_1() {
        let home = Home::new();
        exports_every_finding(&home, &sim(&home, "raft-rs", 6000, &[]).exits(0).json());
        let old = fixture("memory/schedule");
        home.run(&["findings", "export", old.to_str().unwrap()]).exits(0).says("+++ b/tests/");
    }

    #[test]
    fn every_finding_in_hashicorp_raft_exports() {
        let home = Home::new();
        exports_every_finding(&home, &sim(&home, "hashicorp-raft", 2000, &[]).exits(0).json());
    }

    #[test]
    fn a_project_on_tokio_is_built_with_the_flag_that_seeds_it() {
        let home = Home::new();
        let result = sim(&home, "openraft", 500, &[]).exits(0).json();
        let id = result["findings"][0]["id"].as_str().unwrap();
        home.run(&["findings", "export", id, "-o", "project"]).exits(0);
        assert!(home.read("project/.cargo/config.toml").contains("--cfg tokio_unstable"));
    }

    #[test]
    fn a_project_runs_with_one_command_and_passes_once_its_library_is_mended() {
        let home = beacon_home();
        let id = id_of(&sim(&home, "beacon", 60, &[]).exits(0).json(), BEACON_PANIC);
        home.run(&["findings", "export", &id]).exits(2).says("Name that checkout with --repo");
        home.copy_fixture("adapters/threaded-library", "beacon");
        let export = ["--json", "findings", "export", &id, "--repo", "./beacon", "-o", "project"];
        let exported = home.run(&export).exits(0).json();
        let run = || {
            let command = exported["command"].as_str().unwrap();
            run_in(home.path().join("project"), "sh", &["-c", command])
        };
        run().exits(1).says("a restarted node does not expect the first");
        assert!(home.read("project/ISSUE.md").starts_with("# A node panics in listen"));
        home.run(&export).exits(2).says("it is not empty");

        let source = home.path().join("beacon/beacon.go");
        let mended = home.read(&source).replace("starts == 1", "starts < 0");
        fs::write(source, mended).unwrap();
        run().exits(0);
    }

    #[test]
    fn a_project_blames_the_library_for_its_own_death_and_not_for_the_adapters() {
        let home = beacon_home();
        let result = sim(&home, "beacon", 60, &[]).exits(0).json();
        let id = id_of(&result, "beacon.go descend: stack overflow");
        home.copy_fixture("adapters/threaded-library", "beacon");
        let export = ["--json", "findings", "export", &id, "--repo", "./beacon", "-o", "project"];
        let exported = home.run(&export).exits(0).says("the library ends its process").json();
        let failing = [["var peers", "panic(\"oops\"); var peers"]];
        home.write("project/main.go", edited(&home.read("project/main.go"), &failing));
        let command = exported["command"].as_str().unwrap();
        let run = run_in(home.path().join("project"), "sh", &["-c", command]).exits(1);
        assert!(!run.says("the adapter failed").stdout.contains("broken guarantee"));
    }

    #[test]
    fn a_project_on_the_rust_sdk_fails_with_cargo_alone_until_its_library_is_mended() {
        let home = Home::new();
        home.copy_fixture("rust-raft", "library");
        let sound = home.read("library/src/node.rs");
        home.write(
            "library/src/node.rs",
            edited(&sound, &[["copies > self.size / 2", "copies > 0"]]),
        );
        let adapter = format!("{{path: {:?}, trusted: true}}", fixture("adapters/miniraft-rust"));
        with_adapter(&home, "mini", "path: library, type: cft, language: rust,", &adapter);
        let result = sim(&home, "mini", 300, &[]).exits(0).json();
        let id = id_of(&result, "two values are decided at one position");
        let export = ["--json", "findings", "export", &id, "--repo", "mini", "-o", "project"];
        let exported = home.run(&export).exits(0).json();
        let run = || {
            let command = exported["command"].as_str().unwrap();
            run_in(home.path().join("project"), "sh", &["-c", command])
        };
        run().exits(101).says("broken guarantee");
        home.write("library/src/node.rs", sound);
        run().exits(0).says("1 passed");
    }
}
