//! Draws a stored schedule from its sentences alone: a line for each node, with time running down.
//!
//! The simulator's own diagram shows the messages too, which only a run of the library can tell.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{ScheduleWitness, text};

const MARGIN: usize = 300;
const COLUMN: usize = 210;
const ROW: usize = 15;
const CHAR_WIDTH: usize = 7;
const MAX_SENTENCE_CHARS: usize = 2000;
const INK: &str = "#1f2328";
const GREY: &str = "#8c959f";
const RED: &str = "#cf222e";

static NODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\bn[0-9]\b").expect("a valid pattern"));

#[derive(Default)]
struct SentenceDiagram {
    bands: String,
    marks: String,
}

pub fn diagram(schedule: &ScheduleWitness) -> String {
    let sentences = || std::iter::once(&schedule.setup).chain(&schedule.steps);
    let nodes: BTreeSet<&str> =
        sentences().flat_map(|sentence| NODE.find_iter(sentence)).map(|n| n.as_str()).collect();
    let x_of = |node: &str| MARGIN + COLUMN * nodes.iter().take_while(|n| **n != node).count();
    let width = MARGIN + COLUMN * nodes.len().max(1);

    let mut drawing = SentenceDiagram::default();
    let mut y = drawing.text(10, 0, width, &schedule.setup, INK);
    y = drawing.text(10, y, width, "Redrawn from the stored steps, without the messages.", GREY);
    for node in &nodes {
        drawing.text(x_of(node) - CHAR_WIDTH, y + ROW, COLUMN, node, INK);
    }
    y += 3 * ROW;
    let top = y;
    for (number, step) in (1..).zip(&schedule.steps) {
        // A step reads "what is done: one effect; another."
        let (action, effects) = step.split_once(": ").unwrap_or((step, ""));
        let mut caption = format!("{number}. {action}");
        let mut bottom = y;
        for effect in effects.trim_end_matches('.').split_terminator("; ") {
            match NODE.find(effect) {
                Some(node) => {
                    let x = x_of(node.as_str());
                    drawing.marks +=
                        &format!("<circle cx=\"{x}\" cy=\"{}\" r=\"3\"/>\n", bottom + ROW - 4);
                    bottom = drawing.text(x + 8, bottom, COLUMN - 16, effect, INK);
                }
                None => caption += &format!("; {effect}"),
            }
        }
        bottom = bottom.max(drawing.text(10, y, MARGIN - 20, &caption, INK)) + ROW / 2;
        if number % 2 == 1 {
            let size = format!("width=\"{width}\" height=\"{}\"", bottom - y);
            drawing.bands += &format!("<rect y=\"{y}\" {size} fill=\"#f3f5f7\"/>\n");
        }
        y = bottom;
    }
    for node in &nodes {
        drawing.bands += &format!("<path d=\"M{} {top}V{y}\" stroke=\"{GREY}\"/>\n", x_of(node));
    }
    let height = drawing.text(10, y + ROW, width, &schedule.violation, RED) + ROW;
    let SentenceDiagram { bands, marks } = drawing;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"11\">\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"white\"/>\n{bands}{marks}</svg>\n"
    )
}

impl SentenceDiagram {
    /// Writes `sentence` below `y` in lines of `width`, and returns where it ends.
    fn text(
        &mut self,
        x: usize,
        mut y: usize,
        width: usize,
        sentence: &str,
        colour: &str,
    ) -> usize {
        let mut lines: Vec<String> = Vec::new();
        for word in text::one_line(sentence, MAX_SENTENCE_CHARS).split(' ') {
            match lines.last_mut() {
                Some(line) if line.len() + word.len() < width / CHAR_WIDTH => {
                    *line += &format!(" {word}");
                }
                _ => lines.push(word.to_owned()),
            }
        }
        for line in lines {
            y += ROW;
            let line = line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            self.marks += &format!("<text x=\"{x}\" y=\"{y}\" fill=\"{colour}\">{line}</text>\n");
        }
        y
    }
}
