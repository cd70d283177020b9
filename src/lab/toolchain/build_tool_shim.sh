#!/bin/sh
# Takes a build tool's place in a catalog's own test command. The target is already built.
for word in "${0##*/}" "$@"; do
  case $word in test | *:test | check | verify | ctest) exec agora-test "$@" ;; esac
done
