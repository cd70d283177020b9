//! Caches the confirmed test that shows the testgen agent how to drive a target.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

/// Looking for an example reads every finding's bundle, so its absence is cached too.
#[derive(Default)]
pub struct ExampleCache(Mutex<CachedExample>);

#[derive(Default)]
enum CachedExample {
    #[default]
    NotLoaded,
    Loaded(Option<String>),
}

impl ExampleCache {
    pub fn get_or_load(
        &self,
        load: impl FnOnce() -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        let mut cached = self.lock();
        if let CachedExample::Loaded(code) = &*cached {
            return Ok(code.clone());
        }
        let code = load()?;
        *cached = CachedExample::Loaded(code.clone());
        Ok(code)
    }

    /// Makes the next call look again, unless an example has been found already.
    pub fn invalidate(&self) {
        let mut cached = self.lock();
        if matches!(*cached, CachedExample::Loaded(None)) {
            *cached = CachedExample::NotLoaded;
        }
    }

    fn lock(&self) -> MutexGuard<'_, CachedExample> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_example_is_looked_for_again_only_after_invalidation() {
        let cache = ExampleCache::default();
        let get =
            |stored: Option<&str>| cache.get_or_load(|| Ok(stored.map(str::to_owned))).unwrap();
        assert_eq!(get(None), None);
        assert_eq!(get(Some("first")), None);
        cache.invalidate();
        assert_eq!(get(Some("first")).as_deref(), Some("first"));
        cache.invalidate();
        assert_eq!(get(Some("second")).as_deref(), Some("first"));
    }
}
