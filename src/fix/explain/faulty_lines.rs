//! Names the lines of the unpatched code that a patch finds fault with.

use crate::domain::{Language, SourceLine};
use crate::syntax;
use crate::tools::Patch;

const MAX_LINES: usize = 5;

/// The first line of code in each hunk, or the line that an addition goes before. Changes come
/// before additions. Imports, fields and new functions count only where nothing else changed.
pub fn of(patch: &Patch) -> Vec<SourceLine> {
    let mut hunks = patch.hunks();
    hunks.sort_by_key(|hunk| hunk.old_lines.is_empty());
    let lines = hunks.into_iter().map(|hunk| {
        let before =
            patch.0[&hunk.path].before.as_ref().map(|blob| String::from_utf8_lossy(&blob.0));
        let source = before.unwrap_or_default();
        let is_code =
            |(_, text): &(usize, &str)| !text.trim().is_empty() && !text.trim().starts_with("//");
        let mut code = (1..).zip(source.lines()).skip(hunk.old_lines.start).filter(is_code);
        let line = code.next().map_or(hunk.old_lines.start + 1, |(number, _)| number);
        let function = Language::of_path(&hunk.path)
            .and_then(|language| syntax::enclosing_function(language, &source, line))
            .filter(|function| function.first_line <= hunk.old_lines.end);
        SourceLine { file: hunk.path, line, function: function.map(|it| it.qualified_name()) }
    });
    let mut lines: Vec<SourceLine> = lines.collect();
    if lines.iter().any(|line| line.function.is_some()) {
        lines.retain(|line| line.function.is_some());
    }
    lines.dedup();
    lines.truncate(MAX_LINES);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Blob;
    use crate::tools::Change;

    #[test]
    fn the_changed_code_is_named_and_not_what_serves_it() {
        let old = "package p\n\nfunc a() {\n\tx()\n\ty()\n}\n\nfunc b() {\n\t// why\n\tz(1)\n}\n";
        let named = |edits: &[(&str, &str)]| {
            let new = edits.iter().fold(old.to_owned(), |text, (from, to)| text.replace(from, to));
            let change = Change { before: Some(Blob(old.into())), after: Blob(new.into()) };
            let lines = of(&Patch([("p.go".to_owned(), change)].into()));
            Vec::from_iter(lines.into_iter().map(|it| (it.line, it.function.unwrap_or_default())))
        };
        let (import, helper) = (("p\n", "p\nimport \"os\"\n"), ("func b", "func h() {}\nfunc b"));
        let (guard, change) = (("\ty", "\th()\n\ty"), ("why\n\tz(1)", "how\n\tz(2)"));
        assert_eq!(named(&[import, helper, guard, change]), [(10, "b".into()), (5, "a".into())]);
        assert_eq!(named(&[helper]), [(8, String::new())]);
    }
}
