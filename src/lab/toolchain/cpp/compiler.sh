#!/bin/sh
# Takes the compiler's place in a project's own build. It notes each command, and adds line tables
# and coverage counters. A configure step, which has no AGORA_LOG, sees the plain compiler.
case ${0##*/} in *++) compiler=g++ ;; *) compiler=gcc ;; esac
PATH=/usr/local/bin:/usr/bin:/bin
[ -n "$AGORA_LOG" ] || exec "$compiler" "$@"
printf '%s\0' "$PWD" "$compiler" "$@" >"$(mktemp -p "$AGORA_LOG")"
exec "$compiler" "$@" $AGORA_FLAGS
