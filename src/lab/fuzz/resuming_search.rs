//! A search that goes on after a crash. An engine stops at its first, so it is started again from
//! the corpus that it has gathered.

use std::time::Duration;

use anyhow::Result;

use super::{Binary, Corpus, Crash, Purpose};

/// What a start costs at the least, so that a fuzz target which fails at once still ends the search.
const LEAST_TIME: Duration = Duration::from_millis(100);

pub struct ResumingSearch<'a> {
    binary: &'a Binary,
    corpus: Corpus,
    left: Duration,
    has_started: bool,
    has_explored: bool,
}

impl<'a> ResumingSearch<'a> {
    pub fn new(binary: &'a Binary, first_input: &[u8], time: Duration) -> Self {
        Self {
            binary,
            corpus: [first_input.to_vec()].into(),
            left: time,
            has_started: false,
            has_explored: false,
        }
    }

    /// Whether any start has got as far as an input of the engine's own making.
    pub fn has_explored(&self) -> bool {
        self.has_explored
    }

    /// The next crash with its input, which is empty if the engine blames none. `None` once the
    /// time is used up.
    pub async fn next_crash(&mut self) -> Result<Option<(Crash, Vec<u8>)>> {
        if self.left.is_zero() {
            return Ok(None);
        }
        let search = if std::mem::replace(&mut self.has_started, true) {
            // An input that fails would end every later start before it had tried anything new.
            self.binary.drop_failing(&mut self.corpus, Purpose::Search).await?;
            self.binary.resume(&self.corpus, self.left).await?
        } else {
            self.binary.search(&self.corpus, self.left).await?
        };
        // libFuzzer begins each start with the empty input, which cannot be dropped from the corpus.
        self.has_explored |= search.crash.is_none()
            || search.input.as_ref().is_some_and(|it| !it.is_empty() && !self.corpus.contains(it));
        self.corpus = search.corpus;
        let Some(crash) = search.crash else {
            self.left = Duration::ZERO;
            return Ok(None);
        };
        let spent = Duration::from_secs_f64(search.seconds).max(LEAST_TIME);
        self.left = self.left.saturating_sub(spent);
        // Go prints a stack that can be read only when an input runs alone.
        let alone = match &search.input {
            Some(input) => self.binary.run(input).await?,
            None => None,
        };
        Ok(Some((alone.unwrap_or(crash), search.input.unwrap_or_default())))
    }
}
