# General kinds of bugs in Byzantine-fault-tolerant protocols. Each negates a rule that PBFT and
# its descendants rely on. None names a bug of a particular library.

- name: Threshold right only for 3f+1 nodes
  category: agreement
  faults: [equivocation, network_partition]
  description: The quorum is computed so that for some cluster sizes or weights two quorums may share no correct node.
  trigger: Use five or six nodes, or uneven weights, and let one faulty node support a different value on each side of a split.

- name: Certificate counts signatures, not signers
  category: safety
  faults: [byzantine_message, message_duplicate]
  description: A quorum proof is accepted for its length, without a check that its signers are distinct members.
  trigger: Have a faulty node fill a proof with its own valid vote, repeated or encoded in different ways.

- name: Signature does not bind its context
  category: safety
  faults: [byzantine_message]
  description: The signed bytes leave out the phase, view, height or instance, so an honest statement can be presented as a different one.
  trigger: Collect honest votes in one phase or view, change only the unsigned fields, and send them on.

- name: Sender taken from the payload
  category: safety
  faults: [byzantine_message, invalid_signature]
  description: A message is authenticated as coming from one identity and counted for another that it merely names.
  trigger: From one faulty node, send properly signed messages that name each of the other nodes.

- name: State changes before validation ends
  category: liveness
  faults: [invalid_signature, message_reorder]
  description: A message fills a slot, a cache or a seen-set before it is verified, and the genuine message is later discarded as a repeat.
  trigger: Deliver an invalid message just ahead of the valid one with the same key.

- name: Votes for different values share a tally
  category: agreement
  faults: [equivocation, selective_send]
  description: Votes are grouped by view or sequence number alone, so support for rival proposals adds up to a quorum for whichever a node holds.
  trigger: Let a faulty leader send two proposals for one slot to different nodes, then deliver all honest votes to everyone.

- name: Correct node votes twice in a view
  category: agreement
  faults: [equivocation, node_restart]
  description: The record of having voted is missing on one path, or is lost on restart, so a second proposal gets a second vote.
  trigger: Offer a node a rival proposal after it has voted, directly, through catch-up, and after a restart.

- name: Lock given up without a newer proof
  category: agreement
  faults: [byzantine_message, network_delay]
  description: A node that is locked on a value supports another on the strength of a certificate that is no newer than its lock.
  trigger: Let one node decide while the others only lock, change the view, and propose a rival value with an older justification.

- name: View change drops a prepared value
  category: agreement
  faults: [selective_send, network_partition]
  description: The new view starts without the highest prepared value of a quorum, or followers accept the new leader's choice without recomputing it.
  trigger: Decide at one correct node only, force a view change, and have the next leader omit or understate the evidence.

- name: Proof is valid but for something else
  category: safety
  faults: [byzantine_message]
  description: An embedded certificate is verified on its own and never compared with the digest, parent or view of the message that carries it.
  trigger: Attach a genuine certificate to an unrelated proposal.

- name: Commit rule accepts a broken chain
  category: agreement
  faults: [network_partition, equivocation]
  description: A pipelined protocol counts certified ancestors without the direct links or consecutive views that its safety argument needs.
  trigger: Alternate partitions so that two branches are certified in interleaved views, then extend each for a different observer.

- name: One node moves everybody's view
  category: liveness
  faults: [byzantine_message]
  description: A node jumps to a higher view, or lengthens its timeout, on the word of fewer than f+1 peers.
  trigger: Have one faulty node announce ever higher views, the largest integer included, and count rounds until the next decision.

- name: Correct nodes stranded in different views
  category: liveness
  faults: [selective_send, message_drop]
  description: Early messages are discarded and view-change messages are not repeated, so no view ever again holds a quorum of correct nodes.
  trigger: Let a faulty node help only some nodes advance and then fall silent; heal the network and count rounds.

- name: Catch-up trusts a single peer
  category: safety
  faults: [byzantine_message, network_partition]
  description: State transfer installs blocks or checkpoints with fewer checks than live consensus applies.
  trigger: Let a node fall behind, and have the faulty peer answer first with well-formed state that was never decided.

- name: Votes weighed against the wrong membership
  category: safety
  faults: [byzantine_message, network_delay]
  description: Near a reconfiguration, keys, weights or the threshold come from another epoch than the one that the vote belongs to.
  trigger: Change the membership, and deliver votes of a departed member for the first slot after the change.

- name: Decision known but its content never fetched
  category: liveness
  faults: [selective_send]
  description: A node sees a quorum for a digest whose body it lacks, and has no way to get it, or asks only the node that withheld it.
  trigger: Have a faulty leader send its proposal to exactly a quorum, and watch whether the remaining correct node ever executes it.

- name: Malformed message stops a correct node
  category: liveness
  faults: [byzantine_message]
  description: An index, length or optional field from a peer is used unchecked, or messages for far-off views are kept without bound.
  trigger: Send properly signed messages with empty, missing, out-of-range and extreme fields to a node in each phase.

- name: Execution depends on more than the decided input
  category: agreement
  faults: [message_reorder, network_delay]
  description: Validation or execution reads a clock, iterates over an unordered map, or uses whichever quorum of votes happened to arrive first.
  trigger: Decide the same values at all nodes under different delivery orders, and compare their resulting states.

- name: Leader censors without being replaced
  category: liveness
  faults: [selective_send]
  description: Any progress resets the suspicion timer, so a leader can leave one client's request out for ever.
  trigger: Let a faulty leader order a trickle of other requests while ignoring one that every correct node has received.
