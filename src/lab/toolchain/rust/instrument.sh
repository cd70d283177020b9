#!/bin/sh
# Cargo's RUSTC_WRAPPER: adds coverage counters to the target's own crates and to its tests,
# which compile the target's generic code. Dependencies and build scripts stay plain.
case "$CARGO_CRATE_NAME:$CARGO_MANIFEST_DIR/" in
build_script_*) ;;
*":$AGORA_PROJECT"/* | *":$AGORA_SOURCE"/*)
  # A published crate may deny lints that a newer compiler raises. Its dependents ignore them too.
  [ ! -f "$AGORA_PROJECT/Cargo.toml.orig" ] || set -- "$@" --cap-lints allow
  exec "$@" -C instrument-coverage
  ;;
esac
exec "$@"
