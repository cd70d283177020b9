//! Joins a test and the cluster harness that it builds on into one file, which stands on its own.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::symbols::symbols;
use super::tree::{Parsed, descendants, parts};
use crate::domain::Language;

const START: &str = "// The cluster harness.\n";
const END: &str = "// The end of the cluster harness.\n";

/// Whether `test` names something that `harness` defines and that it does not define itself.
pub fn uses_harness(language: Language, test: &str, harness: &str) -> bool {
    let top_level = |source: &str| -> BTreeSet<String> {
        let own = symbols(language, source).into_iter().filter(|it| it.container.is_none());
        own.map(|symbol| symbol.name).collect()
    };
    let (offered, parsed) = (&top_level(harness) - &top_level(test), Parsed::new(language, test));
    let mut names = parsed.nodes().filter(|node| node.kind().ends_with("identifier"));
    names.any(|name| offered.contains(parsed.text(name)))
}

/// The test comes first, unless the language needs its definitions before their uses.
pub fn with_harness(language: Language, test: &str, harness: &str) -> String {
    let (test, harness) = (test.trim_end(), harness.trim());
    match language {
        Language::Go | Language::Java => {
            let (ours, theirs) = (Parts::of(language, test), Parts::of(language, harness));
            let imports = Vec::from_iter(&ours.imports | &theirs.imports);
            let imports = match language {
                Language::Go => format!("import (\n\t{}\n)", imports.join("\n\t")),
                _ => imports.join("\n"),
            };
            format!(
                "{}\n\n{imports}\n\n{}\n\n{START}\n{}\n\n{END}",
                ours.head, ours.body, theirs.body
            )
        }
        // In a module, its `use` lines cannot clash with the test's.
        Language::Rust => format!(
            "{test}\n\n{START}#[allow(unused_imports)]\nuse self::harness::*;\n\
             #[allow(dead_code)]\nmod harness {{\n{harness}\n}}\n{END}"
        ),
        _ => format!("{START}{harness}\n{END}\n{test}\n"),
    }
}

/// The test's own part of a joined file.
pub fn without_harness(code: &str) -> String {
    let parts = code.split_once(START).zip(code.rsplit_once(END));
    parts.map_or_else(|| code.to_owned(), |((before, _), (_, after))| format!("{before}{after}"))
}

/// A Go or a Java file.
struct Parts<'a> {
    /// Up to the end of the `package` line.
    head: &'a str,
    imports: BTreeSet<&'a str>,
    body: &'a str,
}

impl<'a> Parts<'a> {
    fn of(language: Language, source: &'a str) -> Self {
        let parsed = Parsed::new(language, source);
        let top = parts(parsed.root());
        let end_of = |prefix: &str| {
            top.iter().rfind(|node| node.kind().starts_with(prefix)).map_or(0, Node::end_byte)
        };
        let (head, imports) = (end_of("package_"), end_of("import_"));
        let kind = if language == Language::Go { "import_spec" } else { "import_declaration" };
        let specs = descendants(parsed.root()).filter(|node| node.kind() == kind);
        Self {
            head: &source[..head],
            imports: specs.map(|node| parsed.text(node)).collect(),
            body: source[head.max(imports)..].trim(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_test_that_needs_the_harness_gets_it() {
        let harness =
            "package p\ntype cluster struct{}\nfunc (c cluster) run() {}\nfunc start() {}";
        for (test, uses) in [
            ("package p\nfunc TestA() { start() }", true),
            ("package p\nfunc TestA() { var c cluster }", true),
            ("package p\nfunc TestA() { start() }\nfunc start() {}", false),
            ("package p\n// start a cluster\nfunc TestA() { x.run(\"start\") }", false),
        ] {
            assert_eq!(uses_harness(Language::Go, test, harness), uses, "{test}");
        }
    }

    #[test]
    fn a_joined_file_has_one_package_and_each_import_once() {
        let test =
            "//go:build x\n\npackage p\n\nimport \"os\"\nimport pb \"a/pb\"\n\nfunc TestA() {}\n";
        let harness =
            "package q\nimport (\n\t\"fmt\" // why\n\t\"os\"\n)\n// Starts.\nfunc start() {}";
        let own = "//go:build x\n\npackage p\n\nimport (\n\t\"fmt\"\n\t\"os\"\n\tpb \"a/pb\"\n)\n\n\
                   func TestA() {}\n\n";
        let joined = with_harness(Language::Go, test, harness);
        assert_eq!(joined, format!("{own}{START}\n// Starts.\nfunc start() {{}}\n\n{END}"));
        assert_eq!(without_harness(&joined), own);
    }
}
