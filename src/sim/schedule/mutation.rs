//! What a faulty node does to its messages.

use serde::{Deserialize, Serialize};
use strum::FromRepr;

/// What takes the place of a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, FromRepr)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Replacement {
    Next = 1,
    Previous,
    /// One that the node has sent or received before.
    Earlier,
    Empty,
    Repeated,
    Largest,
    Smallest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mutation {
    /// A field of the manifest, counted from 1, or `WHOLE_MESSAGE`.
    pub field: u8,
    pub value: Replacement,
    /// Counts back through the earlier values, from 0.
    pub age: u8,
    /// Whether the node signs the result, with its own key.
    pub resigned: bool,
    pub beside_original: bool,
    /// It otherwise ends with the next round.
    pub lasting: bool,
}

impl Mutation {
    /// An earlier message is a replay, and an empty one is not sent.
    pub const WHOLE_MESSAGE: u8 = 0;
    pub const WITHHOLD: Self = Self {
        field: Self::WHOLE_MESSAGE,
        value: Replacement::Empty,
        age: 0,
        resigned: true,
        beside_original: false,
        lasting: false,
    };

    pub fn withholds(self) -> bool {
        (self.field, self.value) == (Self::WHOLE_MESSAGE, Replacement::Empty)
    }

    pub fn bits(self) -> u32 {
        let flags = u8::from(self.resigned)
            | u8::from(self.beside_original) << 1
            | u8::from(self.lasting) << 2;
        u32::from_le_bytes([self.field, self.value as u8, self.age, flags])
    }

    pub fn from_bits(bits: u32) -> Self {
        let [field, value, age, flags] = bits.to_le_bytes();
        let [resigned, beside_original, lasting] = [1, 2, 4].map(|flag| flags & flag != 0);
        let value = Replacement::from_repr(value).unwrap_or(Replacement::Empty);
        Self { field, value, age, resigned, beside_original, lasting }
    }
}
