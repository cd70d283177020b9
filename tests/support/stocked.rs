//! A home that holds two confirmed findings of high severity.

use super::{Home, fixture};

/// A stale read in raft-rs 0.7.0, stored before findings had conditions.
pub const LISTED: &str = "a22bb63b46";
/// A test's finding in `toy`.
pub const UNLISTED: &str = "235fb739e9";

pub fn stocked() -> Home {
    let home = Home::new();
    home.run(&["memory", "import", fixture("memory/home").to_str().unwrap()]).exits(0);
    home.copy_fixture("memory/schedule", &format!("data/test_history/raft-rs/findings/{LISTED}"));
    home
}
