//! Joins a test and the parts that it uses into one file.

use std::collections::BTreeSet;

use include_dir::{Dir, include_dir};

use super::Case;
use crate::domain::{Language, text};
use crate::syntax;

static PARTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/adapters/regression");
const COMMENT_WIDTH: usize = 96;

pub fn camel_case(snake_case: &str) -> String {
    let mut words = snake_case.split('_');
    words.next().unwrap_or_default().to_owned() + &words.map(text::capitalised).collect::<String>()
}

/// Lines of `//`, which no text can break out of.
pub fn comment(indent: &str, untrusted: &str) -> String {
    let start = format!("{indent}// ");
    text::wrapped(&text::one_line(untrusted, 2000), COMMENT_WIDTH, (&start, &start)) + "\n"
}

/// What stands above a test.
pub fn heading(case: &Case) -> String {
    let guarantee = format!("The guarantee: {}", case.invariant.guarantee_and_impact().0);
    format!("{}//\n{}", comment("", case.title), comment("", &guarantee))
}

/// The checks, and then the parts whose names start with `driver`.
fn parts(folder: &str, driver: &str) -> impl Iterator<Item = &'static str> {
    let files = PARTS.get_dir(folder).into_iter().flat_map(Dir::files);
    let named =
        files.filter_map(|file| Some((file.path().file_stem()?.to_str()?, file.contents_utf8()?)));
    let mut ranked: Vec<(usize, &str)> = named
        .filter_map(|(name, code)| {
            let places = [name.ends_with("_checks"), name.starts_with(driver), name == "history"];
            Some((places.iter().position(|&is_there| is_there)?, code))
        })
        .collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, code)| code)
}

/// `adapt` fits the joined code to a release. It imports only what it then uses.
pub fn go_file(
    (package, name, test): (&str, &str, &str),
    driver: &str,
    tags: &[&str],
    adapt: impl Fn(String) -> String,
) -> String {
    let is_built =
        |part: &&str| match part.lines().next().and_then(|it| it.strip_prefix("//go:build ")) {
            Some(tag) => tags.contains(&tag.trim_start_matches('!')) != tag.starts_with('!'),
            None => true,
        };
    let (mut imports, mut code) = (BTreeSet::new(), format!("package {package}\n\n{test}"));
    for part in parts("go", driver).filter(is_built) {
        let (head, body) = part.split_once("\n)\n").unwrap_or_default();
        imports.extend(head.lines().filter(|line| line.starts_with('\t')));
        code += body;
    }
    let code = adapt(syntax::without_unused_functions(Language::Go, &code, name));
    let bare = syntax::without_comments(Language::Go, &code);
    let is_used = |import: &&str| {
        let path = import.trim().trim_end_matches('"');
        let name = path.split_once(' ').map_or(path.rsplit(['/', '"']).next(), |it| Some(it.0));
        let mut uses = bare
            .match_indices(&*format!("{}.", name.unwrap_or_default()))
            .collect::<Vec<_>>()
            .into_iter();
        uses.any(|(at, _)| !bare[..at].ends_with(|c: char| c.is_alphanumeric() || c == '.'))
    };
    let (others, standard): (Vec<&str>, Vec<&str>) =
        imports.into_iter().filter(is_used).partition(|import| import.contains('.'));
    let groups = [standard, others].map(|group| group.join("\n"));
    let imports = adapt(groups.join("\n\n"));
    code.replacen("\n\n", &format!("\n\nimport (\n{}\n)\n\n", imports.trim_end()), 1)
}

pub fn rust_file(name: &str, test: &str, driver: &str, features: &[&str]) -> String {
    let lines = parts("rust", driver).flat_map(str::lines).filter(|line| !line.starts_with("//!"));
    let (imports, code): (Vec<&str>, Vec<&str>) = lines.partition(|line| line.starts_with("use "));
    let code =
        format!("#![allow(dead_code)]\n\n{}\n\n{test}{}\n", imports.join("\n"), code.join("\n"));
    let code = syntax::without_unused_functions(
        Language::Rust,
        &syntax::with_features(&code, features),
        name,
    );
    // The checks are spread over several blocks, and most are now empty.
    code.replace("impl History {\n}\n", "")
}
