//! Builds a Markdown page from untrusted text.

use super::escape::inline;

/// Blocks of Markdown. Empty blocks and empty sections are left out.
#[derive(Default)]
pub struct Markdown(Vec<String>);

impl Markdown {
    pub fn add(&mut self, block: String) {
        self.0.push(block);
    }

    pub fn finish(self) -> String {
        self.0.join("\n\n") + "\n"
    }

    pub fn section(&mut self, title: &str, blocks: impl IntoIterator<Item = String>) {
        let mut blocks = blocks.into_iter().filter(|block| !block.is_empty()).peekable();
        if blocks.peek().is_some() {
            self.add(format!("## {title}"));
            self.0.extend(blocks);
        }
    }
}

pub fn labelled(label: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("**{label}**\n\n{body}") }
}

pub fn bullets(items: &[String]) -> String {
    items.iter().map(|item| format!("- {}", inline(item))).collect::<Vec<_>>().join("\n")
}

pub fn numbered(items: &[String]) -> String {
    let lines = items.iter().zip(1..).map(|(item, number)| {
        let item = item.strip_prefix(&format!("{number}. ")).unwrap_or(item);
        format!("{number}. {}", inline(item))
    });
    lines.collect::<Vec<_>>().join("\n")
}

pub fn labelled_facts(facts: Vec<(&str, String)>) -> String {
    let facts = facts.iter().map(|(label, fact)| format!("- **{label}:** {}", inline(fact)));
    facts.collect::<Vec<String>>().join("\n")
}
