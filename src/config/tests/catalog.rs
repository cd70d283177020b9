//! The built-in catalog and users' own.

use std::path::Path;

use anyhow::Result;
use proptest::prelude::*;

use super::{home_with, seeded, usage_error};
use crate::config::Catalog;
use crate::domain::{Failure, Language, ProtocolType};

const USERS: &str = include_str!("../../../tests/fixtures/config/protocols.yaml");

fn load(text: &str) -> Result<Catalog> {
    let folder = home_with("protocols.yaml", text);
    Catalog::load(Path::new("/home"), Some(&folder.path().join("protocols.yaml")))
}

fn built_in() -> Catalog {
    Catalog::load(home_with("empty", "").path(), None).unwrap()
}

#[test]
fn a_list_of_names_picks_built_in_entries() {
    let (listed, mapped) = ("protocols: [raft, Raft-RS]", "protocols: {raft: {}, raft-rs: {}}");
    assert_eq!(load(listed).unwrap().protocols(), load(mapped).unwrap().protocols());
    let error = usage_error(load("protocols:\n  - raft\n  - mine\n"));
    assert!(error.contains(":3: protocols.mine needs `language`"), "{error}");
}

#[test]
fn the_built_in_catalog_has_eight_cft_and_four_bft_protocols() {
    let catalog = built_in();
    let count = |kind| catalog.protocols().iter().filter(|entry| entry.kind == kind).count();
    assert_eq!((count(ProtocolType::Cft), count(ProtocolType::Bft)), (8, 4));
    assert_eq!(catalog.find("Raft_RS").unwrap().name, "raft-rs");
    assert!(usage_error(catalog.find("zookeper")).contains("Did you mean `zookeeper`?"));
}

#[test]
fn a_package_name_follows_the_version() {
    let catalog = built_in();
    let raft = catalog.by_package("go.etcd.io/etcd/raft/v3").unwrap();
    let name = |version| raft.package_for(version).unwrap().name.as_str();
    for old in ["v3.5.21", "3.5", "v3.5.0-beta.4"] {
        assert_eq!(name(Some(old)), "go.etcd.io/etcd/raft/v3", "{old}");
    }
    for new in [
        None,
        Some("v3.6.0"),
        Some("v3.6.0-beta.0"),
        Some("v3.10.0"),
        Some("latest"),
        Some("v3.0.0-20230805183326-89c97ed7f982"),
    ] {
        assert_eq!(name(new), "go.etcd.io/raft/v3", "{new:?}");
    }
}

#[test]
fn a_users_catalog_replaces_the_built_in_one_and_inherits_by_name() {
    let home = home_with("config/protocols.yaml", USERS);
    let catalog = Catalog::load(home.path(), None).unwrap();
    assert!(catalog.find("cometbft").is_err());
    let raft = catalog.find("raft").unwrap();
    assert_eq!((&*raft.name, raft.language, raft.packages.len()), ("raft", Language::Go, 2));
    assert_eq!(raft.path, Some(home.path().join("checkouts/raft")));
}

#[test]
fn values_keep_their_spelling() {
    let catalog = load(USERS).unwrap();
    let (ledger, next) = (catalog.find("ledger").unwrap(), catalog.find("ledger-next").unwrap());
    assert_eq!((ledger.rev.as_deref(), &*ledger.build.env["RATIO"]), (Some("0123e45"), "1.10"));
    assert_eq!(ledger.build.build_flags, ["-tags", "a b"]);
    assert_eq!(ledger.build.workdir.as_deref(), Some("core"));
    assert!(ledger.adapter.as_ref().unwrap().trusted);
    assert_eq!((next.kind, &next.adapter), (ProtocolType::Bft, &None));
    assert_eq!(next.packages[0].version.as_deref(), Some("2.10"));
}

#[test]
fn a_catalog_copied_from_a_web_page_reads_the_same() {
    let copied = load(&USERS.replace(' ', "\u{a0}")).unwrap();
    assert_eq!(copied.protocols(), load(USERS).unwrap().protocols());
}

#[test]
fn a_broken_catalog_names_file_line_and_key() {
    let breaks = [
        ("Type: BFT", "Type: pbft", "8: protocols.ledger.Type must be cft or bft"),
        ("    language: Golang\n", "", "7: protocols.ledger needs `language`"),
        (".\\core", "../core", "14: protocols.ledger.workdir must be a folder inside"),
        ("rev: 0123e45", "rev: --force", "13: protocols.ledger.rev must"),
        ("name: example", "nam: example", "23: protocols.ledger-next.package.0 needs `name`"),
        ("ledger-next", "../next", "20: protocols.../next needs a name"),
        ("ledger-next", "LEDGER", "20: protocols.LEDGER is listed twice"),
        ("ledger-next", "ledger", "20: protocols.ledger is listed twice"),
        ("rev: 0123e45", "type: cft", "13: protocols.ledger.type is listed twice"),
        ("old_test.go", "“old_test.go”", "17: protocols.ledger.exclude_tests is in curly quotes"),
        ("old_test.go", "*_test.go", "17: not valid YAML"),
        ("    rev:", "\trev:", "13: not valid YAML"),
        ("0123e45", "!important", "13: protocols.ledger.rev starts with !"),
        ("fault_types:", "---\nfault_types:", "26: the file holds a second document"),
        ("protocols:", "protocol:", "2: the file needs a `protocols:` key"),
    ];
    for (from, to, expected) in breaks {
        let error = usage_error(load(&USERS.replace(from, to)));
        assert!(error.contains(&format!("protocols.yaml:{expected}")), "{error}");
    }
    assert!(usage_error(load(&"# padding\n".repeat(110_000))).contains("over the limit of 1 MB"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_catalog_loads_or_is_a_usage_error(
        at in 0..USERS.len(),
        cut in 0..30usize,
        insert in "[-:{}\\[\\]&*!?\"\t\n a]{0,4}",
    ) {
        let (start, end) = (USERS.floor_char_boundary(at), USERS.ceil_char_boundary(at + cut));
        match load(&format!("{}{insert}{}", &USERS[..start], &USERS[end..])) {
            Ok(catalog) => prop_assert!(catalog.protocols().iter().all(|entry| !entry.name.contains('/'))),
            Err(error) => prop_assert!(Failure::is_usage(&error) && error.to_string().contains("protocols.yaml:")),
        }
    }
}
