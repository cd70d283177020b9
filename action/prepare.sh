#!/usr/bin/env bash
# Makes bubblewrap work on the runner, and names the caches.
set -euo pipefail
# shellcheck source=action/folders.sh
source "$(dirname "$0")/folders.sh"

if [[ $RUNNER_OS != Linux ]]; then
  echo "::error::Agora's sandbox needs Linux. Use runs-on: ubuntu-24.04."
  exit 1
fi

home=$(realpath -m "$INPUT_HOME")
if [[ $home == "$(pwd -P)" ]]; then
  echo "::error::The home's data/ is cached and uploaded, so give Agora a folder of its own, such as .agora."
  exit 1
fi

as_root=()
((EUID == 0)) || as_root=(sudo)
if ! command -v bwrap >/dev/null; then
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq bubblewrap
fi
# Ubuntu keeps user namespaces from bubblewrap. Only a throwaway machine has that changed for it.
restriction=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted && -f $restriction ]]; then
  "${as_root[@]}" sysctl -q kernel.apparmor_restrict_unprivileged_userns=0
fi

digest() { sha256sum | cut -c1-16; }
# A branch's name stays the same while its code changes, so the key is of the code.
sources=$(cd "$GITHUB_ACTION_PATH" &&
  find Cargo.toml Cargo.lock build.rs .env.example src config adapters -type f -print0 |
  LC_ALL=C sort -z | xargs -0 sha256sum | digest)
prefix="agora-state-$RUNNER_ARCH-$(digest <<<"$INPUT_NAME")-"
cargo_home=${CARGO_HOME:-$HOME/.cargo}

# A build is valid only beside the downloads that it was made from. The home holds the corpus.
cat >>"$GITHUB_OUTPUT" <<END
binary-key=agora-binary-${ImageOS:-linux}-$RUNNER_ARCH-$sources
state-prefix=$prefix
state-key=$prefix$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT-$GITHUB_JOB
state-paths<<PATHS
$AGORA_CACHE_DIR
$GOMODCACHE
$cargo_home/registry
$cargo_home/git
$home/data
$home/bug_reports
PATHS
END
echo "$RUNNER_TEMP/agora/bin" >>"$GITHUB_PATH"
