//! What source text says, read with tree-sitter: pure functions, with no I/O.

mod calls;
mod control;
mod conventions;
mod edit;
mod paths;
mod plain;
mod review;
mod signature;
mod symbols;
#[cfg(test)]
mod tests;
mod tree;

pub use calls::calls;
pub use conventions::{Breach, convention_breach};
pub use paths::is_test_path;
pub use plain::{without_agora, without_marker, without_trigger};
pub use review::{inline_tests, new_error, without_comments};
pub use signature::name_in_signature;
pub use symbols::{Symbol, SymbolKind, enclosing_function, symbols};
pub use tree::first_error;
