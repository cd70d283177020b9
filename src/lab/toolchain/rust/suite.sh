#!/bin/sh
# Cargo starts each of the target's own test binaries through this.
name=${1##*/}
echo "AGORA_BINARY $CARGO_PKG_NAME::${name%-*}"
RUSTC_BOOTSTRAP=1 exec "$@" -Zunstable-options --format json
