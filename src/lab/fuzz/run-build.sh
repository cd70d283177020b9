# Runs a fuzz target's build script, then finds the binary wherever the script has put it.
mkdir -p "$OUT" "$WORK"
for alias in $SRC_ALIASES; do ln -s . "$SRC/$alias"; done
for copy in $FUZZ_TARGET_COPIES; do
  case $copy in
  '$SRC/'*) copy=$SRC/${copy#*/} ;;
  '$WORK/'*) copy=$WORK/${copy#*/} ;;
  '$OUT/'*) copy=$OUT/${copy#*/} ;;
  esac
  mkdir -p "$(dirname "$copy")" && cp -n "$FUZZ_TARGET" "$copy"
done
bash -e "$SCRATCH/build.sh" || exit
while IFS= read -r -d '' file; do
  if [ "$(head -c 4 "$file" | tr -d '\0')" = $'\x7fELF' ] && grep -q 'ERROR: libFuzzer' "$file"; then
    exec cp "$file" "$SCRATCH/binary"
  fi
done < <(find "$OUT" "$WORK" "$SRC" "$TMPDIR" -type f -perm -u+x -newer "$SCRATCH/build.sh" -print0)
echo 'error: the script left no program that is linked with $LIB_FUZZING_ENGINE in $OUT'
exit 1
