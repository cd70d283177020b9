//! Renders the templates of `config/prompts/`, which are compiled into the binary.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

static PROMPTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/config/prompts");

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    let mut templates = Environment::new();
    templates.set_syntax(syntax.expect("the default delimiters are valid"));
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_loader(|file| {
        let source = PROMPTS.get_file(file).and_then(|file| file.contents_utf8());
        // The engine drops one final newline, which would join an included file to the next line.
        Ok(source.map(|source| format!("{source}\n")))
    });
    templates
});

/// Renders `config/prompts/<name>.md`. A variable that `context` lacks is an error.
pub fn prompt(name: &str, context: impl Serialize) -> Result<String> {
    let template = TEMPLATES.get_template(&format!("{name}.md"));
    let text = template.and_then(|template| template.render(Serde(context)));
    Ok(text.with_context(|| format!("cannot render the prompt {name}"))?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_template_parses() {
        let mut folders = vec![&PROMPTS];
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            for file in folder.files() {
                TEMPLATES.get_template(file.path().to_str().unwrap()).unwrap();
            }
        }
    }

    #[test]
    fn values_stay_text_and_missing_ones_are_errors() {
        let context = json!({"submit": "<{{ a }}>", "may_give_up": false});
        assert!(prompt("loop/last_turn", context).unwrap().contains("`<{{ a }}>`"));
        assert!(prompt("loop/last_turn", json!({})).is_err());
    }
}
