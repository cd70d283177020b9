//! The simulator's Byzantine family: on a small protocol that is correct until it is given a flaw,
//! and on HotStuff and CometBFT.

mod slow {
    use serde_json::{Value, json};

    use crate::support::script::{give_up, scenario};
    use crate::support::sim::{diagrams, finding, id_of, list, sim, with_adapter};
    use crate::support::{Home, Reply, Server, fixture};

    /// The adapter check builds with line counters. With this flag a search shares that build, and
    /// so does a replay after it.
    const SHARED_BUILD: &str = "--coverage";

    /// `environment` is a shell's assignments, which the fixture's adapter reads.
    fn with_chain(home: Home, environment: &str) -> Home {
        let (adapter, library) = (fixture("adapters/bft"), fixture("adapters/bft-library"));
        let run = format!("{environment} exec ./agora-adapter");
        let adapter = format!("{{path: {adapter:?}, trusted: true, run: {run:?}}}");
        let keys = format!("path: {library:?}, type: bft, language: go,");
        with_adapter(&home, "chain", &keys, &adapter);
        home
    }

    fn confirmed<'a>(result: &'a Value, invariant: &str) -> &'a str {
        let fits = |it: &&Value| it["invariant"] == invariant && it["grade"] == "confirmed";
        let found = list(&result["findings"]).iter().find(fits);
        found.unwrap_or_else(|| panic!("no {invariant} in {result:#}"))["id"].as_str().unwrap()
    }

    fn assert_reached_everything(result: &Value) {
        let situations = result["situations"].as_object().unwrap();
        assert!(situations.values().all(|count| count != 0), "{situations:#?}");
    }

    /// `CONTROL_SCHEDULES` asks for a longer search.
    #[test]
    fn a_correct_protocol_gives_no_finding() {
        let schedules = std::env::var("CONTROL_SCHEDULES").map_or(10_000, |it| it.parse().unwrap());
        let result = sim(&with_chain(Home::new(), ""), "chain", schedules, &[]).exits(0).json();
        assert_eq!((&result["sightings"], &result["unrepeated"]), (&json!([]), &0.into()));
        assert_eq!(result["schedules"], schedules);
        assert_reached_everything(&result);
    }

    #[test]
    fn with_more_faulty_nodes_than_it_tolerates_agreement_breaks() {
        let home = with_chain(Home::new(), "NODES_PER_FAULT=1");
        let result = sim(&home, "chain", 2000, &[]).exits(0).json();
        let id = confirmed(&result, "agreement");
        home.run(&["replay", id]).exits(1);
        with_chain(home, "")
            .run(&["replay", id])
            .exits(125)
            .says("more than the protocol tolerates");
    }

    #[test]
    fn each_flaw_is_found_and_its_witness_passes_without_it() {
        for (flaw, invariant) in [
            ("small quorum", "certificate_rules"),
            ("unchecked signer", "certificate_rules"),
            ("ignored lock", "locking_rules"),
            ("nil certificate", "no_panic"),
            ("endless loop", "no_endless_loop"),
        ] {
            let home = with_chain(Home::new(), &format!("FLAW='{flaw}'"));
            let result = sim(&home, "chain", 3000, &[]).exits(0).json();
            let id = confirmed(&result, invariant);
            home.run(&["replay", id]).exits(1);
            with_chain(home, "").run(&["replay", id]).exits(0);
        }
    }

    #[test]
    fn a_failure_that_only_cheap_signatures_cause_is_not_confirmed() {
        let home = with_chain(Home::new(), "FLAW='needs real signatures'");
        let result = sim(&home, "chain", 20, &[]).exits(0).json();
        let grades: Vec<_> = list(&result["findings"]).iter().map(|it| &it["grade"]).collect();
        assert_eq!(grades, ["suspected"], "{result:#}");
    }

    #[test]
    fn a_models_scenario_steers_the_search() {
        let findings = |weight: u8| {
            let server = Server::start(move |request| {
                let mut scenario = scenario();
                scenario["faults"] = json!(["byzantine_message"]);
                (scenario["nodes"], scenario["faulty_nodes"]) = (4.into(), 1.into());
                scenario["plan"] =
                    json!({"weights": [{"action": "mutate_message", "weight": weight}]});
                match request.offers("submit_scenario") {
                    true => Reply::tool("submit_scenario", scenario),
                    false => give_up(),
                }
            });
            let home = with_chain(Home::with_model(&server), "FLAW='nil certificate'")
                .env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0")
                .env("SIM_SCHEDULES_PER_ITERATION", "500");
            let result =
                home.run(&["--json", "--repo", "chain", "--iterations", "1"]).exits(0).json();
            assert_eq!(result["schedules"], 500);
            list(&result["findings"]).len()
        };
        assert_eq!([findings(0), findings(10)], [0, 1]);
    }

    #[test]
    fn hotstuff_forks_and_panics_alike_on_one_core_and_two() {
        const PANIC: &str = "crypto/crypto.go VerifyQuorumCert: runtime error: invalid memory \
                             address or nil pointer dereference";
        let (one, two) = (Home::new(), Home::new());
        let first = sim(&one, "hotstuff", 200, &[SHARED_BUILD, "--threads", "1"]).exits(0).json();
        let second = sim(&two, "hotstuff", 200, &[SHARED_BUILD, "--threads", "2", "--repeat-all"])
            .exits(0)
            .json();
        assert_eq!((&first["steps"], &second["unrepeated"]), (&second["steps"], &0.into()));
        assert_eq!(diagrams(&one), diagrams(&two));

        let result = sim(&one, "hotstuff", 8000, &[SHARED_BUILD]).exits(0).json();
        assert_reached_everything(&result);
        assert_eq!(finding(&result, PANIC).unwrap()["grade"], "confirmed");
        for id in [&id_of(&result, PANIC), confirmed(&result, "agreement")] {
            one.run(&["replay", id]).exits(1);
        }
    }

    #[test]
    fn cometbft_repeats_every_trace_and_its_advisory_halts_only_the_release_before_the_fix() {
        let (home, bundle) = (Home::new(), fixture("findings/skewed-timestamp"));
        let result = sim(&home, "cometbft", 100, &[SHARED_BUILD, "--repeat-all"]).exits(0).json();
        assert_eq!((&result["sightings"], &result["unrepeated"]), (&json!([]), &0.into()));
        assert!(result["situations"]["block_decided"].as_u64() > Some(50), "{result:#}");
        let replay = |repo| home.run(&["replay", bundle.to_str().unwrap(), "--repo", repo]);
        replay("cometbft@v0.40.1").exits(0);
        // A build starts from that of another release only if both have counters, or neither.
        sim(&home, "cometbft@v0.40.0", 1, &[SHARED_BUILD]).exits(0);
        replay("cometbft@v0.40.0").exits(1).says("changes the timestamp");
    }

    #[test]
    fn a_checkout_with_another_api_is_told_which_releases_fit() {
        let home = Home::new();
        home.write("fork/go.mod", "module github.com/relab/hotstuff\n\ngo 1.24\n");
        home.write("fork/hotstuff.go", "package hotstuff\n");
        home.run(&["sim", "--repo", "./fork"]).exits(3).says("fits relab/hotstuff v0.5.0");
    }
}
