# shellcheck shell=bash
# Sourced by the steps: where builds and downloads go, so that the cache can keep them.
export AGORA_CACHE_DIR=${AGORA_CACHE_DIR:-$RUNNER_TEMP/agora/cache}
# Not Go's usual folder, which actions/setup-go may have restored as read-only files.
export GOMODCACHE=${GOMODCACHE:-$RUNNER_TEMP/agora/go-modules}
