//! Builds and runs adapters, the programs that drive a library, and decodes the traces that they
//! send. `docs/adapters.md` defines the wire format.

pub mod build;
pub mod connection;
pub mod pool;
pub mod trace;
