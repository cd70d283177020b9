//! What a Go file imports.

use super::tree::{Parsed, unquoted};
use crate::domain::Language;

/// Each path as it is written, with any escapes in it.
pub fn go_imports(source: &str) -> Vec<String> {
    let parsed = Parsed::new(Language::Go, source);
    let imports = parsed.nodes().filter(|node| node.kind() == "import_spec");
    imports.map(|node| unquoted(parsed.field_text(node, "path")).to_owned()).collect()
}
