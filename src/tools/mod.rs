//! What agents may see of a target's code, and the tools that they see it with.

mod describe;
mod edit;
mod excerpts;
mod find_symbol;
mod listing;
mod map;
mod read_file;
mod search;
mod shell;
#[cfg(test)]
mod tests;
mod toolbox;
mod view;

pub use describe::describe_target;
pub use edit::{Change, Editor, Patch};
pub use excerpts::excerpts;
pub use map::repository_map;
pub use shell::Shell;
pub use view::CodeView;
