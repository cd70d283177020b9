# Cargo starts each test binary through this. It runs the named test of the submitted file, or
# each of its cases, and then that file's sentinel, whatever arguments a catalog's own command passed.
binary=$1 module=- tests=
names=$("$binary" --list --format terse 2>/dev/null)
set -f
for name in $names; do
  case $name in *"$AGORA_LAST:") module=${name%"$AGORA_LAST:"} ;; esac
done
[ "$module" != - ] || exit 0
for name in $names; do
  case $name in "$module"*:) ;; *) continue ;; esac
  case ::${name#"$module"} in *"::$AGORA_TEST:"*) tests="$tests ${name%:}" ;; esac
done
if [ -n "$AGORA_COVERAGE" ]; then
  cp "$binary" "$AGORA_OUT/binary"
  export LLVM_PROFILE_FILE="$AGORA_OUT/profile"
fi
# RUSTC_BOOTSTRAP lets a stable test binary write JSON; the compiler never sees it.
export RUSTC_BOOTSTRAP=1 RUST_BACKTRACE=1 RUST_LIB_BACKTRACE=0
launch "$binary" -Zunstable-options --format json --nocapture --test-threads 1 --exact $tests \
  "$module$AGORA_LAST"
