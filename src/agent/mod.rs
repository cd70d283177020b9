//! The one tool-calling loop. A role is a prompt, a list of tools and a typed result.

mod arguments;
mod conversation;
mod prompt;
#[cfg(test)]
mod tests;
mod tool;
mod transcript;

pub use arguments::mend;
pub use conversation::{Answer, Conversation, Role};
pub use prompt::prompt;
pub use tool::{Tool, ToolSpec};
