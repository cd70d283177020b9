//! The hash behind finding ids, cache keys and revisions.

use sha2::{Digest, Sha256};

/// SHA-256 of the parts, in hex. Lengths are hashed too, so parts cannot run together.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part.as_ref());
    }
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
