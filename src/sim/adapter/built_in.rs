//! The adapters that come with Agora, and the libraries that they fit.

use include_dir::{Dir, include_dir};

use crate::domain::{Language, Protocol};

pub static GO_SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/adapters/sdk/go");
pub static RUST_SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/adapters/sdk/rust");
pub static GO_SCAFFOLD: Dir = include_dir!("$CARGO_MANIFEST_DIR/adapters/scaffold/go");
pub static RUST_SCAFFOLD: Dir = include_dir!("$CARGO_MANIFEST_DIR/adapters/scaffold/rust");

pub struct BuiltIn {
    pub library: &'static str,
    language: Language,
    /// The names that the library has gone by. The adapter is written against the first.
    pub packages: &'static [&'static str],
    pub files: Dir<'static>,
    /// How it drives the library, to follow "a built-in adapter drove the library".
    pub access: &'static str,
    /// The releases whose API it fits.
    pub releases: &'static str,
    /// Whether `adapters/regression/` has a cluster for it, so that its tests need no adapter.
    pub has_plain_tests: bool,
}

pub static BUILT_IN: [BuiltIn; 6] = [
    BuiltIn {
        library: "etcd raft",
        language: Language::Go,
        packages: &["go.etcd.io/raft/v3", "go.etcd.io/etcd/raft/v3"],
        files: include_dir!("$CARGO_MANIFEST_DIR/adapters/etcd-raft"),
        access: "through its public API, apart from one private field, the random election timeout",
        releases: "v3.5 to v3.7",
        has_plain_tests: true,
    },
    BuiltIn {
        library: "raft-rs",
        language: Language::Rust,
        packages: &["raft"],
        files: include_dir!("$CARGO_MANIFEST_DIR/adapters/raft-rs"),
        access: "through its public API",
        releases: "0.6 and 0.7",
        has_plain_tests: true,
    },
    BuiltIn {
        library: "hashicorp/raft",
        language: Language::Go,
        packages: &["github.com/hashicorp/raft"],
        files: include_dir!("$CARGO_MANIFEST_DIR/adapters/hashicorp-raft"),
        access: "through its public API, and read one private field, the latest configuration",
        releases: "v1.1 to v1.7",
        has_plain_tests: false,
    },
    BuiltIn {
        library: "openraft",
        language: Language::Rust,
        packages: &["openraft"],
        files: include_dir!("$CARGO_MANIFEST_DIR/adapters/openraft"),
        access: "through its public API",
        releases: "0.9",
        has_plain_tests: false,
    },
    BuiltIn {
        library: "relab/hotstuff",
        language: Language::Go,
        packages: &["github.com/relab/hotstuff"],
        files: include_dir!("$CARGO_MANIFEST_DIR/adapters/hotstuff"),
        access: "through its public API and its own wire format",
        releases: "v0.5.0",
        has_plain_tests: false,
    },
    BuiltIn {
        library: "CometBFT",
        language: Language::Go,
        packages: &["github.com/cometbft/cometbft"],
        files: include_dir!("$CARGO_MANIFEST_DIR/adapters/cometbft"),
        access: "through its public API, apart from one private field, the write-ahead log",
        releases: "v0.40",
        has_plain_tests: false,
    },
];

/// A Cargo feature or Go build tag, a file of the library, and text in it (less whitespace) that
/// turns the feature on.
pub const API_MARKERS: [(&str, &str, &str); 6] = [
    ("entries-context", "src/storage.rs", "GetEntriesContext"),
    ("snapshot-recipient", "src/storage.rs", "fnsnapshot(&self,request_index:u64,"),
    ("request-index", "src/raw_node.rs", "fnrequest_snapshot(&mutself,"),
    ("pointers", "rawnode.go", "Step(m*pb.Message)"),
    ("threads", "raft.go", "AsyncStorageWritesbool"),
    ("prevote", "config.go", "PreVoteDisabledbool"),
];

/// A fork is known by its own module or crate name, or by the package that its catalog entry names.
pub fn find(protocol: &Protocol, package_name: &str) -> Option<&'static BuiltIn> {
    let listed = protocol.packages.iter().map(|package| package.name.as_str());
    listed.chain([package_name]).find_map(|name| {
        BUILT_IN.iter().find(|it| it.language == protocol.language && it.packages.contains(&name))
    })
}
