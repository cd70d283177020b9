//! The gate layer.
