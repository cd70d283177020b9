//! Explains a failing schedule to a person, as numbered steps and as a diagram.

pub mod diagram;
pub mod narrative;
