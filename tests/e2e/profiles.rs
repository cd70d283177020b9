//! Confining the simulator to a deployment, and asking what it covered.

mod slow {
    use serde_json::json;

    use crate::support::Home;
    use crate::support::sim::{finding, list, sim};

    #[test]
    fn flags_the_catalog_and_a_focus_confine_every_witness() {
        let home = Home::new();
        let entry = "raft-rs:\n    profile: {voters: [4], with: pre-vote, without: [check_quorum]}";
        home.write("config/protocols.yaml", format!("protocols:\n  {entry}\n"));
        let flags = [
            "--voters",
            "3,5",
            "--without",
            "Duplicate",
            "--focus",
            "transfers, but no request_snapshot",
        ];
        let plan = "voters 3, 5; with pre_vote; without check_quorum, duplicate, request_snapshot; \
                    favouring transfer_leader";
        let result = sim(&home, "raft-rs", 3000, &flags).exits(0).says(plan).json();
        assert_eq!(result["profile"]["voters"], json!([3, 5]));
        assert!(!list(&result["findings"]).is_empty());
        for found in list(&result["findings"]) {
            let report = home.read(found["report"].as_str().unwrap());
            // The conditions above it are measured outside the profile too.
            let report = report.split_once("## Schedule").unwrap().1;
            let sizes = ["Voters: n1, n2 and n3.", "Voters: n1, n2, n3, n4 and n5."];
            assert!(
                sizes.iter().any(|it| report.contains(it)) && report.contains("Options: pre-vote"),
                "{report}"
            );
            for absent in ["check-quorum", "arrives again", "asks its leader for a snapshot"] {
                assert!(!report.contains(absent), "{report}");
            }
        }
    }

    #[test]
    fn an_unknown_name_stops_a_search_and_a_hunt_before_any_work() {
        let home = Home::new();
        sim(&home, "raft-rs", 10, &["--with", "prevote"]).exits(2).says("Did you mean `pre_vote`?");
        home.run(&["--repo", "raft-rs", "--without", "gravity"]).exits(2).says("request_snapshot");
        home.run(&["--repo", "raft-rs", "--voters", "3,8"]).exits(2).says("from 1 to 7");
        assert!(home.files("bug_reports").is_empty());
    }

    #[test]
    fn a_request_that_a_calm_cluster_loses_is_only_suspected_where_the_library_warns_of_it() {
        let result = sim(&Home::new(), "raft@v3.7.0", 8000, &["--voters", "1,2"]).exits(0).json();
        let cause = "a calm cluster loses a read, across a change that leaves one voter";
        let lost = finding(&result, cause).unwrap_or_else(|| panic!("{result:#}"));
        assert_eq!(lost["grade"], "suspected");
        assert!(lost["reason"].as_str().unwrap().contains("documented caveat"), "{lost}");
    }

    #[test]
    fn coverage_tells_the_lines_that_ran_from_those_that_a_profile_keeps_out() {
        let lines = |flags: &[&str]| {
            let flags = [flags, &["--coverage"]].concat();
            let result = sim(&Home::new(), "raft-rs", 500, &flags).exits(0).json();
            ["ran", "not_run"].map(|key| list(&result["lines"]["src/read_only.rs"][key]).len())
        };
        let ([ran, not_run], [without_reads, _]) = (lines(&[]), lines(&["--without", "read"]));
        assert!(ran > 2 * not_run && without_reads < ran, "{ran}, {not_run}, {without_reads}");
    }
}
