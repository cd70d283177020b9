//! Takes a patch apart into its hunks, each a run of changed lines with no context.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::{Change, Patch};
use crate::domain::Blob;

/// Lines count from 0.
#[derive(Debug, Clone, PartialEq)]
pub struct Hunk {
    pub path: String,
    /// Empty where the hunk only adds.
    pub old_lines: Range<usize>,
    new_lines: Range<usize>,
}

fn lines(file: Option<&Blob>) -> Vec<&[u8]> {
    file.iter().flat_map(|blob| blob.0.split_inclusive(|byte| *byte == b'\n')).collect()
}

impl Patch {
    /// By file, and from its top.
    pub fn hunks(&self) -> Vec<Hunk> {
        let of_file = |(path, Change { before, after }): (&String, &Change)| {
            let (old, new) = (lines(before.as_ref()), lines(Some(after)));
            let mut hunks: Vec<Hunk> = Vec::new();
            // An operation's own index on the side where it is empty is not reliable.
            let (mut old_at, mut new_at) = (0, 0);
            for op in capture_diff_slices(Algorithm::Myers, &old, &new) {
                let old_lines = old_at..old_at + op.old_range().len();
                let new_lines = new_at..new_at + op.new_range().len();
                (old_at, new_at) = (old_lines.end, new_lines.end);
                if op.tag() != DiffTag::Equal {
                    hunks.push(Hunk { path: path.clone(), old_lines, new_lines });
                }
            }
            hunks
        };
        self.0.iter().flat_map(of_file).collect()
    }

    /// The patch that has only `kept`, some of this one's `hunks` in their order.
    pub fn with_only(&self, kept: &[Hunk]) -> Self {
        let of_file = |(path, Change { before, after }): (&String, &Change)| {
            let (mut text, new) = (lines(before.as_ref()), lines(Some(after)));
            let mut own = kept.iter().rev().filter(|hunk| hunk.path == *path).peekable();
            own.peek()?;
            for hunk in own {
                text.splice(hunk.old_lines.clone(), new[hunk.new_lines.clone()].iter().copied());
            }
            Some((path.clone(), Change { before: before.clone(), after: Blob(text.concat()) }))
        };
        Self(self.0.iter().filter_map(of_file).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_the_hunks_give_the_patch_and_each_changes_only_its_own_lines() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut file =
                || Blob((0..random.usize(..30)).map(|_| b"ab\n\n\r"[random.usize(..5)]).collect());
            let (before, after) = (file(), file());
            let patch = Patch(
                [("f".to_owned(), Change { before: Some(before.clone()), after: after.clone() })]
                    .into(),
            );
            let hunks = patch.hunks();
            assert_eq!(
                patch.with_only(&hunks),
                if before == after { Patch::default() } else { patch.clone() }
            );
            let old = lines(Some(&before));
            for hunk in hunks {
                let text = &patch.with_only(std::slice::from_ref(&hunk)).0["f"].after.0;
                assert!(text.starts_with(&old[..hunk.old_lines.start].concat()));
                assert!(text.ends_with(&old[hunk.old_lines.end..].concat()));
            }
        }
    }
}
