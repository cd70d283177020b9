#!/usr/bin/env bash
# Installs the binary of the release that the workflow names, or else builds the action's own source.
set -euo pipefail

root=$RUNNER_TEMP/agora
mkdir -p "$root/bin"
cd "$(mktemp -d "$root/install.XXXXXX")"

archive=agora-$(uname -m)-unknown-linux-musl.tar.gz
release=$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$ACTION_REF
if [[ $ACTION_REF == v[0-9]* ]] &&
  curl --fail --silent --show-error --location --retry 3 --remote-name-all \
    "$release/$archive" "$release/$archive.sha256" --fail-early; then
  sha256sum --check "$archive.sha256"
  tar -xzf "$archive" -C "$root/bin" agora
else
  echo "::notice::No release has a binary for ${ACTION_REF:-this folder}, so Agora is built once, and cached."
  cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$root" --target-dir "${CARGO_TARGET_DIR:-target}"
fi
"$root/bin/agora" --version
