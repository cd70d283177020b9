//! Loads settings and catalogs from real files.

mod catalog;
mod settings;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::read_text;
use crate::domain::Failure;

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A home that holds one file.
fn home_with(name: &str, bytes: impl AsRef<[u8]>) -> TempDir {
    let home = TempDir::new().unwrap();
    let file = home.path().join(name);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, bytes).unwrap();
    home
}

fn usage_error<T: std::fmt::Debug>(result: anyhow::Result<T>) -> String {
    let error = result.unwrap_err();
    assert!(Failure::is_usage(&error), "{error}");
    format!("{error:#}")
}

#[test]
fn a_file_over_the_limit_or_binary_is_refused() {
    let home = home_with("file", b"\x7fELF\0\0\0\0");
    let file = home.path().join("file");
    assert!(usage_error(read_text(&file, 7)).contains("over the limit of 7 bytes"));
    assert!(usage_error(read_text(&file, 8)).contains("not text"));
    assert!(usage_error(read_text(home.path(), 8)).contains("a folder"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn text_reads_the_same_however_it_was_saved(
        text in "([a-z:=# ]{1,12}[é€]?\n{1,2}){1,5}",
        line_end in prop::sample::select(vec!["\n", "\r\n", "\r"]),
        mark in prop::sample::select(vec!["", "\u{feff}"]),
    ) {
        let saved = text.replace('\n', line_end);
        let marked = format!("{mark}{saved}");
        let encodings: [Vec<u8>; 4] = [
            marked.clone().into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            encoding_rs::WINDOWS_1252.encode(&saved).0.into(),
        ];
        for bytes in encodings {
            let home = home_with("file", bytes);
            prop_assert_eq!(&read_text(&home.path().join("file"), 1000).unwrap(), &text);
        }
    }
}
