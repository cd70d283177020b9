//! Gathers a reply's pieces as a wire format reads them, and judges the whole.

use serde_json::{Map, Value, json};

use super::error::FailedTry;
use super::message::Block;
use super::pricing::Bill;
use super::{Completion, Reply, ToolCall, random_id};
use crate::config::Scrubber;
use crate::domain::paths::slug;

/// Several times the longest reply that any model writes.
pub(super) const MAX_REPLY_BYTES: usize = 2 << 20;
const MAX_CALLS: usize = 64;
/// Counted for each call, so that a flood of empty calls meets the limit too.
const CALL_OVERHEAD_BYTES: usize = 1_024;

#[derive(Debug, Default)]
pub(super) struct CallParts {
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    pub attached: Map<String, Value>,
}

/// How the server says that a reply ended.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Finish {
    Complete,
    /// At the token limit.
    CutOff,
    /// With the reason.
    Declined(String),
    /// The model's output was unusable, in a way that another try may not repeat.
    Garbled(String),
}

#[derive(Debug, Default)]
pub(super) struct ReplyBuilder {
    /// The reply came as one document, so nothing in it is a fragment.
    pub is_whole: bool,
    pub kept_bytes: usize,
    text: String,
    /// The model's own words for not answering.
    pub refusal: String,
    pub calls: Vec<CallParts>,
    pub attached: Map<String, Value>,
    pub blocks: Vec<Block>,
    pub finish: Option<Finish>,
    /// The counts so far.
    pub bill: Option<Bill>,
}

impl ReplyBuilder {
    pub fn add_text(&mut self, text: &str) {
        self.kept_bytes += text.len();
        self.text.push_str(text);
    }

    pub fn add_call(&mut self, call: CallParts) {
        self.kept_bytes += CALL_OVERHEAD_BYTES + call.arguments.len();
        self.calls.push(call);
    }

    /// Adds a call that has a place among the blocks.
    pub fn add_call_block(&mut self, call: CallParts) {
        self.add_call(call);
        self.blocks.push(Block::Call);
    }

    pub fn add_block(&mut self, block: &Value) {
        self.kept_bytes += block.to_string().len();
        self.blocks.push(Block::Verbatim(block.clone()));
    }

    /// The server reported an error in place of the rest.
    pub fn failed(&self, error: &Value) -> FailedTry {
        let billable = self.kept_bytes > 0 || self.bill.is_some();
        FailedTry { billable, ..FailedTry::reported(None, error, None) }
    }

    /// The counts of a reply that broke off are only a part of what is billed.
    pub fn final_bill(&self) -> Option<Bill> {
        self.bill.filter(|bill| self.is_whole || self.finish.is_some() || bill.cost_usd.is_some())
    }

    pub fn build(&self, scrubber: &Scrubber) -> Result<Completion, FailedTry> {
        let cut_off = match &self.finish {
            _ if !self.refusal.trim().is_empty() => {
                return Err(FailedTry::declined(&scrubber.text(&self.refusal)));
            }
            None if !self.is_whole => {
                return Err(FailedTry::broken("the reply broke off before its end"));
            }
            Some(Finish::Declined(reason)) => return Err(FailedTry::declined(reason)),
            Some(Finish::Garbled(reason)) => return Err(FailedTry::broken(reason)),
            finish => finish == &Some(Finish::CutOff),
        };
        let mut reply = Reply { text: self.text.clone(), ..Reply::default() };
        // What was cut off may lack its signature or half its arguments.
        if !cut_off {
            reply.calls = self.calls.iter().take(MAX_CALLS).map(CallParts::build).collect();
            (reply.attached, reply.blocks) = (self.attached.clone(), self.blocks.clone());
        }
        if !cut_off && reply.calls.is_empty() && reply.text.trim().is_empty() {
            return Err(FailedTry::broken("the reply was empty"));
        }
        // A key may have come in two fragments.
        let mut whole = json!(reply);
        scrubber.json(&mut whole);
        let reply = serde_json::from_value(whole)
            .map_err(|error| FailedTry::unusable(format!("the reply cannot be kept: {error}")))?;
        let prompt_tokens = self.bill.map(|bill| bill.prompt_tokens).filter(|&count| count > 0);
        Ok(Completion { reply, cut_off, prompt_tokens })
    }
}

impl CallParts {
    fn build(&self) -> ToolCall {
        let (arguments, malformed) = match read_arguments(&self.arguments) {
            Ok(arguments) => (Value::Object(arguments), None),
            Err(error) => (json!({}), Some(error.to_string())),
        };
        let id = if self.id.is_empty() { random_id(9) } else { self.id.clone() };
        ToolCall {
            id,
            name: slug(&self.name),
            arguments,
            malformed,
            attached: self.attached.clone(),
        }
    }
}

/// Arguments come as JSON in a string, or as the object itself.
pub(super) fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        object => object.to_string(),
    }
}

fn read_arguments(text: &str) -> serde_json::Result<Map<String, Value>> {
    if matches!(text.trim(), "" | "null") {
        return Ok(Map::new());
    }
    // Some models encode their arguments twice.
    serde_json::from_str(&serde_json::from_str(text).unwrap_or_else(|_| text.to_owned()))
}
