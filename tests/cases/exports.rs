//! Every witness becomes a regression test through `agora findings export`.

use crate::support::export::{apply_export, found, id_of, plain_test};
use crate::support::{Case, Home};

/// In Go and Rust, the exported test is also run: it fails with the bug and passes without it.
pub fn patch_applies_to_its_checkout(bug: &Case) {
    let home = Home::new();
    let (repo, id) = found(&home, bug);
    apply_export(&home, &id, &repo);
    if bug.is_go_or_rust() {
        assert_ne!(plain_test(bug, &repo).says(&bug.name).says("FAIL").code, 0);
        bug.copy(&home);
        plain_test(bug, &repo).exits(0);
    }
}

pub fn patch_applies_to_an_empty_folder(bug: &Case) {
    let home = Home::new();
    let id = id_of(bug.verify(&home, bug.buggy.as_ref().unwrap()));
    apply_export(&home, &id, home.path().to_str().unwrap());
}
