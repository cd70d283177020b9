//! Replaying a schedule: step by step, with a trace, and on code that has changed since.

mod slow {
    use crate::support::sim::{
        BEACON_PANIC, FOCUS_ON_REPEATED_READS, REPEATED_READ, beacon_home, etcd_checkout, finding,
        id_of, sim,
    };
    use crate::support::{Home, fixture};

    fn edit(home: &Home, file: &str, old: &str, new: &str) {
        let text = home.read(file);
        assert!(text.contains(old), "no {old} in {file}");
        home.write(file, text.replace(old, new));
    }

    #[test]
    fn a_trace_has_each_messages_fields_the_librarys_log_and_the_nodes_after_each_step() {
        let (home, bundle) = (Home::new(), fixture("memory/schedule"));
        let replay = |flags: &[&str]| {
            home.run(&[&["replay", bundle.to_str().unwrap(), "--json"], flags].concat())
        };
        let steps = replay(&[]).exits(1).json()["replays"][0]["output"].take();
        let traced = replay(&["--trace"]).exits(1).json()["replays"][0].take();
        let trace = traced["trace"].as_str().unwrap();
        for said in ["MsgHeartbeatResponse", "logs: INFO became leader", "BREAKS AN INVARIANT"] {
            assert!(trace.contains(said), "no {said} in\n{trace}");
        }
        let count = steps.as_str().unwrap().lines().count();
        assert_eq!(trace.matches("\n  = n1: ").count(), count + 1);
        assert_eq!(traced["output"], steps, "tracing changes nothing");
        assert!(traced["debugger"].as_str().unwrap().contains("gdb "), "{traced}");

        let stopped = replay(&["--until", "2", "--trace"]).exits(0).says("Step 2. ");
        assert!(!stopped.stdout.contains("Step 3. "));
        assert_eq!(stopped.json()["replays"][0]["result"], "stopped");
        replay(&["--until", &count.to_string()]).exits(1);
    }

    #[test]
    fn a_trace_ends_with_a_panics_backtrace() {
        let home = beacon_home();
        let id = id_of(&sim(&home, "beacon", 60, &[]).exits(0).json(), BEACON_PANIC);
        home.run(&["replay", &id, "--trace"]).exits(1).says("Backtrace:").says("dlv exec");
    }

    #[test]
    fn a_finding_survives_a_change_of_timing_and_of_private_names() {
        let home = Home::new();
        let fork = etcd_checkout(&home);
        let result = sim(&home, &fork, 4000, &[FOCUS_ON_REPEATED_READS]).exits(0).json();
        let found = finding(&result, REPEATED_READ).unwrap();
        assert!(found["voters"].as_u64() >= Some(3), "an ordinary cluster: {found}");
        let needs = found["needs"].to_string();
        assert!(!needs.contains("pre_vote") && !needs.contains("async_writes"), "{found}");
        let replay = || home.run(&["replay", found["id"].as_str().unwrap(), "--repo", &fork]);

        home.write("fork/NOTES.md", "Nothing builds this.");
        home.write("fork/more_test.go", "package raft\n");
        let unchanged = replay().exits(1);
        assert!(!unchanged.stderr.contains("building"), "{}", unchanged.stderr);
        assert!(!unchanged.stdout.contains("near the recorded"), "{}", unchanged.stdout);

        // One election timeout of a schedule no longer starts an election.
        let past = "return r.electionElapsed >= r.randomizedElectionTimeout";
        edit(&home, "fork/raft.go", past, &format!("{past}+1"));
        edit(&home, "fork/raft.go", "randomizedElectionTimeout", "drawnTimeout");
        replay().exits(1).says("near the recorded one");
        let export = ["findings", "export", found["id"].as_str().unwrap(), "--repo", &fork];
        assert!(!home.run(&export).exits(3).says("has been renamed").stderr.contains("goroutine "));
    }
}
