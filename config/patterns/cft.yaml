# General kinds of bugs in crash-fault-tolerant protocols. Each negates a rule that Paxos, Raft,
# Viewstamped Replication or their relatives rely on. None names a bug of a particular library.

- name: Reply sent before the state is durable
  category: safety
  faults: [node_crash, node_restart]
  description: A node answers with a vote, a promise or an acknowledgement while the state behind the answer is only in memory. After a restart it contradicts what others have counted on.
  trigger: Crash the node between its reply and its write, restart it, and ask it the same question on behalf of a rival.

- name: Related fields saved in separate writes
  category: safety
  faults: [node_crash, node_restart, disk_failure]
  description: Values that only make sense together are stored one after the other, so recovery can read a combination that never existed in memory.
  trigger: Stop the node after each prefix of a multi-step write, restart it, and compare what it recovers with the states that it passed through.

- name: Answer from an earlier round is counted
  category: safety
  faults: [network_delay, message_reorder]
  description: A response is matched by sender or type alone, not by the round, term or request that it answers, so old consent is counted towards a new question.
  trigger: Hold a response back, let the requester give up and ask again in a later round, then deliver the old response.

- name: One node counted twice
  category: safety
  faults: [message_duplicate]
  description: A tally counts messages rather than distinct senders, so a retransmission makes a minority look like a quorum.
  trigger: In a cluster of five, cut off all but one peer and deliver that peer's response twice.

- name: Quorums that need not intersect
  category: agreement
  faults: [network_partition]
  description: The threshold is rounded the wrong way, or two phases use sizes that do not overlap. Clusters of odd size often hide it.
  trigger: Use two, four or six nodes, split them evenly, and drive an election and a write on both sides.

- name: Replica count mistaken for commitment
  category: safety
  faults: [network_partition, node_crash]
  description: A value from an earlier round is declared chosen because a majority holds it, although a node with a later round's value can still win and replace it.
  trigger: Let two successive leaders each write one slot on a minority, have the first return and spread its value, then elect the holder of the second.

- name: New leader overlooks an accepted value
  category: agreement
  faults: [node_crash, network_partition]
  description: Recovery picks the first, the longest or the most common answer from its quorum, rather than the one accepted in the highest round.
  trigger: Leave replicas with values of different rounds and logs of different lengths, change the leader, and vary the order of the answers.

- name: Late append cuts a longer log
  category: safety
  faults: [message_reorder, message_duplicate]
  description: A follower discards whatever follows the entries in a message even though nothing conflicts, and so loses entries that it has acknowledged.
  trigger: Deliver a short replication message again after a longer one was acknowledged, then remove the leader.

- name: Commit point runs past the verified prefix
  category: agreement
  faults: [network_partition, message_drop]
  description: A follower adopts the leader's commit position without knowing that its own entries up to there are the leader's, and applies leftovers of an older round.
  trigger: Give a follower an uncommitted tail, commit other entries at those positions elsewhere, and let only a short or empty message reach it.

- name: Deposed leader serves a read
  category: safety
  faults: [network_partition, network_delay]
  description: A node answers from local state on the strength of leadership that it has not confirmed since the request came in.
  trigger: Isolate the leader, complete a write through its successor, then read from the old one.

- name: Lease outlives the promise behind it
  category: safety
  faults: [network_delay, node_restart]
  description: The holder measures its lease from a later moment than the grantors do, or a grantor forgets its promise on restart, so two holders overlap.
  trigger: Delay the grants by most of a lease, or restart a grantor, and start an election while the holder still serves requests.

- name: Old and new membership decide apart
  category: agreement
  faults: [network_partition, node_crash]
  description: During reconfiguration some decision consults only one of the configurations in force, so disjoint groups each see a quorum.
  trigger: Replicate a membership change to some nodes only, partition along that line, and propose on both sides.

- name: Derived state survives a truncation
  category: safety
  faults: [network_partition]
  description: Caches, counters or pending requests that were derived from log entries stay in place when a new leader overwrites those entries.
  trigger: Have an isolated leader accept entries with side effects, overwrite them from a new leader, then exercise what depended on them.

- name: Checkpoint leaves state out
  category: agreement
  faults: [node_restart, network_partition]
  description: A checkpoint holds the application's data but not all the bookkeeping built from the same prefix, so a restored replica behaves unlike one that replayed the log.
  trigger: Bring one replica up from a checkpoint and another from the log, feed both the same requests, and compare them.

- name: Log discarded before its replacement is safe
  category: safety
  faults: [node_crash, node_restart, disk_failure]
  description: Entries are compacted away before the checkpoint that covers them is complete and durable, or one entry too many goes.
  trigger: Crash or fail a write at each step of compaction, restart, and ask for the entries on both sides of the boundary.

- name: Retried request takes effect twice
  category: safety
  faults: [message_drop, node_crash]
  description: Duplicate detection lives only on the leader or only in memory, so a client's retry through another node is executed again.
  trigger: Commit a request that is not idempotent, lose the reply, change the leader, and retry.

- name: Success reported for another request's slot
  category: safety
  faults: [network_partition]
  description: A waiting client is tied to a log position alone, and is told of success when a different command commits there.
  trigger: Submit to an isolated leader, commit another command at the same position, heal, and look at what the first client hears.

- name: Storage error taken for success or for emptiness
  category: safety
  faults: [disk_failure, node_restart]
  description: A failed write is only logged, or a damaged record is treated as the end of the log, and the node carries on as though it had promised nothing.
  trigger: Fail one storage call, or damage one acknowledged record, and make that node the overlap of two quorums.

- name: Waiting for a message that is sent once
  category: liveness
  faults: [message_drop]
  description: A state is left only when one particular message arrives, and no timer sends it or asks for it again.
  trigger: Drop exactly one message of each kind in turn, heal, and count rounds until every node has caught up.

- name: Timer reset by the wrong event
  category: liveness
  faults: [network_partition]
  description: Messages that show no progress postpone a timeout, so the node that could lead never tries, or rivals keep interrupting each other.
  trigger: Keep a majority connected while one node with a short log, or with one-way links, keeps campaigning.

- name: Leaderless replicas order a conflict differently
  category: agreement
  faults: [message_reorder, node_crash]
  description: The execution order of interfering commands depends on arrival order or on map iteration, or recovery settles on other dependencies than the fast path did.
  trigger: Propose conflicting commands at different replicas, crash one proposer mid-round, and compare the orders of execution.
