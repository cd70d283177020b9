//! Hands the library's log to the SDK. A release build, which a search uses, has no logging in it.

use std::fmt::{Arguments, Write};

use slog::{Drain, Key, Logger, Never, OwnedKVList, Record, Serializer, KV};

pub fn logger() -> Logger {
    Logger::root(ToSdk, slog::o!())
}

struct ToSdk;

impl Drain for ToSdk {
    type Ok = ();
    type Err = Never;

    fn log(&self, record: &Record, _: &OwnedKVList) -> Result<(), Never> {
        let mut line = Line(format!("{} {}", record.level().as_str(), record.msg()));
        let _ = record.kv().serialize(record, &mut line);
        agora_sdk::log(line.0);
        Ok(())
    }
}

struct Line(String);

impl Serializer for Line {
    fn emit_arguments(&mut self, key: Key, value: &Arguments) -> slog::Result {
        Ok(write!(self.0, ", {key}: {value}")?)
    }
}
