//! Splits a reply's body into events: server-sent ones, or those of one JSON document.

use serde_json::Value;

use super::Completion;
use super::error::FailedTry;
use super::pricing::Bill;
use super::reply_builder::{MAX_REPLY_BYTES, ReplyBuilder};
use super::wire::WireFormat;
use crate::config::Scrubber;

/// Events wrap each token in a few hundred bytes, which are not kept.
const MAX_STREAM_BYTES: usize = 64 << 20;

pub(super) struct ReplyStream {
    wire: &'static dyn WireFormat,
    scrubber: Scrubber,
    /// The unfinished line, or all of a body that is no stream.
    unread: Vec<u8>,
    is_document: Option<bool>,
    received_bytes: usize,
    reply: ReplyBuilder,
    /// The server has said that nothing follows.
    pub done: bool,
}

impl ReplyStream {
    pub fn new(wire: &'static dyn WireFormat, scrubber: Scrubber) -> Self {
        Self {
            wire,
            scrubber,
            unread: Vec::new(),
            is_document: None,
            received_bytes: 0,
            reply: ReplyBuilder::default(),
            done: false,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), FailedTry> {
        if self.is_document.is_none() {
            self.is_document = bytes.trim_ascii_start().first().map(|byte| b"{[".contains(byte));
            self.reply.is_whole = self.is_document == Some(true);
        }
        self.received_bytes += bytes.len();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unread.extend_from_slice(piece);
            if self.unread.len().max(self.reply.kept_bytes) > MAX_REPLY_BYTES
                || self.received_bytes > MAX_STREAM_BYTES
            {
                return Err(FailedTry::unusable("the reply is too large"));
            }
            if piece.ends_with(b"\n") && self.is_document != Some(true) {
                self.read_line()?;
            }
        }
        Ok(())
    }

    /// Call once, when the body has ended.
    pub fn finish(&mut self) -> Result<Completion, FailedTry> {
        if self.is_document == Some(true) {
            let document = std::mem::take(&mut self.unread);
            self.read_events(&document)?;
        } else {
            self.read_line()?;
        }
        self.reply.build(&self.scrubber)
    }

    pub fn bill(&self) -> Option<Bill> {
        self.reply.final_bill()
    }

    fn read_line(&mut self) -> Result<(), FailedTry> {
        let line = std::mem::take(&mut self.unread);
        match line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) {
            None | Some(b"") => {}
            Some(b"[DONE]") => self.done = true,
            Some(data) => self.read_events(data)?,
        }
        Ok(())
    }

    fn read_events(&mut self, data: &[u8]) -> Result<(), FailedTry> {
        let mut json: Value = serde_json::from_str(&String::from_utf8_lossy(data))
            .map_err(|error| FailedTry::broken(format!("the reply is not JSON: {error}")))?;
        self.scrubber.json(&mut json);
        let events = json.as_array().map_or(std::slice::from_ref(&json), Vec::as_slice);
        events.iter().try_for_each(|event| self.wire.read_event(event, &mut self.reply))
    }
}
