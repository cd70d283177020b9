#!/bin/bash -eu
# Compiles the project's own sources into an archive, so that the fuzz target links only what it
# needs. A file that does not compile matters only if the link then fails.
aside='(^|[/_.-])(tests?|examples?|bench(es|marks?)?|fuzz(ers?|ing)?)([/_.-]|$)'
includes=(-I. -Iinclude)
while IFS= read -r folder; do
  includes+=(-idirafter "$folder")
done < <(find . -name '*.h' -o -name '*.hh' -o -name '*.hpp' | grep -viE "$aside" | sed 's|/[^/]*$||' | sort -u)

compile() {
  case $1 in
  *.c) $CC $CFLAGS "${includes[@]}" -c "$1" -o "$2" ;;
  *) $CXX -std=c++17 $CXXFLAGS "${includes[@]}" -c "$1" -o "$2" ;;
  esac
}

compile "$FUZZ_TARGET" "$WORK/fuzz_target.o"
count=0
ar rc "$WORK/project.a"
while IFS= read -r source; do
  count=$((count + 1))
  if ! grep -qE '^(int +)?main *\(' "$source" && compile "$source" "$WORK/$count.o"; then
    ar rs "$WORK/project.a" "$WORK/$count.o"
  fi
done < <(find . -name '*.c' -o -name '*.cc' -o -name '*.cpp' -o -name '*.cxx' | grep -viE "$aside" | sort)
$CXX $CXXFLAGS "$WORK/fuzz_target.o" "$WORK/project.a" $LIB_FUZZING_ENGINE -o "$OUT/fuzzer"
