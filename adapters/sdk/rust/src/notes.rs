//! What a traced run tells beside its events: the library's log, each message's fields, a backtrace.

use std::cell::RefCell;
use std::fmt::Display;

pub const LOG: u32 = 0;
pub const FIELDS: u32 = 1;
pub const BACKTRACE: u32 = 2;

thread_local! {
    /// The notes that the trace does not have yet. `None` unless the run is traced.
    static PENDING: RefCell<Option<Vec<(u32, String)>>> = const { RefCell::new(None) };
}

/// For the library's logger. It does nothing outside `agora replay --trace`.
pub fn log(line: impl Display) {
    add(LOG, || line.to_string());
}

pub fn add(kind: u32, text: impl FnOnce() -> String) {
    if PENDING.with_borrow(Option::is_some) {
        let note = (kind, text());
        PENDING.with_borrow_mut(|pending| pending.get_or_insert_default().push(note));
    }
}

pub fn collect(is_on: bool) {
    PENDING.set(is_on.then(Vec::new));
}

pub fn take() -> Vec<(u32, String)> {
    PENDING.with_borrow_mut(|pending| pending.as_mut().map(std::mem::take).unwrap_or_default())
}
