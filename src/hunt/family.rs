//! Tells which family of protocols a target belongs to, so that prompts can give its invariants.

use regex::Regex;

use crate::domain::{Protocol, ProtocolType};
use crate::tools::CodeView;

const MAX_FILES: usize = 10;
/// A comment may mention another protocol in passing.
const LEAST_MENTIONS: usize = 5;

/// Each has a file in `config/prompts/families/`. A special one goes before the one it grew from.
const FAMILIES: [(&str, ProtocolType, &str); 8] = [
    ("leaderless", ProtocolType::Cft, "leaderless|egalitarian|epaxos|pre_?accept"),
    ("zab", ProtocolType::Cft, r"\bzab\b|zxid"),
    ("raft", ProtocolType::Cft, r"\braft|raft\b|append_?entries|request_?vote"),
    ("multi-paxos", ProtocolType::Cft, "paxos|ballot"),
    ("dag", ProtocolType::Bft, r"\bdag|mysticeti|bullshark|narwhal"),
    ("hotstuff", ProtocolType::Bft, "hotstuff|high_?qc|quorum_?cert"),
    ("tendermint", ProtocolType::Bft, "tendermint|prevote"),
    ("pbft", ProtocolType::Bft, "pbft|bft-?smart|pre_?prepare|view_?change"),
];

/// By the catalog's words, or else by the commonest words of the likeliest source.
pub fn of(protocol: &Protocol, view: &CodeView) -> Option<&'static str> {
    let mentions = |text: String| {
        let families = FAMILIES.iter().filter(|(_, kind, _)| *kind == protocol.kind);
        let text = text.to_lowercase();
        families.map(move |(name, _, words)| {
            (*name, Regex::new(words).expect("a valid pattern").find_iter(&text).count())
        })
    };
    let mut described = mentions(format!("{} {}", protocol.name, protocol.description));
    let family = described.find(|(_, count)| *count > 0).or_else(|| {
        let files = view.sources().iter().take(MAX_FILES);
        let source = files.filter_map(|file| view.read(&file.path).ok()).collect();
        mentions(source).filter(|(_, count)| *count >= LEAST_MENTIONS).max_by_key(|it| it.1)
    });
    family.map(|(name, _)| name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Catalog;
    use crate::domain::Language;

    #[test]
    fn the_catalog_has_every_family_and_each_has_its_invariants_and_an_example() {
        let catalog = Catalog::load(tempfile::tempdir().unwrap().path(), None).unwrap();
        let nothing = CodeView::new(Vec::new());
        let found: Vec<_> =
            catalog.protocols().iter().map(|it| of(it, &nothing).unwrap()).collect();
        for (family, ..) in FAMILIES {
            assert!(found.contains(&family), "{family}");
            let text = crate::agent::prompt(&format!("families/{family}"), json!({})).unwrap();
            assert!(text.contains("Invariants") && text.contains("invented"), "{family}");
        }
    }

    #[test]
    fn an_unlisted_target_is_told_by_its_source() {
        let folder = tempfile::tempdir().unwrap();
        let protocol = Protocol::unlisted("draftsman".to_owned(), ProtocolType::Cft, Language::Go);
        let family = |source: String| {
            std::fs::write(folder.path().join("node.go"), source).unwrap();
            of(&protocol, &CodeView::new(vec![(String::new(), folder.path().to_owned())]))
        };
        assert_eq!(family("// Unlike Raft.\n".to_owned()), None);
        assert_eq!(
            family("// Unlike Raft.\n".to_owned() + &"var ballot int\n".repeat(9)),
            Some("multi-paxos")
        );
    }
}
