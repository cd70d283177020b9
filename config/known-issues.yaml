# The bugs that the simulator has found in published releases. This list only labels and groups
# findings: no search and no check reads it. The causes and notes are model-labelled.
#
# symptoms  Regular expressions. One must match a finding's "property: cause" from start to end.
# targets   For each catalog name: the releases that it was `seen_on`, a link to the `upstream` report if
#           there is one, the release that it is `fixed_in`, and a `note`.

- id: repeated-read
  title: A read request that arrives twice lets old heartbeat replies confirm a newer read, which is stale.
  cause: >-
    `read_only` matches replies to reads by the caller's context, and `advance` releases every read queued
    before the match. A caller's retry is enough: the network need not duplicate anything.
  symptoms: ["reads_are_not_stale: a read request reaches the leader twice"]
  targets:
    raft:
      seen_on: v3.5, v3.6
      upstream: https://github.com/etcd-io/etcd/issues/20418
      fixed_in: v3.7.0
      note: See also etcd-io/raft#397.
    raft-rs: {seen_on: "0.6, 0.7"}

- id: removed-leader
  title: A removed or demoted leader goes on leading, so the cluster stalls, reads are stale, or it panics.
  cause: >-
    `post_conf_change` (raft-rs) and `switchToConfig` (etcd) return without stepping down. The leader's heartbeats
    stop elections, the single-voter read path does not ask who that voter is, and its own progress is gone.
  symptoms: ["\\w+: a leader that is no longer a voter goes on leading.*"]
  targets:
    raft:
      seen_on: v3.5
      upstream: https://github.com/etcd-io/raft/issues/79
      fixed_in: v3.6.0
      note: >-
        See also etcd-io/raft#83. The fix is `StepDownOnRemoval`, which is off by default. The adapter turns it on,
        so Agora does not report the bug on v3.6 and v3.7, which have it by default.
    raft-rs:
      seen_on: 0.6, 0.7
      upstream: https://github.com/tikv/raft-rs/issues/584
      note: See also tikv/raft-rs#594.

- id: applied-before-durable
  title: A single voter applies a write before it is durable, and loses it in a crash.
  cause: "`appendEntry` counts the leader's own entry at once, so one `Ready` both stores and commits it."
  symptoms: ["acknowledged_writes_survive: an entry is applied before it is durable"]
  targets:
    raft: {seen_on: v3.5, upstream: "https://github.com/etcd-io/etcd/issues/14370", fixed_in: v3.6.0}

- id: requested-snapshot-wipes-entries
  title: A snapshot that a follower asked for wipes out entries that it had acknowledged.
  cause: >-
    While a request is pending, `restore` replaces the log even if it matches the snapshot and goes beyond it. 0.7
    asks only at the end of the log, but takes an older snapshot that arrives late as the answer.
  symptoms: ["log_safety: a snapshot that a follower asked for wipes out acknowledged entries"]
  targets:
    raft-rs:
      seen_on: 0.6, 0.7
      upstream: https://github.com/tikv/raft-rs/issues/498
      note: It is only partly fixed in 0.7, and can also end in a `commit_to` panic.

- id: single-voter-stale-read
  title: After a restart, a single voter serves a stale read.
  cause: >-
    `stepLeader` answers for a single voter before it checks `committedEntryInCurrentTerm`. The commit index need
    not be synced, so it can be behind.
  symptoms: ["reads_are_not_stale: the only voter answers before it has committed in its term"]
  targets:
    raft: {seen_on: "v3.6, v3.7", upstream: "https://github.com/etcd-io/raft/issues/105"}

- id: vote-request-before-write
  title: A candidate crashes before its term and entries are stored, campaigns for that term again, and wins on the old votes.
  cause: >-
    With asynchronous writes, `send` holds back votes and acknowledgements until the write is done. But it lets
    `MsgVote` leave at once, vouching for a log that a crash can shorten. A node can even win a term that it has not
    stored. Logs diverge or an acknowledged write is lost. Long searches show it with pre-vote and check-quorum too.
  symptoms:
    - "log_safety: a node campaigns twice in one term, across a crash"
    - "log_safety: a leader sends entries before its term is stored"
  targets:
    raft: {seen_on: "v3.6, v3.7"}

- id: lost-commit-index
  title: A node that crashed in a write is elected by a membership two changes old, beside the real leader.
  cause: >-
    `hup` looks for pending changes only up to the commit index. Entries are written before the hard state, so a crash
    can keep two changes and lose the commit index that came with the second. It needs two changes in one `Ready`.
    Writing entries and hard state together prevents it.
  symptoms: ["log_safety: a crash between entries and their commit index lets a node lead by an outdated membership"]
  targets:
    raft: {seen_on: v3.7, note: An acknowledged write can be lost.}
    raft-rs: {seen_on: "0.7"}

- id: misnumbered-batch
  title: A batched append carries entries that do not follow its index, and the leader commits without a quorum.
  cause: >-
    `is_continuous_ents` accepts any entries for a queued append that has none, and `try_batching` keeps that
    append's index. The follower then acknowledges an entry that it lacks.
  symptoms: ["log_safety: a leader sends an append whose entries do not follow its index"]
  targets:
    raft-rs: {seen_on: "0.7", note: It is very rare. The witness passes once the function compares the entries with that index.}

- id: entries-before-term
  title: A single voter sends entries before its term is stored. After a crash it leads that term again, with other entries.
  cause: >-
    `RawNode::ready` lets every leader's messages leave at once, assuming that its term was stored before it asked for
    votes. A single voter asks for none. A learner's log seems to diverge only with asynchronous writes.
  symptoms: ["log_safety: a leader sends entries before its term is stored"]
  targets:
    raft-rs: {seen_on: "0.7"}

- id: unpersisted-campaign
  title: A single voter panics when it campaigns with writes still in flight.
  cause: "`become_leader` asserts that the whole log is persisted, which only asking for votes ensures."
  symptoms: ["no_panic: src/raft.rs become_leader: assertion.*"]
  targets:
    raft-rs: {seen_on: "0.6, 0.7", note: "The same assertion fails in tikv/raft-rs#489."}

- id: requested-snapshot-stalls
  title: A follower that asks for a snapshot can block the cluster for ever.
  cause: >-
    The follower refuses appends until it gets a snapshot at the index that it asked for, which the leader cannot commit
    without it. The leader likewise sends nothing but that snapshot (`maybe_send_append`), even after the follower has
    restarted and forgotten its request. The cluster stalls only if its quorum needs that follower.
  symptoms:
    - "progress_after_healing: a follower waits for ever for the snapshot that it asked for"
    - "progress_after_healing: nothing is committed"
  targets:
    raft-rs: {seen_on: "0.6, 0.7", note: "It resembles tikv/raft-rs#498."}

- id: later-term-never-catches-up
  title: A member that cannot campaign, and has a later term than the leader, never catches up.
  cause: >-
    Without pre-vote and check-quorum, `step` drops a message from an earlier term in silence, counting on the receiver
    to campaign. A learner never does, and a voter that missed a change may not ask the leader.
  symptoms: ["progress_after_healing: a member that cannot campaign has a later term than the leader, and ignores it"]
  targets:
    raft: {seen_on: "v3.6, v3.7"}
    raft-rs: {seen_on: "0.7"}

- id: lone-joint-voter
  title: A single voter in a joint configuration never answers a read.
  cause: >-
    The single-voter path excludes joint configurations, and the usual path counts its quorum only when a heartbeat
    reply arrives. With no learner, none does.
  symptoms: ["progress_after_healing: the only voter of a joint configuration answers no read"]
  targets:
    raft: {seen_on: v3.5 to v3.7}
    raft-rs: {seen_on: "0.6, 0.7"}

- id: lease-outlasts-election
  title: A lease read is stale, though all clocks agree.
  cause: >-
    The leader checks its quorum once an election timeout, so it can lead for two after it was cut off. Its followers
    wait for one.
  symptoms: ["reads_are_not_stale: another node is elected while a leader counts on its lease"]
  targets:
    raft: {seen_on: v3.7, upstream: "https://github.com/etcd-io/raft/issues/166", note: "See also etcd-io/raft#99."}
    raft-rs: {seen_on: "0.7", note: "It is reported for etcd raft, in etcd-io/raft#166."}

- id: pre-vote-refusal-in-term-0
  title: A node panics when it refuses the first pre-vote.
  cause: "`send` demands a term on the refusal, and the term of a node with an empty log is 0."
  symptoms: ["no_panic: src/raft.rs send: term should be set when sending MsgRequestPreVoteResponse.*"]
  targets:
    raft-rs:
      seen_on: "0.7"
      upstream: https://github.com/tikv/raft-rs/issues/511
      note: The maintainers advise starting from a later term.

- id: priority-blocks-election
  title: With priorities and one of three voters down, no leader is ever elected.
  cause: >-
    `step` lets a higher priority refuse any candidate whose log is no longer, even if its last term is later. That
    candidate must refuse it in turn.
  symptoms: ["progress_after_healing: nothing is committed: a voter keeps refusing a candidate whose log is newer than its own"]
  targets:
    raft-rs: {seen_on: "0.7"}

- id: mixed-check-quorum
  title: A voter without check-quorum or pre-vote never rejoins voters that have check-quorum.
  cause: >-
    It drops the leader's messages for their earlier term, and the others drop its vote requests because they have a
    leader. This can happen while the option is rolled out.
  symptoms: ["progress_after_healing: a voter with other settings ignores the leader, and the rest ignore its campaigns"]
  targets:
    raft: {seen_on: v3.7}
    raft-rs: {seen_on: "0.7"}

- id: forgotten-change
  title: After a change of members, a restart leaves the voters unable to elect a leader.
  cause: >-
    The commit index need not be synced, so the voter returns to the old membership. The demoted nodes have newer logs,
    refuse it, and may not campaign.
  symptoms: ["progress_after_healing: a restart makes a voter forget that a change is committed, and no leader is elected"]
  targets:
    raft: {seen_on: v3.7, note: "It resembles etcd-io/etcd#12359."}

- id: append-in-successors-term
  title: A deposed leader appends an entry in its successor's term, so nodes apply different writes.
  cause: >-
    The heartbeat fast path makes the node a follower from another goroutine. `leaderLoop` is still in its `select`, and
    `dispatchLogs` stamps the next request with the new term. An acknowledged write can be lost. It needs only three
    voters and a partition, and `NetworkTransport` always has the fast path.
  symptoms: ["log_safety: a node that does not lead appends a write"]
  targets:
    hashicorp-raft: {seen_on: v1.7.3, upstream: "https://github.com/hashicorp/raft/issues/695", note: "See also hashicorp/raft#701."}

- id: term-goes-backwards
  title: The stored term goes backwards, and a node votes twice in a term.
  cause: The fast path and the main goroutine both call `setCurrentTerm`, and with a slow disk the older write can land last.
  symptoms: ["log_safety: a term goes backwards"]
  targets:
    hashicorp-raft: {seen_on: v1.7.3, upstream: "https://github.com/hashicorp/raft/issues/695", note: It is the race behind that report.}

- id: non-voter-confirms-read
  title: A deposed leader passes `VerifyLeader` on a non-voter's reply, and serves a stale read.
  cause: "`verifyLeader` asks every follower, and counts non-voters towards the voters' quorum."
  symptoms: ["linearizability: a deposed leader serves a read without word from a quorum of voters"]
  targets:
    hashicorp-raft: {seen_on: v1.7.3}

- id: old-reply-confirms-read
  title: A deposed leader passes `VerifyLeader` on a reply that was sent before the read began.
  cause: "`notifyAll` credits a reply to every read that is waiting when it arrives."
  symptoms: ["linearizability: replies sent before a read began confirm a deposed leader"]
  targets:
    hashicorp-raft: {seen_on: v1.7.3, note: It is rare.}

- id: transfer-never-ends
  title: A re-elected leader refuses every write, as a transfer is "in progress".
  cause: "`leadershipTransfer` blocks for ever on `triggerDeferErrorCh`, so the flag is never cleared."
  symptoms: ['progress_after_healing: .*"leadership transfer in progress", after a transfer in an earlier term']
  targets:
    hashicorp-raft: {seen_on: v1.7.3, upstream: "https://github.com/hashicorp/raft/issues/696"}

- id: entry-past-snapshot
  title: A follower with a stale or unacknowledged entry just past its snapshot never catches up.
  cause: >-
    `appendEntries` looks for the previous entry only in the log, where compaction has removed it. `installSnapshot`
    keeps the stale entries, and a snapshot of the node's own that ends later can move its snapshot index back. It needs
    `TrailingLogs` near 0.
  symptoms:
    - "progress_after_healing: a member never catches up: it refuses (every append|the append after every snapshot)"
    - "progress_after_healing: a member never catches up: it is sent nothing but snapshots"
  targets:
    hashicorp-raft:
      seen_on: v1.7.3
      upstream: https://github.com/hashicorp/raft/issues/697
      note: That report is about the form in which it is sent snapshots for ever.

- id: older-snapshot
  title: A follower panics with "log not found".
  cause: >-
    `installSnapshot` accepts a snapshot older than the node's own, and goes back to entries that it has compacted. It
    needs `TrailingLogs` near 0.
  symptoms: ["no_panic: raft.go processLogs: log not found"]
  targets:
    hashicorp-raft: {seen_on: v1.7.3, note: "It resembles hashicorp/raft#85."}

- id: uncommitted-removal
  title: No leader is ever elected after a leader appends its own removal or demotion.
  cause: >-
    `runFollower` never campaigns once the latest configuration has taken its vote, though that is not committed and its
    log is the newest.
  symptoms:
    - "progress_after_healing: no leader is elected: nobody campaigns"
    - "progress_after_healing: no leader is elected: a candidate needs a node that no longer counts itself a voter"
  targets:
    hashicorp-raft: {seen_on: v1.7.3}

- id: missed-promotion
  title: No leader is ever elected while one voter has missed a promotion.
  cause: "`requestVote` refuses a candidate that is no voter in the receiver's own, outdated configuration."
  symptoms: ["progress_after_healing: no leader is elected: a candidate needs a node that does not know it as a voter"]
  targets:
    hashicorp-raft: {seen_on: v1.7.3}

- id: pre-vote-after-transfer
  title: With pre-vote and one of three voters down, no leader is ever elected after a transfer.
  cause: >-
    `appendEntries` lets the transfer's target stay a candidate, yet records the sender as its leader. `runCandidate`
    never clears that, so `requestPreVote` refuses the voter with the newer log.
  symptoms: ["progress_after_healing: no leader is elected: the stuck nodes keep sending pre-vote request and pre-vote reply"]
  targets:
    hashicorp-raft: {seen_on: v1.7.3, note: It is rare.}

- id: verify-never-returns
  title: "`VerifyLeader` never returns if a follower is removed meanwhile."
  cause: "`verifyLeader` fixes the size of the quorum when it begins, and the removed follower's reply never comes."
  symptoms: ["progress_after_healing: a calm cluster loses a read, across a change that leaves one voter"]
  targets:
    hashicorp-raft: {seen_on: v1.7.3, note: It was seen only when one voter is left.}

- id: commit-past-append
  title: A follower commits an entry that its leader never sent, and applies a write that the cluster has dropped.
  cause: >-
    `appendEntries` raises the commit index to the end of the follower's own log, where Raft allows only the end of that
    append. A short append for an early index then commits a stale entry behind it.
  symptoms: ["agreement: a node passes over a decision"]
  targets:
    hashicorp-raft:
      seen_on: v1.7.3
      note: The witness needs a leader that backs off past a snapshot. With the limit corrected, it no longer diverges.

- id: chained-fork
  title: The chained rules fork, with one twin and no mutation.
  cause: "`CommitRule` asks for three linked blocks, but not for consecutive views."
  symptoms: ["agreement: (two values are decided at one position|a decided block does not extend the last)"]
  targets:
    hotstuff:
      seen_on: v0.5.0
      upstream: https://github.com/relab/hotstuff/issues/249
      note: It is fixed on the main branch, and with that check the fork is gone.

- id: unchecked-parent
  title: A faulty leader's block forks the chain, gets votes against a lock, or stops all commits.
  cause: "`OnPropose` never checks that a block's parent is the block that its certificate is for."
  symptoms: ["\\w+: .* after a faulty node changes the parent of a proposal( and withholds messages)?"]
  targets:
    hotstuff: {seen_on: v0.5.0, note: "It resembles relab/hotstuff#283."}

- id: forged-certificate
  title: A forged certificate moves replicas to any view. At the largest, the view wraps and a correct leader proposes twice.
  cause: >-
    `VerifyQuorumCert` does not compare the certificate's view with the block's, and passes any certificate for the
    genesis block.
  symptoms:
    - "certificate_rules: .* changes the certificate's (view|block)"
    - "no_equivocation: .* changes the certificate's view of a [\\w -]+"
  targets:
    hotstuff: {seen_on: v0.5.0, upstream: "https://github.com/relab/hotstuff/issues/289", note: "See also relab/hotstuff#291."}

- id: far-view
  title: One proposal for a far view ends all voting.
  cause: "`OnPropose` votes in any later view, and `lastVote` then refuses every real one."
  symptoms: ["progress_after_healing: .* after a faulty node changes the view of a proposal"]
  targets:
    hotstuff: {seen_on: v0.5.0}

- id: endless-pruning
  title: A replica spins for ever.
  cause: "`PruneToHeight` follows parents by view, and never ends at a block whose view is not above its parent's."
  symptoms: ["no_endless_loop: .* PruneToHeight"]
  targets:
    hotstuff: {seen_on: v0.5.0}

- id: missing-signature
  title: A message with no signature panics its receiver.
  cause: "`VerifyQuorumCert`, `VerifyTimeoutCert`, `NewPartialCert` and `Verify` all use a nil signature."
  symptoms: ["no_panic: \\S+ (VerifyQuorumCert|VerifyTimeoutCert|NewPartialCert|Verify): .*nil.*"]
  targets:
    hotstuff: {seen_on: v0.5.0, note: A comment in `VerifyQuorumCert` notes the first.}

- id: borrowed-timeout
  title: A view never ends after a faulty replica passes off another's timeout as its own.
  cause: >-
    `OnRemoteTimeout` files a timeout under its sender without checking the signer. It keeps the copy, and `Combine`
    then always fails.
  symptoms: ["progress_after_healing: no round ever ends.* after a faulty node (replays|changes the signature of) a timeout.*"]
  targets:
    hotstuff: {seen_on: v0.5.0}

- id: bad-timeout
  title: With the fast rules, a view never ends after one bad timeout.
  cause: >-
    `OnRemoteTimeout` checks neither the second signature nor the certificate. The aggregate then fails, after the
    timeouts have been deleted.
  symptoms:
    - "progress_after_healing: no round ever ends, with Fast-HotStuff's rules, after a faulty node changes the (second signature|certificate.*) of a timeout.*"
  targets:
    hotstuff: {seen_on: v0.5.0}

- id: timestamp-halt
  title: One validator halts the chain with the timestamp of its precommit.
  cause: In a commit of three votes, `WeightedMedian` picks the earliest time. No later block's time is then valid.
  symptoms: ["progress_after_healing: .* changes the timestamp of a precommit.*"]
  targets:
    cometbft:
      seen_on: v0.40.0
      upstream: https://github.com/cometbft/cometbft/security/advisories/GHSA-xhmq-g59g-c4cv
      fixed_in: v0.40.1

- id: missing-end-height
  title: After two crashes a validator forgets its lock and its own votes. It votes against the lock, or the chain stalls.
  cause: >-
    A crash between saving a block and logging the height's end leaves the write-ahead log without that mark, and the
    handshake does not add it. After a second crash in the next height, `catchupReplay` fails, and the node starts anyway.
  symptoms: ["locking_rules: a node votes against its lock"]
  targets:
    cometbft:
      seen_on: v0.40.0, v0.40.1
      note: It is rare. Its log line is in tendermint/tendermint#740, but no report of the harm was found.

- id: replay-stops-short
  title: A restarted validator never precommits, and the chain stalls if a faulty one withholds its own.
  cause: >-
    The log has no peers' claims of a majority, so a replay can stop short of a prevote that the node has cast. When it
    casts it again, the vote is a duplicate, and nothing looks at the quorum that it already has.
  # Its stall looks like that of `missing-end-height`.
  symptoms: []
  targets:
    cometbft: {seen_on: v0.40.1, note: It is rare.}

- id: purge-before-snapshot
  title: A follower that crashes while it installs a snapshot can never start again.
  cause: >-
    `install_full_snapshot` hands the snapshot to the state machine's task and purges the log at once, for `PurgeLog`
    has no condition. A crash between the two writes leaves neither the entries nor the snapshot.
  symptoms:
    - "no_panic: src/storage/helper.rs: when Read LogIndex\\(_\\): Failed to get log entries.*"
    - "no_panic: valid.rs: invalid state: expect: self.purge_upto\\(\\).*"
  targets:
    openraft: {seen_on: 0.9.26, note: "In later source, `PurgeLog` waits for the snapshot. No report was found."}

- id: closed-replication-is-fatal
  title: A deposed leader shuts down with a storage error, though its store gave none.
  cause: >-
    A replication task ends when it sees a higher vote. If `run_command` orders it to send a snapshot before that news
    is handled, it turns the closed channel into a fatal error. For entries and heartbeats it ignores the same failure.
  symptoms: ["no_panic: src/core/raft_core.rs: when Read Snapshot\\(None\\): replication channel closed"]
  targets:
    openraft: {seen_on: 0.9.26}

- id: removed-leader-changes-members
  title: A leader that a joint configuration has removed panics in the second step of the change.
  cause: >-
    It steps down only at its next tick, so it still takes the change, and `append_membership` asserts that it is a
    member. It needs a change on top of a joint configuration that was left unfinished.
  symptoms: ["no_panic: \\S+ append_membership: Only leader is allowed to call update_effective_membership\\(\\)"]
  targets:
    openraft: {seen_on: 0.9.26, note: "It is a debug assertion. It resembles databendlabs/openraft#923."}

- id: demoted-leader-never-campaigns
  title: No leader is ever elected after a leader appends its own removal or demotion, and loses its term.
  cause: >-
    `handle_tick_election` never campaigns once the effective membership has taken the node's vote, though that is not
    committed. It refuses the others because its log is newer. They need its vote, or else its refusals make them all wait
    as long as the one with the shortest log, whose term can then stay ahead for ever.
  symptoms:
    - "progress_after_healing: no leader is elected: a candidate needs a node that no longer counts itself a voter"
    - "progress_after_healing: no leader is elected: a candidate needs a node that does not know it as a voter"
  targets:
    openraft:
      seen_on: 0.9.26
      upstream: https://github.com/databendlabs/openraft/issues/2091
      note: It is fixed by databendlabs/openraft#2098, which 0.9.26 does not have.

- id: append-from-purged-log
  title: A deposed leader sends entries that do not follow their previous index, and the follower panics.
  cause: >-
    `QuitLeader` leaves the replication tasks running, and `try_purge_log` spares the entries in flight only on a leader.
    `send_log_entries` then sends what is left of its range, without checking where that starts.
  symptoms: ["no_panic: \\S+ append_entries: assertion failed: x.get_log_id\\(\\).index == prev_log_id.next_index\\(\\)"]
  targets:
    openraft:
      seen_on: 0.9.26
      note: It is rare, and only a debug assertion catches it. databendlabs/openraft#1795 has such an append, from another cause.
