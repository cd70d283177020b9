//! Builds and runs adapters, the programs that drive a library, and decodes the traces that they
//! send. `docs/wire.md` defines the wire format.

pub mod build;
pub mod built_in;
pub mod connection;
pub mod death;
pub mod decoder;
pub mod event;
pub mod library_copy;
pub mod pool;
pub mod sources;
