//! The agent layer.

mod tool;

pub use tool::{Tool, ToolSpec};
