#!/bin/bash
# Builds a fuzz target with AddressSanitizer, in a copy of the project, and runs it on the inputs that
# once crashed it. Start it in the project's root.
set -e
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
cp -r . "$SCRATCH/src"
export SRC=$SCRATCH/src OUT=$SCRATCH/OUT WORK=$SCRATCH/WORK TMPDIR=$SCRATCH
@VARIABLES@
cat >"$SCRATCH/build.sh" <<'END_OF_BUILD_SCRIPT'
@BUILD_SCRIPT@
END_OF_BUILD_SCRIPT
(
set +e
cd "$SRC"/@WORKDIR@
@RUN_BUILD@
)
ASAN_OPTIONS= "$SCRATCH/binary" -timeout=30 @INPUTS@/*
