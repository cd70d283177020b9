//! Patterns, repo knowledge, documents, and the rules that all stores share.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    contents, edit_json, empty, finding, iteration, read_json, schedule, seeded, signature,
};
use crate::config::Settings;
use crate::domain::{Blob, Failure, Finding, Grade, ProtocolType, Provenance};
use crate::memory::knowledge::MAX_LESSONS;
use crate::memory::{Helper, Memory, patterns};
use crate::model::{Ledger, Model};
use crate::scripted::{KEY, Provider, Reply, Server};

const KNOWLEDGE: &str = "data/repo_knowledge/toy.json";

fn fill(memory: &Memory) {
    let stored = memory.findings().record(signature("here"), finding().evidence, None).unwrap();
    memory.patterns().learn(&stored.finding).unwrap();
    memory.history().record(&iteration(1), &json!(["transcript"])).unwrap();
    memory.knowledge().add_lesson("toy", "a lesson").unwrap();
}

async fn embedder(server: &Server, memory: &Memory) -> Model {
    let variables = [
        ("OPENROUTER_BASE_URL", server.url()),
        ("OPENROUTER_API_KEY", KEY.to_owned()),
        ("EMBEDDING_MODEL", "vendor/embedder".to_owned()),
        ("AGORA_CACHE_DIR", memory.home().display().to_string()),
    ];
    let variables = BTreeMap::from(variables.map(|(name, value)| (name.to_owned(), value)));
    let settings = Settings::load_with(memory.home(), variables).unwrap().model.unwrap();
    Model::connect(&settings, Ledger::new(1.0, 1_000_000)).await.unwrap()
}

#[test]
fn the_starter_set_is_distinct_and_within_each_fault_model() {
    let (_home, memory) = empty();
    let ids: BTreeSet<String> =
        memory.patterns().all(None).unwrap().into_iter().map(|p| p.id).collect();
    let [cft, bft] = [ProtocolType::Cft, ProtocolType::Bft]
        .map(|kind| memory.patterns().all(Some(kind)).unwrap());
    assert!(cft.len() >= 15 && bft.len() >= 15);
    assert_eq!(ids.len(), cft.len() + bft.len());
    assert!(cft.iter().flat_map(|pattern| &pattern.faults).all(|fault| !fault.is_byzantine()));
}

#[tokio::test]
async fn only_a_confirmed_finding_becomes_a_pattern_and_only_for_its_kind() {
    let (_home, memory) = empty();
    let suspected = Finding {
        id: "suspected".to_owned(),
        evidence: schedule(Grade::Suspected, 1),
        ..finding()
    };
    for finding in [suspected, finding(), finding()] {
        memory.patterns().learn(&finding).unwrap();
    }
    let patterns = memory.patterns();
    let learned = async |kind: Option<ProtocolType>, allowance| {
        let chosen = patterns
            .relevant(
                |it| kind.is_none_or(|kind| it.kind == kind),
                "handleVote votedFor",
                allowance,
                None,
            )
            .await;
        assert!(chosen.iter().map(patterns::tokens).sum::<usize>() <= allowance);
        let confirmed =
            chosen.iter().enumerate().filter(|(_, p)| p.provenance == Provenance::Confirmed);
        confirmed.map(|(rank, _)| rank).collect::<Vec<usize>>()
    };
    assert_eq!(learned(Some(ProtocolType::Cft), 400).await, [0]);
    assert_eq!(learned(None, 100_000).await, [0]);
    assert!(learned(Some(ProtocolType::Bft), 100_000).await.is_empty());
}

#[tokio::test]
async fn each_pattern_is_embedded_once() {
    let (_home, memory) = empty();
    let busy = Provider { busy_embeddings: 1, ..Provider::default() };
    let server = Server::start_as(busy, |_| Reply::text("unused"));
    let model = embedder(&server, &memory).await;
    let wanted = memory.patterns().all(None).unwrap().remove(7);
    let mut requests = Vec::new();
    for _ in 0..2 {
        let patterns = Memory::open(memory.home()).unwrap().patterns();
        assert_eq!(
            patterns.relevant(|_| true, &wanted.to_string(), 500, Some(&model)).await[0],
            wanted
        );
        requests.push(server.embedding_requests());
    }
    assert!(requests[0] >= 3);
    assert_eq!(requests[1], requests[0] + 1, "the second time, only the query is sent");
}

#[tokio::test]
async fn words_rank_the_patterns_when_embeddings_fail() {
    let (_home, memory) = empty();
    let down = Provider { busy_embeddings: usize::MAX, ..Provider::default() };
    let server = Server::start_as(down, |_| Reply::text("unused"));
    let model = embedder(&server, &memory).await;
    let mut requests = BTreeSet::new();
    for _ in 0..2 {
        let chosen = memory.patterns().relevant(|_| true, "leases", 500, Some(&model)).await;
        assert_eq!(chosen[0].name, "Lease outlives the promise behind it");
        requests.insert(server.embedding_requests());
    }
    assert_eq!(requests.len(), 1, "a failed endpoint is not asked again");
}

#[test]
fn knowledge_goes_stale_when_a_watched_file_changes_or_goes() {
    let (source, memory) = empty();
    let file = source.path().join("a_test.go");
    fs::write(&file, "one").unwrap();
    let known =
        memory.knowledge().update("toy", |known| known.watch(source.path(), "a_test.go")).unwrap();
    assert!(!known.is_stale(source.path()));
    fs::write(&file, "two").unwrap();
    assert!(known.is_stale(source.path()));
    fs::remove_file(&file).unwrap();
    assert!(known.is_stale(source.path()));
}

#[test]
fn knowledge_keeps_unknown_keys_and_forgets_what_was_removed() {
    let (home, memory) = empty();
    let helper = |name: &str| Helper { name: name.to_owned(), ..Helper::default() };
    let knowledge = memory.knowledge();
    knowledge.update("toy", |known| known.helpers = vec![helper("gone"), helper("stays")]).unwrap();
    edit_json(&home.path().join(KNOWLEDGE), |json| {
        json["team"] = json!({"name": "storage"});
        json["helpers"][1]["purpose"] = "builds a cluster".into();
        json["file_hashes"]["old.go"] = "0".into();
    });
    let relearn = |known: &mut crate::memory::RepoKnowledge| {
        known.helpers.remove(0);
        known.helpers[0].signature = "func stays()".to_owned();
        known.file_hashes.clear();
    };
    knowledge.update("toy", relearn).unwrap();

    let json = read_json(&home.path().join(KNOWLEDGE));
    assert_eq!(json["team"]["name"], "storage");
    let stays = json!({"name": "stays", "file": "", "signature": "func stays()", "purpose": "builds a cluster"});
    assert_eq!((&json["helpers"], &json["file_hashes"]), (&json!([stays]), &json!({})));
}

#[test]
fn threads_that_update_one_file_lose_nothing() {
    let (_home, memory) = empty();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..10 {
                    memory.knowledge().update("toy", |known| known.style.push('x')).unwrap();
                }
            });
        }
    });
    assert_eq!(memory.knowledge().load("toy").unwrap().unwrap().style.len(), 40);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn lessons_are_the_latest_distinct_ones(numbers in prop::collection::vec(0..45u32, 0..90)) {
        let (_home, memory) = empty();
        let lessons: Vec<String> = numbers.iter().map(|number| format!("lesson {number}")).collect();
        memory.knowledge().update("toy", |known| known.lessons = lessons.clone()).unwrap();
        let mut seen = BTreeSet::new();
        let newest = lessons.iter().rev().filter(|lesson| seen.insert(*lesson)).take(MAX_LESSONS);
        let stored = memory.knowledge().load("toy").unwrap().unwrap().lessons;
        prop_assert!(stored.iter().rev().eq(newest));
    }

    #[test]
    fn a_file_cut_anywhere_is_skipped_and_its_bytes_are_never_lost(
        file in any::<prop::sample::Index>(),
        cut in any::<prop::sample::Index>(),
    ) {
        let (home, memory) = empty();
        fill(&memory);
        let mut files: Vec<_> = contents(&home.path().join("data")).into_iter().collect();
        files.retain(|(path, _)| path.extension().unwrap() == "json" && !path.ends_with("summary.json"));
        let (path, bytes) = file.get(&files);
        let damaged = &bytes[..cut.index(bytes.len() - 2)];
        fs::write(path, damaged).unwrap();

        memory.check("toy").unwrap();
        memory.search("vote", 5).unwrap();
        prop_assert_eq!(memory.cleanup(true).unwrap().len(), 1);
        prop_assert!(contents(&home.path().join("data/damaged")).values().any(|kept| kept == damaged));
        prop_assert_eq!(memory.cleanup(false).unwrap(), []);
    }
}

#[test]
fn a_damaged_pattern_or_knowledge_file_is_never_overwritten() {
    let (home, memory) = empty();
    fill(&memory);
    let pattern = format!("data/pattern_memory/cft/{}.json", signature("here").id());
    let paths = [KNOWLEDGE, &pattern].map(|path| home.path().join(path));
    paths.iter().for_each(|path| fs::write(path, "{\"half").unwrap());
    fill(&memory);
    assert!(paths.iter().all(|path| fs::read(path).unwrap() == b"{\"half"));
}

#[test]
fn check_refuses_a_newer_file_in_any_store() {
    let (home, memory) = empty();
    fill(&memory);
    let id = signature("here").id();
    let finding = format!("data/test_history/toy/findings/{id}/finding.json");
    for file in [KNOWLEDGE, &finding, "data/pattern_memory/bft/new.json", "agora-dismissed.yaml"] {
        let path = home.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "{\"format\": 2, \"dismissed\": 7}").unwrap();
        let refusal = memory.check("toy").unwrap_err();
        assert!(Failure::is_usage(&refusal) && refusal.to_string().contains(file), "{refusal}");
        fs::remove_file(path).unwrap();
    }
    memory.check("toy").unwrap();
}

#[test]
fn the_secret_reaches_no_file() {
    const SECRET: &str = "sk_or*v1-0123456789";
    let (home, memory) = empty();
    let memory = memory.redacting(SECRET);
    let binary = [b"\xff", SECRET.as_bytes()].concat();
    let mut evidence = finding().evidence;
    evidence.scenario.name = SECRET.to_owned();
    evidence.runs[0].output = SECRET.to_owned();
    evidence.revision.files.insert(SECRET.to_owned(), Some(Blob(binary.clone())));
    let mut iteration = iteration(1);
    iteration.scenario = Some(evidence.scenario.clone());

    let stored = memory.findings().record(signature(SECRET), evidence, None).unwrap().finding;
    memory.patterns().learn(&stored).unwrap();
    memory.findings().dismiss(&stored.id, SECRET).unwrap();
    memory.history().record(&iteration, &json!({SECRET: [SECRET]})).unwrap();
    memory.knowledge().add_lesson("toy", SECRET).unwrap();
    memory.documents("fuzz").save_bytes("input", &binary).unwrap();

    assert_eq!(
        stored.evidence.revision.files["[redacted]"],
        Some(Blob(b"\xff[redacted]".to_vec()))
    );
    for (path, bytes) in contents(home.path()) {
        let all = format!("{} {}", path.display(), String::from_utf8_lossy(&bytes));
        assert!(!all.contains("0123456789"), "{}", path.display());
    }
}

#[test]
fn documents_keep_unknown_keys_and_damaged_bytes() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct State {
        round: u32,
    }
    let (home, memory) = empty();
    let documents = memory.documents("fix");
    let (key, path) = ("one/state.json", documents.path("one/state.json"));
    documents.save(key, &State { round: 1 }).unwrap();
    documents.save_bytes("one/patches/1.diff", b"diff").unwrap();
    assert_eq!(documents.list("one").unwrap(), ["one/patches/1.diff", key]);

    edit_json(&path, |json| json["content"]["note"] = "mine".into());
    assert_eq!(documents.load(key).unwrap(), Some(State { round: 1 }));
    documents.save(key, &State { round: 2 }).unwrap();
    assert_eq!(read_json(&path), json!({"format": 1, "content": {"round": 2, "note": "mine"}}));

    edit_json(&path, |json| json["content"]["round"] = "two".into());
    assert_eq!(documents.load::<State>(key).unwrap(), None);
    documents.save(key, &State { round: 3 }).unwrap();
    assert_eq!(
        read_json(&home.path().join("data/damaged/fix").join(key))["content"]["round"],
        "two"
    );

    edit_json(&path, |json| json["format"] = 2.into());
    assert!(Failure::is_usage(&documents.save(key, &State { round: 4 }).unwrap_err()));
    documents.remove("one").unwrap();
    assert!(documents.list("").unwrap().is_empty());
}
