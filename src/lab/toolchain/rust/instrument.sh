#!/bin/sh
# Cargo's RUSTC_WRAPPER: adds coverage counters to the target's own crates and to its tests,
# which compile the target's generic code. Dependencies and build scripts stay plain.
case "$CARGO_CRATE_NAME:$CARGO_MANIFEST_DIR/" in
build_script_*) ;;
*":$AGORA_PROJECT"/* | *":$AGORA_SOURCE"/*)
  # A lint says nothing about whether a test is right. rustc takes the option only once.
  case " $* " in
  *" --cap-lints"*) ;;
  *) [ -n "$AGORA_LINTS" ] || set -- "$@" --cap-lints allow ;;
  esac
  exec "$@" -C instrument-coverage
  ;;
esac
exec "$@"
