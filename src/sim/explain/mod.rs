//! Explains a failing schedule to a person, as numbered steps and as a diagram.

pub mod diagram;
mod losses;
pub mod narrative;
pub mod step;
mod transcript;
