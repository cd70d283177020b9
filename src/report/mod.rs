//! One finding as a report or a draft issue, and many as a page or for a CI system.

mod diagram;
mod escape;
mod finding;
mod html;
mod issue;
mod lead;
mod markdown;
mod overview;
#[cfg(test)]
mod tests;
mod tracker;

pub use self::diagram::diagram;
pub use self::finding::{finding_id, markdown, replay_command};
pub use self::html::HtmlPage;
pub use self::issue::{Reproduction, draft_issue};
pub use self::overview::{Completeness, Overview};
