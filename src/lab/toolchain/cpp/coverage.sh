# Prints gcov's JSON for the files under $1. Counters lie in out/counts under their object's path,
# and gcov wants each object's notes beside them.
cd "$AGORA_OUT/counts" || exit
find . -name '*.gcda' -exec sh -c 'for counts; do
  notes=${counts%.gcda}.gcno
  ln -sf "${notes#.}" "$notes"
done' sh {} +
find . -name '*.gcda' -exec gcov --json-format --stdout -b -r -s "$1" {} + >../coverage
