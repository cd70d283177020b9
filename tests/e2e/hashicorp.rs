//! The simulator on hashicorp/raft, a library with its own goroutines.

mod slow {
    use crate::support::Home;
    use crate::support::sim::{diagrams, finding, id_of, list, sim};

    #[test]
    fn every_trace_repeats_and_a_seed_finds_the_same_on_one_core_and_two() {
        let (one, two) = (Home::new(), Home::new());
        let first = sim(&one, "hashicorp-raft", 1000, &["--threads", "1"]).exits(0).json();
        let second =
            sim(&two, "hashicorp-raft", 1000, &["--threads", "2", "--repeat-all"]).exits(0).json();
        assert_eq!((&second["schedules"], &second["unrepeated"]), (&1000.into(), &0.into()));
        assert_eq!(
            (&first["steps"], &first["situations"]),
            (&second["steps"], &second["situations"])
        );
        assert!(
            first["situations"].as_object().unwrap().values().all(|count| count != 0),
            "{first:#}"
        );
        assert_eq!(diagrams(&one), diagrams(&two));
        assert!(list(&first["findings"]).len() >= 2, "{first:#}");
        for found in list(&first["findings"]) {
            assert_eq!(found["grade"], "confirmed");
            one.run(&["replay", found["id"].as_str().unwrap()]).exits(1);
        }
    }

    #[test]
    fn a_hunt_with_no_key_finds_a_bug_of_an_old_release_that_the_next_has_fixed() {
        const CAUSE: &str = "a node that is no voter campaigns";
        let home = Home::new();
        let id = id_of(&sim(&home, "hashicorp-raft@v1.3.2", 1000, &[]).exits(0).json(), CAUSE);
        home.run(&["replay", &id, "--repo", "hashicorp-raft@v1.3.3"]).exits(0);
        assert_eq!(
            finding(&sim(&Home::new(), "hashicorp-raft@v1.3.3", 1000, &[]).exits(0).json(), CAUSE),
            None
        );

        let home = Home::new().env("SIM_SCHEDULES_PER_ITERATION", "500");
        let hunt = ["--json", "--repo", "hashicorp-raft@v1.3.2", "--iterations", "1"];
        let result = home.run(&hunt).exits(0).json();
        assert!(list(&result["findings"]).iter().any(|found| found["id"] == id), "{result:#}");
    }
}
