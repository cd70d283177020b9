//! What agents may see of a target's code, and the tools that they see it with.

mod component;
mod describe_target;
mod edit;
mod excerpts;
mod find_symbol;
mod git_history;
mod listing;
mod query;
mod read_file;
mod repository_map;
mod search;
mod search_memory;
mod shell;
#[cfg(test)]
mod tests;
mod view;

pub use component::CodeSpan;
pub use describe_target::describe_target;
pub use edit::{Change, Editor, Hunk, Patch, binary_patch, replace_code};
pub use excerpts::excerpts;
pub use repository_map::{is_plumbing, repository_map};
pub use search_memory::SearchMemory;
pub use shell::Shell;
pub use view::CodeView;
