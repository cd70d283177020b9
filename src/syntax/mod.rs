//! What source text says, read with tree-sitter: pure functions, with no I/O.

mod assertions;
mod calls;
mod control;
mod conventions;
mod cpp_signature;
mod edit_checks;
mod go_imports;
mod go_messages;
mod harness;
mod modules;
mod parameters;
mod paths;
mod plain_test;
mod rewrite;
mod single_file;
mod symbols;
mod test_code;
mod test_names;
#[cfg(test)]
mod tests;
mod tokens;
mod tree;

pub use assertions::Assertions;
pub use calls::{around_arrows, calls};
pub use conventions::{Breach, convention_breach};
pub use cpp_signature::name_in_signature;
pub use edit_checks::{inline_tests, new_error, without_comments};
pub use go_imports::go_imports;
pub use go_messages::{MessageOrigin, is_failure, is_fatal};
pub use harness::{uses_harness, with_harness, without_harness};
pub use modules::without_module;
pub use parameters::{Parameter, ParameterUse};
pub use paths::is_test_path;
pub use plain_test::{without_agora, without_marker, without_trigger};
pub use single_file::{
    fuzz_target_as_function, with_features, with_type_suffix, without_unused_functions,
};
pub use symbols::{Symbol, SymbolKind, enclosing_function, function_at, symbols};
pub use test_code::TestCode;
pub use test_names::{macro_may_define, test_names};
pub use tokens::{literals_in_line, names_in_line};
pub use tree::first_error;
