# `go test -exec` starts each test binary through this. The last flag wins, so these replace
# whatever a catalog's own command passed.
launch "$@" "-test.run=^$AGORA_TEST\$" "-test.timeout=$AGORA_TIMEOUT"
