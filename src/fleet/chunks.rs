//! Splits a large message into chunks that fit Temporal's payload limit, and joins them again.

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Temporal refuses a payload of 2 MB, and warns of one of 512 KB.
const CHUNK_CHARS: usize = 480_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Chunk {
    pub index: usize,
    pub count: usize,
    pub data: String,
}

pub fn split(json: &str) -> Vec<Chunk> {
    let encoded = STANDARD.encode(json);
    let parts = encoded.as_bytes().chunks(CHUNK_CHARS);
    let count = parts.len();
    let chunk = |(index, part)| Chunk { index, count, data: String::from_utf8_lossy(part).into() };
    parts.enumerate().map(chunk).collect()
}

pub fn join<T: DeserializeOwned>(chunks: &[Chunk]) -> Result<T> {
    let encoded: String = chunks.iter().map(|chunk| &*chunk.data).collect();
    Ok(serde_json::from_slice(&STANDARD.decode(encoded)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_any_size_travels_in_payloads_that_temporal_takes() {
        for length in [0, CHUNK_CHARS / 4 * 3 - 2, 700_000] {
            let value = if length > CHUNK_CHARS { "é\"" } else { "a" }.repeat(length);
            let chunks = split(&serde_json::to_string(&value).unwrap());
            assert!(chunks.iter().all(|it| it.data.len() < 512 << 10 && it.count == chunks.len()));
            assert_eq!(join::<String>(&chunks).unwrap(), value);
        }
    }
}
