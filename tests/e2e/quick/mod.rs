//! The tests that `.ci/quick` runs. None takes more than a few seconds once the caches are warm.

mod bugs;
mod campaign;
mod hunt;
mod inputs;
mod manual;
mod memory;
mod providers;
mod report;
mod validate_api;
