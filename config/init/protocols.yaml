# The targets that Agora knows in this home. This file replaces the built-in catalog.
# `agora --list` shows the result, and docs/configuration.md describes every key.
protocols:
  # Your own target. It needs `type`, `language`, and one of `path`, `package` and `url`.
  # my-protocol:
  #   type: cft                        # or bft
  #   language: go                     # go, rust, java or cpp
  #   path: ./my-protocol              # a checkout, relative to the home
  #   description: "What it is, for the agents"
  #   fault_tolerance: "(n-1)/2"
  #   test_pattern: "*_test.go"
  #   test_command: "go test -v -run {test_name}"
  #   issue_tracker: {type: github, url: "https://github.com/org/repo/issues"}

  # A built-in name inherits every key that it leaves out: `raft: {path: ../raft}` changes only
  # the path. Delete a line to leave that target out of `agora --all`.
