//! Keeps a bounded part of an unbounded output: its head, its tail and the failures between.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::bytes::Regex;

const LINE_BYTES: usize = 16 << 10;
const HEAD_BYTES: usize = 256 << 10;
const TAIL_BYTES: usize = 512 << 10;
const MIDDLE_BYTES: usize = 256 << 10;
/// How many lines after a panic or a violation belong to it: the message and the stack.
const TRAILING_LINES: usize = 100;

/// Lines that decide an outcome: the marker, a panic, or a test runner's own event.
static DECISIVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"AGORA_VIOLATION|panic|fatal error|"Action":"(run|pass|fail|skip)"|"event": ""#)
        .expect("a valid pattern")
});
static ERROR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("error|Error|ERROR|FAIL|Exception").expect("a valid pattern"));

/// Numbered lines within a byte allowance.
#[derive(Default)]
struct Lines {
    lines: VecDeque<(u64, Vec<u8>)>,
    bytes: usize,
}

impl Lines {
    /// Counts what a line costs in memory, so that empty lines are bounded too.
    fn weight(line: &[u8]) -> usize {
        line.len() + 32
    }

    fn push(&mut self, line: (u64, Vec<u8>)) {
        self.bytes += Self::weight(&line.1);
        self.lines.push_back(line);
    }

    fn pop_beyond(&mut self, allowance: usize) -> Option<(u64, Vec<u8>)> {
        let line = (self.bytes > allowance).then(|| self.lines.pop_front())??;
        self.bytes -= Self::weight(&line.1);
        Some(line)
    }
}

#[derive(Default)]
pub struct Capture {
    head: Lines,
    decisive: Lines,
    errors: Lines,
    tail: Lines,
    partial: Vec<u8>,
    count: u64,
    trailing: usize,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.end_line();
            } else if self.partial.len() > 4 * LINE_BYTES {
                self.shorten_line();
            }
        }
    }

    /// Keeps both ends: a runner's event can follow a test's unfinished line.
    fn shorten_line(&mut self) {
        let length = self.partial.len();
        if length > LINE_BYTES {
            self.partial.splice(LINE_BYTES / 2..length - LINE_BYTES / 2, *b"...");
        }
    }

    fn end_line(&mut self) {
        self.shorten_line();
        let line = (self.count, self.partial.clone());
        self.partial.clear();
        self.count += 1;
        if self.head.bytes < HEAD_BYTES {
            return self.head.push(line);
        }
        self.tail.push(line);
        while let Some(line) = self.tail.pop_beyond(TAIL_BYTES) {
            self.sift(line);
        }
    }

    fn sift(&mut self, line: (u64, Vec<u8>)) {
        if DECISIVE.is_match(&line.1) {
            self.trailing = TRAILING_LINES;
        }
        if self.trailing > 0 {
            self.trailing -= 1;
            self.decisive.push(line);
            while self.decisive.pop_beyond(MIDDLE_BYTES).is_some() {}
        } else if self.errors.bytes < MIDDLE_BYTES && ERROR.is_match(&line.1) {
            self.errors.push(line);
        }
    }

    pub fn finish(mut self) -> String {
        if !self.partial.is_empty() {
            self.end_line();
        }
        let parts = [self.head, self.decisive, self.errors, self.tail];
        let mut lines: Vec<(u64, Vec<u8>)> = parts.into_iter().flat_map(|p| p.lines).collect();
        lines.sort_unstable();
        let (mut text, mut next) = (String::new(), 0);
        for (number, line) in lines {
            if number > next {
                text.push_str(&format!("[… {} lines cut …]\n", number - next));
            }
            text.push_str(&String::from_utf8_lossy(&line));
            next = number + 1;
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_output_is_unchanged_however_it_is_split() {
        let text = "one\n\ntwo é\nno newline";
        for size in 1..text.len() {
            let mut capture = Capture::default();
            text.as_bytes().chunks(size).for_each(|chunk| capture.push(chunk));
            assert_eq!(capture.finish(), text);
        }
    }

    #[test]
    fn a_flood_keeps_its_ends_and_the_violation_between_them() {
        let noise = "an error that does not matter\n".repeat(60_000);
        let mut capture = Capture::default();
        for part in ["first\n", &noise, "AGORA_VIOLATION: lost\n", &noise, &"x".repeat(3 << 20)] {
            part.as_bytes().chunks(8192).for_each(|chunk| capture.push(chunk));
        }
        capture.push(b"last");
        let text = capture.finish();
        assert!(text.starts_with("first\n") && text.ends_with("xlast"));
        assert!(text.contains("AGORA_VIOLATION: lost\n") && text.contains("lines cut"));
        assert!(text.len() < 2 << 20);
    }
}
