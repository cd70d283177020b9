# The built-in catalog. docs/configuration.md describes every key.
# A name uses its `path` where that exists, else its published `package`, else a clone of its `url`.
protocols:
  raft:
    type: cft
    language: go
    description: "etcd's Raft library: a state machine whose caller does the storage and the network"
    fault_tolerance: "(n-1)/2"
    path: ./raft
    package:
      - {name: go.etcd.io/raft/v3, version: v3.7.0}
      - {name: go.etcd.io/etcd/raft/v3, before: v3.6.0}
    url: https://github.com/etcd-io/raft
    test_pattern: "*_test.go"
    issue_tracker: {type: github, url: "https://github.com/etcd-io/raft/issues"}

  raft-rs:
    type: cft
    language: rust
    description: "TiKV's Raft library, a port of etcd's: the caller drives a RawNode and persists its Ready"
    fault_tolerance: "(n-1)/2"
    path: ./raft-rs
    package:
      - raft@0.7.0
      - {name: raft, before: 0.7.0, build_flags: --features protobuf/bytes}
    url: https://github.com/tikv/raft-rs
    test_pattern: "*.rs"
    issue_tracker: {type: github, url: "https://github.com/tikv/raft-rs/issues"}

  hashicorp-raft:
    type: cft
    language: go
    description: "HashiCorp's Raft library, with its own goroutines, timers, transports and snapshots"
    fault_tolerance: "(n-1)/2"
    path: ./hashicorp-raft
    package: github.com/hashicorp/raft@v1.7.3
    url: https://github.com/hashicorp/raft
    test_pattern: "*_test.go"
    issue_tracker: {type: github, url: "https://github.com/hashicorp/raft/issues"}

  openraft:
    type: cft
    language: rust
    description: "An asynchronous Raft library on tokio, with joint membership changes and streamed snapshots"
    fault_tolerance: "(n-1)/2"
    path: ./openraft
    package: openraft@0.9.26
    url: https://github.com/databendlabs/openraft
    workdir: openraft
    test_pattern: "*.rs"
    issue_tracker: {type: github, url: "https://github.com/databendlabs/openraft/issues"}

  efficient-epaxos:
    type: cft
    language: go
    description: "The reference Egalitarian Paxos: leaderless, ordering commands by their dependencies"
    fault_tolerance: "(n-1)/2"
    path: ./efficient-epaxos
    url: https://github.com/efficient/epaxos
    workdir: src/epaxos
    exclude_tests: [epaxos_test.go]
    test_pattern: "*_test.go"
    issue_tracker: {type: github, url: "https://github.com/efficient/epaxos/issues"}

  phxpaxos:
    type: cft
    language: cpp
    description: "WeChat's Multi-Paxos library, with master election, membership changes and checkpoints"
    fault_tolerance: "(n-1)/2"
    path: ./phxpaxos
    url: https://github.com/Tencent/phxpaxos
    workdir: src
    build_flags: -lleveldb
    test_pattern: "*_ut.cpp"
    issue_tracker: {type: github, url: "https://github.com/Tencent/phxpaxos/issues"}

  zookeeper:
    type: cft
    language: java
    description: "Apache ZooKeeper's server: Zab atomic broadcast and fast leader election"
    fault_tolerance: "(n-1)/2"
    path: ./zookeeper
    package:
      - name: org.apache.zookeeper:zookeeper
        version: 3.9.5
        # The server needs these, but the package leaves them to its user.
        build_flags: io.dropwizard.metrics:metrics-core:4.1.12.1 org.xerial.snappy:snappy-java:1.1.10.5
    url: https://github.com/apache/zookeeper
    workdir: zookeeper-server
    test_pattern: "*Test.java"
    issue_tracker:
      {type: jira, url: "https://issues.apache.org/jira/projects/ZOOKEEPER", project_key: ZOOKEEPER}

  fabric:
    type: cft
    language: go
    description: "Hyperledger Fabric's ordering service, whose Raft chain is in orderer/consensus/etcdraft"
    fault_tolerance: "(n-1)/2"
    path: ./fabric
    url: https://github.com/hyperledger/fabric
    workdir: orderer/consensus/etcdraft
    test_pattern: "*_test.go"
    issue_tracker: {type: github, url: "https://github.com/hyperledger/fabric/issues"}

  cometbft:
    type: bft
    language: go
    description: "CometBFT's Tendermint consensus: rounds of propose, prevote and precommit, with locking"
    fault_tolerance: "(n-1)/3"
    path: ./cometbft
    package: github.com/cometbft/cometbft@v0.40.1
    url: https://github.com/cometbft/cometbft
    test_pattern: "*_test.go"
    issue_tracker: {type: github, url: "https://github.com/cometbft/cometbft/issues"}

  hotstuff:
    type: bft
    language: go
    description: "Relab's HotStuff: chained, fast and simple variants over quorum certificates"
    fault_tolerance: "(n-1)/3"
    path: ./hotstuff
    package: github.com/relab/hotstuff@v0.5.0
    url: https://github.com/relab/hotstuff
    test_pattern: "*_test.go"
    issue_tracker: {type: github, url: "https://github.com/relab/hotstuff/issues"}

  sui:
    type: bft
    language: rust
    description: "Sui's Mysticeti consensus: leaders are committed from an uncertified DAG of blocks"
    fault_tolerance: "(n-1)/3"
    path: ./sui
    url: https://github.com/MystenLabs/sui
    workdir: consensus/core
    test_pattern: "*_tests.rs"
    issue_tracker: {type: github, url: "https://github.com/MystenLabs/sui/issues"}

  library:
    type: bft
    language: java
    description: "BFT-SMaRt: state machine replication with leader change, state transfer and reconfiguration"
    fault_tolerance: "(n-1)/3"
    path: ./library
    url: https://github.com/bft-smart/library
    test_pattern: "*Test.java"
    issue_tracker: {type: github, url: "https://github.com/bft-smart/library/issues"}
