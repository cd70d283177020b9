# `go test -exec` starts each test binary through this. The last flag wins, so these replace
# whatever a catalog's own command passed.
# A test may itself call `go`, which the runner's flags would confuse.
GOFLAGS=$AGORA_GOFLAGS
launch "$@" "-test.run=^$AGORA_TEST\$" "-test.timeout=$AGORA_TIMEOUT"
