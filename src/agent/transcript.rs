//! A conversation's messages: appended to, and rewritten only to fit the model's context.

use std::collections::HashSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::Failure;
use crate::domain::text::clip;
use crate::model::{Message, Reply, ToolCall, random_id};

const FORMAT: u32 = 1;
const DROPPED: &str = "[dropped to fit the context]";
/// Clipping a message below this would leave nothing of use.
const SHORTEST_CLIP_BYTES: usize = 600;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Transcript {
    format: u32,
    /// Who wrote the replies, where it was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    messages: Vec<Message>,
    /// The call that ended the last `ask`. The next prompt is its result.
    pub pending: Option<String>,
}

impl Transcript {
    pub fn new(model: String) -> Self {
        Self { format: FORMAT, model: Some(model), messages: Vec::new(), pending: None }
    }

    /// A stored transcript, for `model` to continue.
    pub fn read(stored: Value, model: String) -> Result<Self> {
        let unreadable =
            |why: String| Failure::usage(format!("cannot resume the stored conversation: {why}"));
        if stored["format"] != FORMAT {
            return Err(unreadable(format!("its format is {}, not {FORMAT}", stored["format"])));
        }
        let mut transcript: Self =
            serde_json::from_value(stored).map_err(|error| unreadable(error.to_string()))?;
        // The system prompt and the tools may have changed since.
        transcript.replies().for_each(Reply::drop_prefix_bound_thinking);
        if transcript.model.replace(model.clone()).is_some_and(|author| author != model) {
            transcript.replies().for_each(Reply::drop_attachments);
        }
        Ok(transcript)
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Adds a prompt, once every call of the last reply has a result.
    pub fn tell(&mut self, text: String) {
        let pending = self.pending.take();
        for id in self.unanswered().into_iter().filter(|id| Some(id) != pending.as_ref()) {
            self.answer(id, "This call has no result: the turn ended first.".to_owned());
        }
        match pending {
            Some(id) => self.answer(id, text),
            None => self.messages.push(Message::User { text }),
        }
    }

    /// Adds to the newest message, which must be unsent: some chat templates refuse a user's
    /// message after a tool's.
    pub fn add_note(&mut self, note: &str) {
        if let Some(Message::User { text } | Message::Tool { text, .. }) = self.messages.last_mut()
        {
            text.push_str("\n\n");
            text.push_str(note);
        }
    }

    /// Adds a reply and returns its calls, each with an id that no other call has.
    pub fn record(&mut self, mut reply: Reply) -> Vec<ToolCall> {
        let mut taken: HashSet<String> = self.calls().map(|call| call.id.clone()).collect();
        for call in &mut reply.calls {
            while !taken.insert(call.id.clone()) {
                call.id = random_id(9);
            }
        }
        let calls = reply.calls.clone();
        self.messages.push(Message::Assistant(reply));
        calls
    }

    pub fn answer(&mut self, call_id: String, text: String) {
        let text = if text.trim().is_empty() { "(no output)".to_owned() } else { text };
        self.messages.push(Message::Tool { call_id, text });
    }

    pub fn bytes(&self) -> usize {
        self.messages.iter().map(bytes).sum()
    }

    /// Gives up, in this order, old tool output, old turns and the middle of long messages. The
    /// results of `submit` are prompts, so they are not tool output.
    pub fn shrink(&mut self, max_bytes: usize, submit: &str) {
        self.replies().for_each(Reply::drop_prefix_bound_thinking);
        self.drop_old_output(max_bytes, submit);
        while self.bytes() > max_bytes && self.drop_oldest_turn() {}
        while self.bytes() > max_bytes && self.halve_longest() {}
    }

    fn replies(&mut self) -> impl Iterator<Item = &mut Reply> {
        self.messages.iter_mut().filter_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        })
    }

    fn drop_old_output(&mut self, max_bytes: usize, submit: &str) {
        let submissions = self.calls().filter(|call| call.name == submit);
        let prompts: HashSet<String> = submissions.map(|call| call.id.clone()).collect();
        let mut excess = self.bytes().saturating_sub(max_bytes);
        let newest = self.turns().last().unwrap_or(0);
        for message in &mut self.messages[..newest] {
            if let Message::Tool { call_id, text } = message
                && excess > 0
                && text.len() > DROPPED.len()
                && !prompts.contains(call_id)
            {
                excess = excess.saturating_sub(text.len() - DROPPED.len());
                DROPPED.clone_into(text);
            }
        }
    }

    /// The first prompt and the newest turn stay.
    fn drop_oldest_turn(&mut self) -> bool {
        let [oldest, next, ..] = self.turns().collect::<Vec<usize>>()[..] else { return false };
        self.messages.drain(oldest..next);
        true
    }

    fn halve_longest(&mut self) -> bool {
        let texts = self.messages.iter_mut().flat_map(|message| match message {
            Message::User { text } | Message::Tool { text, .. } => vec![text],
            Message::Assistant(Reply { text, calls, attached, .. }) => {
                let arguments = calls.iter_mut().filter_map(|call| call.arguments.as_object_mut());
                // Plain reasoning has no signature that clipping could break.
                let reasoning =
                    attached.iter_mut().filter(|(name, _)| name.starts_with("reasoning"));
                let texts =
                    arguments.flatten().chain(reasoning).filter_map(|(_, field)| match field {
                        Value::String(text) => Some(text),
                        _ => None,
                    });
                texts.chain([text]).collect()
            }
        });
        let longest = texts.filter(|text| text.len() > SHORTEST_CLIP_BYTES).max_by_key(|t| t.len());
        longest.map(|text| *text = clip(text, text.len() / 2)).is_some()
    }

    /// Where each reply stands.
    fn turns(&self) -> impl Iterator<Item = usize> {
        (0..self.messages.len()).filter(|&at| matches!(self.messages[at], Message::Assistant(_)))
    }

    fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.messages.iter().flat_map(|message| match message {
            Message::Assistant(reply) => reply.calls.as_slice(),
            _ => &[],
        })
    }

    fn unanswered(&self) -> Vec<String> {
        let is_answered = |id: &String| {
            let answers =
                |it: &Message| matches!(it, Message::Tool { call_id, .. } if call_id == id);
            self.messages.iter().any(answers)
        };
        self.calls().map(|call| call.id.clone()).filter(|id| !is_answered(id)).collect()
    }
}

fn bytes(message: &Message) -> usize {
    serde_json::to_string(message).map_or(0, |json| json.len())
}
