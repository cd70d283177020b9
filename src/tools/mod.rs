//! What agents may see of a target's code, and the tools that they see it with.

mod describe_target;
mod edit;
mod excerpts;
mod find_symbol;
mod listing;
mod query;
mod read_file;
mod repository_map;
mod search;
mod shell;
#[cfg(test)]
mod tests;
mod view;

pub use describe_target::describe_target;
pub use edit::{Change, Editor, Patch};
pub use excerpts::excerpts;
pub use repository_map::repository_map;
pub use shell::Shell;
pub use view::CodeView;
