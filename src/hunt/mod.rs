//! The hunt layer.
