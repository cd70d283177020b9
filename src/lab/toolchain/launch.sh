#!/bin/sh
# The head of each runner script.

# launch COMMAND...: runs the built test. Under AGORA_REPEAT a failure that took under a second is
# then run again for up to half a second, and those exit codes go to the file `repeats`.
launch() {
  : >"$AGORA_OUT/started"
  [ -n "$AGORA_REPEAT" ] || exec "$@"
  read -r now _ </proc/uptime
  began=${now%.*}${now#*.}
  "$@" && exit 0
  code=$?
  read -r now _ </proc/uptime
  ended=${now%.*}${now#*.}
  [ $((ended - began)) -lt 100 ] || exit "$code"
  for _ in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; do
    RUST_BACKTRACE=0 "$@" >/dev/null 2>&1
    echo $? >>"$AGORA_OUT/repeats"
    read -r now _ </proc/uptime
    [ $((${now%.*}${now#*.} - ended)) -lt 50 ] || break
  done
  exit "$code"
}

