//! Draws a narrative as a space-time diagram in SVG: a line for each node, with time running down.

use super::narrative::Narrative;
use super::step::{DiagramEvent, NarratedStep, Stance};
use crate::sim::adapter::event::Message;
use crate::sim::check::violation::Violation;
use crate::sim::describe::{Describer, Purpose};
use crate::sim::schedule::Setup;

const MARGIN: usize = 290;
const COLUMN: usize = 190;
const ROW: usize = 15;
const CAPTION_CHARS: usize = 42;
/// A long step shows this many events from its start, and as many from its end.
const SHOWN_EVENTS: usize = 30;
/// It also shows this many of its changed messages, wherever they are.
const SHOWN_CHANGES: usize = 4;

const INK: &str = "#1f2328";
const GREY: &str = "#8c959f";
const BLUE: &str = "#0969da";
const GREEN: &str = "#1a7f37";
const AMBER: &str = "#9a6700";
const PURPLE: &str = "#8250df";
const RED: &str = "#cf222e";

struct DrawnMessage {
    message: Message,
    /// Where it was sent, unless that event is not shown.
    y: Option<usize>,
    arrived: bool,
}

/// Bands, lines and labels are separate layers, so that no line is drawn over a label.
struct SvgBuilder<'a> {
    describer: Describer<'a>,
    width: usize,
    y: usize,
    bands: String,
    lines: String,
    labels: String,
    sent: Vec<DrawnMessage>,
    /// For each node, its stance and the `y` at which it took it.
    stances: Vec<(Stance, usize)>,
}

pub fn draw(
    narrative: &Narrative,
    describer: Describer,
    setup: Setup,
    violation: &Violation,
) -> String {
    let (bands, lines, labels, sent, stances) = Default::default();
    let mut svg = SvgBuilder {
        describer,
        width: x(setup.nodes) + COLUMN,
        y: 0,
        bands,
        lines,
        labels,
        sent,
        stances,
    };
    svg.paragraph(&describer.setup(setup), INK);
    svg.paragraph(describer.words.legend, GREY);
    svg.y += 2 * ROW;
    for id in 1..=setup.nodes {
        let (colour, name) = match setup.identity(id) {
            twin if twin != id => (RED, format!("n{id}, twin of n{twin}")),
            _ if setup.faulty & (1 << id) != 0 => (RED, format!("n{id}, faulty")),
            _ => (INK, format!("n{id}")),
        };
        svg.label(x(id), svg.y, "middle", colour, &name, true);
    }
    svg.y += ROW / 2;
    svg.stances = vec![(Stance::Following, svg.y); setup.nodes as usize];
    for (number, step) in (1..).zip(&narrative.steps) {
        svg.step(number, step, setup);
    }
    svg.finish(violation)
}

fn x(id: u8) -> usize {
    MARGIN + COLUMN * id.saturating_sub(1) as usize + COLUMN / 3
}

fn wrap(text: &str, chars: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < chars => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

impl SvgBuilder<'_> {
    fn colour(&self, message: Message) -> &'static str {
        match (self.describer.words.purpose)(message.kind) {
            Purpose::Replication => BLUE,
            Purpose::Election => AMBER,
            Purpose::Query => PURPLE,
            Purpose::Upkeep => GREY,
        }
    }

    fn label(&mut self, x: usize, y: usize, anchor: &str, colour: &str, text: &str, bold: bool) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let weight = if bold { "bold" } else { "normal" };
        let place = format!(r#"x="{x}" y="{y}" text-anchor="{anchor}" font-weight="{weight}""#);
        self.labels += &format!(r#"<text {place} stroke="white" stroke-width="3">{text}</text>"#);
        self.labels += &format!("<text {place} fill=\"{colour}\">{text}</text>\n");
    }

    fn paragraph(&mut self, text: &str, colour: &str) {
        for line in wrap(text, self.width / 7) {
            self.y += ROW;
            self.label(10, self.y, "start", colour, &line, colour == RED);
        }
    }

    fn line(&mut self, from: (usize, usize), to: (usize, usize), colour: &str, style: &str) {
        let ((x1, y1), (x2, y2)) = (from, to);
        self.lines += &format!("<path d=\"M{x1} {y1}L{x2} {y2}\" stroke=\"{colour}\" {style}/>\n");
    }

    fn step(&mut self, number: usize, step: &NarratedStep, setup: Setup) {
        let top = self.y;
        let lines =
            wrap(&format!("{number}. {}", self.describer.step(step.op, setup)), CAPTION_CHARS);
        for (row, line) in (1..).zip(&lines) {
            self.label(10, top + row * ROW, "start", INK, line, false);
        }
        self.y += ROW * 2 / 3;
        let late = step.op.is_late();
        let drawn = step.events.iter().filter(|(_, event)| self.is_drawn(event));
        let end = drawn.count().saturating_sub(SHOWN_EVENTS);
        // Hiding a single event would save no room.
        let hidden = if end > SHOWN_EVENTS + 1 { SHOWN_EVENTS..end } else { 0..0 };
        let (mut position, mut changes) = (0, 0);
        for (id, event) in &step.events {
            if !self.is_drawn(event) {
                self.event(*id, event, false, late);
                continue;
            }
            if position == hidden.start && !hidden.is_empty() {
                self.y += 2 * ROW;
                self.label(
                    10,
                    self.y,
                    "start",
                    GREY,
                    &format!("… {} events not shown …", hidden.len()),
                    false,
                );
                self.y += ROW;
            }
            let is_changed = matches!(event, DiagramEvent::Receive { change: Some(_), .. });
            changes += usize::from(is_changed);
            let shown = !hidden.contains(&position) || is_changed && changes <= SHOWN_CHANGES;
            self.event(*id, event, shown, late);
            position += 1;
        }
        self.y = self.y.max(top + lines.len() * ROW) + ROW * 2 / 3;
        if number % 2 == 1 {
            let (width, height) = (self.width, self.y - top);
            self.bands += &format!(
                "<rect y=\"{top}\" width=\"{width}\" height=\"{height}\" fill=\"#f3f5f7\"/>\n"
            );
        }
    }

    fn is_drawn(&self, event: &DiagramEvent) -> bool {
        let (DiagramEvent::Send(Message { kind, .. })
        | DiagramEvent::Receive { kind, change: None, .. }) = *event
        else {
            return true;
        };
        let words = self.describer.words;
        words.draws_upkeep || !matches!((words.purpose)(kind), Purpose::Upkeep)
    }

    fn event(&mut self, id: u8, event: &DiagramEvent, shown: bool, late: bool) {
        match event {
            DiagramEvent::Send(message) => {
                self.sent.push(DrawnMessage {
                    message: *message,
                    y: shown.then_some(self.y),
                    arrived: false,
                });
            }
            DiagramEvent::Receive { number, change, .. } => {
                let Some(sent) = self.sent.get_mut(*number) else { return };
                sent.arrived = true;
                let (message, sent_y) = (sent.message, sent.y);
                if shown {
                    self.y += ROW;
                    self.arrow(message, sent_y.unwrap_or(self.y - ROW), late, change.as_deref());
                }
            }
            DiagramEvent::Stance(stance) => self.change_stance(id, *stance),
            DiagramEvent::Note(note) if shown => {
                self.y += ROW;
                self.label(x(id) + 8, self.y + 4, "start", INK, note, true);
            }
            DiagramEvent::Note(_) => {}
        }
    }

    fn arrow(&mut self, message: Message, sent_y: usize, late: bool, change: Option<&str>) {
        let colour = if change.is_some() { RED } else { self.colour(message) };
        let (from, to) = (x(message.from), x(message.to));
        let dashes = if late { r#"stroke-dasharray="6 3" stroke-width="2""# } else { "" };
        let style = format!(r#"marker-end="url({colour})" {dashes}"#);
        self.line((from, sent_y), (to, self.y), colour, &style);
        let (beside, anchor) = if from < to { (to + 8, "start") } else { (to - 8, "end") };
        let name = self.describer.message_kind(message.kind);
        let caption = format!("{name}{}", (self.describer.words.contents)(message));
        self.label(beside, self.y + 4, anchor, colour, &caption, false);
        for line in wrap(change.unwrap_or_default(), CAPTION_CHARS * 2 / 3) {
            self.y += ROW;
            self.label(beside, self.y + 4, anchor, colour, &line, true);
        }
    }

    fn change_stance(&mut self, id: u8, stance: Stance) {
        let Some(current) = self.stances.get_mut(usize::from(id).wrapping_sub(1)) else { return };
        let (old, since) = std::mem::replace(current, (stance, self.y));
        let (colour, style) = match old {
            Stance::Stopped => (RED, r#"stroke-dasharray="2 4" stroke-width="2""#),
            Stance::Following => (GREY, r#"stroke-width="1.5""#),
            Stance::Leading => (GREEN, r#"stroke-width="5""#),
            Stance::Contending => (AMBER, r#"stroke-width="3""#),
        };
        if since < self.y {
            self.line((x(id), since), (x(id), self.y), colour, style);
        }
    }

    fn finish(mut self, violation: &Violation) -> String {
        (1..=self.stances.len() as u8).for_each(|id| self.change_stance(id, Stance::Stopped));
        for DrawnMessage { message, y, .. } in
            std::mem::take(&mut self.sent).into_iter().filter(|sent| !sent.arrived)
        {
            let (Some(y), from) = (y, x(message.from)) else { continue };
            let end = if message.to > message.from { from + 24 } else { from - 24 };
            self.line((from, y), (end, y + 3), self.colour(message), "");
        }
        self.lines += &format!(
            "<circle cx=\"{}\" cy=\"{}\" r=\"7\" fill=\"{RED}\"/>\n",
            x(violation.node),
            self.y
        );
        self.y += ROW;
        self.paragraph(&format!("{}.", violation.message), RED);
        let red = self.describer.manifest.is_byzantine().then_some(RED);
        let heads = [GREY, BLUE, AMBER, PURPLE].into_iter().chain(red).map(|colour| {
            format!(
                "<marker id=\"{}\" markerUnits=\"userSpaceOnUse\" markerWidth=\"9\" markerHeight=\"8\" refX=\"9\" \
                 refY=\"4\" orient=\"auto\"><path d=\"M0 0L9 4L0 8z\" fill=\"{colour}\"/></marker>\n",
                &colour[1..]
            )
        });
        let (width, height) = (self.width, self.y + ROW);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"11\">\n<defs>\n{}</defs>\n\
             <rect width=\"{width}\" height=\"{height}\" fill=\"white\"/>\n{}{}{}</svg>\n",
            heads.collect::<String>(),
            self.bands,
            self.lines,
            self.labels
        )
    }
}
