//! `agora adapt --check` and `--scaffold`, which need no model.

use serde_json::Value;

use crate::support::script::go_raft;
use crate::support::sim::{edited, list, sim, sound_adapter};
use crate::support::{Home, Run, fixture};

fn check(home: &Home, repo: &str, flags: &[&str]) -> Run {
    home.run(&[&["adapt", "--check", "--json", "--repo", repo], flags].concat())
}

/// The name and the detail of the last check that ran.
fn last(result: &Value) -> (&str, &str) {
    let last = list(&result["checks"]).last().unwrap();
    (last["name"].as_str().unwrap(), last["detail"].as_str().unwrap())
}

fn check_source(source: &str) -> Run {
    let home = Home::new();
    home.copy_fixture("adapters/miniraft", "mine");
    home.write("mine/main.go", source);
    check(&home, &go_raft(), &["--output", "mine"])
}

fn fails(edits: &[[&str; 2]], requirement: &str, reason: &str) {
    let result = check_source(&edited(&sound_adapter(), edits)).exits(1).json();
    let (name, detail) = last(&result);
    assert!(
        result["passed"] == false && name == requirement && detail.contains(reason),
        "{result:#}"
    );
}

const WRITE: &str = "r.node.Write(func() { *r.disk = durable })";
const PROPOSE: &str = "r.raft.Propose(strconv.Itoa(int(request.Number)))";
const FLUSH: &str = "func (r *replica) flush() {";

#[test]
fn a_sound_adapter_passes_all_eight_checks() {
    let result = check_source(&sound_adapter()).exits(0).json();
    let statuses: Vec<_> = list(&result["checks"]).iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["passed"; 8]);
}

#[test]
fn one_that_does_not_compile_shows_the_compilers_error() {
    check_source(&edited(&sound_adapter(), &[["r.raft.Step(", "r.raft.Stride("]]))
        .exits(1)
        .says("`builds`")
        .says("Stride");
}

#[test]
fn one_that_reads_the_real_clock_is_not_deterministic() {
    let late = "r.quiet >= sdk.ElectionTicks+time.Now().Nanosecond()/1000%3";
    fails(
        &[["\"strconv\"", "\"strconv\"\n\"time\""], ["r.quiet >= sdk.ElectionTicks", late]],
        "deterministic",
        "only from ticks",
    );
}

#[test]
fn one_that_keeps_state_between_schedules_is_not_deterministic() {
    let counted = "if starts++; starts%1000 == 0 { node.Enter(sdk.State{}) }\nreturn &replica{";
    fails(
        &[["return &replica{", counted], ["func start(", "var starts int\nfunc start("]],
        "deterministic",
        "globals",
    );
}

#[test]
fn one_that_never_acknowledges_does_not_complete() {
    fails(
        &[["r.node.Acknowledge(write, uint64(r.decided))", ""]],
        "completes",
        "never acknowledges",
    );
}

#[test]
fn one_that_fakes_its_decisions_needs_no_quorum() {
    let at_once = format!(
        "{PROPOSE}\nr.flush()\nif r.decided < len(r.raft.Durable().Log) {{ r.decide(request.Number) }}"
    );
    let committed = "r.raft.Committed()[min(r.decided, len(r.raft.Committed())):]";
    fails(
        &[[PROPOSE, &at_once], ["r.raft.Committed()[r.decided:]", committed]],
        "needs_quorum",
        "no quorum",
    );
}

#[test]
fn one_that_skips_a_sync_is_not_durable() {
    fails(
        &[[WRITE, "durable.Log = nil\nr.node.Write(func() { *r.disk = durable })"]],
        "durable",
        "after a plain restart",
    );
}

#[test]
fn one_that_forgets_its_vote_is_not_durable() {
    fails(
        &[[WRITE, "durable.Vote = 0\nr.node.Write(func() { *r.disk = durable })"]],
        "durable",
        "after a plain restart",
    );
}

#[test]
fn one_that_sends_before_it_syncs_is_not_durable() {
    let written = "if len(durable.Log) != len(r.disk.Log) || durable.Term != r.disk.Term || durable.Vote != r.disk.Vote {";
    let reordered = format!("r.send(messages)\n{written}\n{WRITE}\n}}");
    fails(&[["\tr.send(messages)\n", ""], [WRITE, &reordered]], "durable", "before sending");
}

#[test]
fn one_that_keeps_its_state_off_the_disk_misses_a_lost_disk() {
    let start = "func start(node *sdk.Node, disk *miniraft.Durable) sdk.Replica {";
    let hidden = format!(
        "var kept = map[any]*[8]miniraft.Durable{{}}\n{start}\n\
         run := sdk.PrivateField(node, \"world\").UnsafePointer()\n\
         if kept[run] == nil {{ kept[run] = new([8]miniraft.Durable) }}\ndisk = &kept[run][node.ID]"
    );
    fails(&[[start, &hidden]], "lost_disk", "no check noticed");
}

#[test]
fn one_that_offers_a_crash_in_a_write_and_makes_no_write_has_no_effect() {
    fails(&[[WRITE, "*r.disk = durable"]], "effects", "`crash_in_write` changed nothing");
}

#[test]
fn one_that_lists_a_message_that_it_never_sends_has_no_effect() {
    fails(
        &[["4: \"AppendReply\"", "4: \"AppendReply\", 5: \"Snapshot\""]],
        "effects",
        "`Snapshot` was never sent",
    );
}

#[test]
fn one_that_never_calls_the_library_has_no_coverage() {
    let home = Home::new();
    home.copy_fixture("adapters/miniraft", "mine");
    home.copy_fixture("go-raft", "mine/copy");
    std::fs::remove_file(home.path().join("mine/copy/go.mod")).unwrap();
    let imports = "_ \"example.com/miniraft\"\nminiraft \"agora-adapter/copy\"\n)";
    home.write(
        "mine/main.go",
        edited(&sound_adapter(), &[["\"example.com/miniraft\"\n)", imports]]),
    );
    let result = check(&home, &go_raft(), &["--output", "mine"]).exits(1).json();
    assert!(
        matches!(last(&result), ("coverage", detail) if detail.contains("0% of election.go")),
        "{result:#}"
    );
}

#[test]
fn one_that_panics_is_blamed_itself() {
    fails(
        &[[FLUSH, &format!("{FLUSH}\nif r.decided > 0 {{ panic(\"oops\") }}")]],
        "deterministic",
        "adapter",
    );
}

#[test]
fn a_scaffold_builds_says_what_to_do_next_and_replaces_nothing() {
    for (library, file) in [("go-raft", "main.go"), ("rust-raft", "src/main.rs")] {
        let (home, repo) = (Home::new(), fixture(library).display().to_string());
        let scaffold = ["adapt", "--scaffold", "--repo", &repo];
        home.run(&scaffold).exits(0).says("agora adapt --check --repo");
        let file = format!("adapters/{library}/{file}");
        assert!(home.read(&file).contains("TODO") && !home.read(&file).contains("the_library"));
        assert_eq!(last(&check(&home, library, &[]).exits(1).json()).0, "completes");
        home.write(&file, "mine");
        home.run(&scaffold).exits(2).says("not empty");
        assert_eq!(home.read(&file), "mine");
    }
}

#[test]
fn an_adapter_inside_its_librarys_checkout_is_no_part_of_it_and_moves_with_it() {
    let home = Home::new();
    home.copy_fixture("go-raft", "one/lib");
    home.run(&["adapt", "--scaffold", "--repo", "one/lib", "--home", "one/lib"]).exits(0);
    home.write("one/lib/adapters/lib/main.go", sound_adapter());
    crate::support::export::run_in(home.path().join("one/lib"), "go", &["vet", "./..."]).exits(0);
    std::fs::rename(home.path().join("one"), home.path().join("two")).unwrap();
    let result = check(&home, "two/lib", &["--home", "two/lib"]).exits(0).json();
    assert!(!last(&result).1.contains("main.go"), "{result:#}");
}

#[test]
fn a_language_with_no_sdk_and_a_target_with_no_adapter_say_so() {
    let home = Home::new();
    for flags in [&["--scaffold"][..], &[], &["--check"]] {
        home.run(&[&["adapt", "--repo", "zookeeper"], flags].concat())
            .exits(2)
            .says("no SDK for java");
    }
    home.run(&["--repo", "phxpaxos"]).exits(2).says("no SDK for cpp");
    home.run(&["--repo", &go_raft()]).exits(2).says("`agora adapt`");
    home.run(&["adapt", "--repo", &go_raft()]).exits(2).says("needs a model");
}

#[test]
fn a_leaderless_library_is_judged_by_each_keys_order_through_a_file_inside_its_package() {
    let home = Home::new();
    home.copy_fixture("adapters/leaderless-library", "keyed");
    home.copy_fixture("adapters/leaderless", "adapter");
    home.write(
        "config/protocols.yaml",
        "protocols: {keyed: {path: keyed, type: cft, language: go, adapter: adapter}}",
    );
    check(&home, "keyed", &[]).exits(0);
    assert_eq!(
        list(&sim(&home, "keyed", 3_000, &[]).exits(0).json()["sightings"]),
        [] as [Value; 0]
    );

    let forgetful = [["if m.AcceptedBallot > p.highest {", "if m.AcceptedBallot < p.highest {"]];
    home.write("keyed/paxos.go", edited(&home.read("keyed/paxos.go"), &forgetful));
    sim(&home, "keyed", 3_000, &[])
        .exits(0)
        .says("conflicting writes are executed in different orders");
    assert_eq!(home.files("keyed").len(), 2, "the library is left as it was");
}

/// Each builds a real library with line counters.
mod slow {
    use super::*;

    #[test]
    fn every_built_in_adapter_passes() {
        let home = Home::new();
        let listed = home.run(&["--list", "--json"]).exits(0).json();
        let keyless = list(&listed["protocols"])
            .iter()
            .filter(|it| !list(&it["needs"]).contains(&"a model".into()));
        let names: Vec<_> = keyless.map(|it| it["name"].as_str().unwrap()).collect();
        assert_eq!(names.len(), 6);
        for name in names {
            check(&home, name, &[]).exits(0);
        }
    }

    #[test]
    fn a_copy_of_a_built_in_adapter_and_the_example_pass() {
        let home = Home::new();
        home.run(&["adapt", "--scaffold", "--repo", "raft", "-o", "copy"])
            .exits(0)
            .says("a copy of the built-in");
        check(&home, "raft", &["--config", "copy/catalog-entry.yaml"]).exits(0).says("copy");
        check(
            &home,
            "raft@v3.6.0",
            &["-o", concat!(env!("CARGO_MANIFEST_DIR"), "/adapters/example")],
        )
        .exits(0);
    }
}
