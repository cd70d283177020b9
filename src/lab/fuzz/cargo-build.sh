# Builds the fuzz target for each purpose in $0. Naming the target platform keeps the flags away
# from build scripts and macros.
set -e
own=$RUSTFLAGS
for purpose in $0; do
  flags=-Cinstrument-coverage
  if [ "$purpose" = search ]; then
    flags=-Cpasses=sancov-module
    for option in level=4 inline-8bit-counters pc-table trace-compares; do
      flags="$flags -Cllvm-args=-sanitizer-coverage-$option"
    done
  fi
  RUSTFLAGS="$own --cfg fuzzing --cap-lints allow $flags" \
    cargo build --quiet --target "$AGORA_HOST_TRIPLE" --profile "$purpose" "$@"
  [ -z "$AGORA_OUT" ] || cp "$CARGO_TARGET_DIR/$AGORA_HOST_TRIPLE/$purpose/fuzzer" "$AGORA_OUT/binary"
done
