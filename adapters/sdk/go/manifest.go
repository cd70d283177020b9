package sdk

// ByzantineFamily is the Family of the protocols that tolerate faulty nodes.
const ByzantineFamily = "bft"

// A Manifest tells Agora what an adapter offers. Stored schedules hold its numbers, so a number
// must keep its meaning.
type Manifest struct {
	// Family is "raft", ByzantineFamily, LeaderlessFamily, or empty for the shared checks alone.
	Family string `json:"family,omitempty"`
	// Messages are numbered from 1 to 31.
	Messages map[uint8]string `json:"messages,omitempty"`
	// A node starts in state 0. Schedules look for the state named "leader".
	States map[uint8]string `json:"states,omitempty"`
	// Options are numbered from 0 to 31.
	Options map[uint8]Option `json:"options,omitempty"`
	// Operations lists the optional ones that the adapter supports.
	Operations []Operation `json:"operations,omitempty"`
	// Stages can be slowed down.
	Stages Stages `json:"stages,omitempty"`
	// JointChanges allows changes of several nodes at once.
	JointChanges bool `json:"joint_changes,omitempty"`
	// MembersOnAppend is set if a membership takes effect before it is decided.
	MembersOnAppend bool `json:"members_on_append,omitempty"`
	// LeaderReads is set if only a leader serves reads.
	LeaderReads bool `json:"leader_reads,omitempty"`
	// Logs is set if nodes report their logs, for all of Raft's rules.
	Logs bool `json:"logs,omitempty"`
	// LeaseTicks bounds how long a leader may lead without hearing from a quorum.
	LeaseTicks uint32 `json:"lease_ticks,omitempty"`
	// OrderedLinks is set if the library takes a message on a live connection as delivered.
	OrderedLinks bool `json:"ordered_links,omitempty"`
	// Volatile is set if nodes store nothing. Only a faulty one may then restart.
	Volatile bool `json:"volatile,omitempty"`
	// ChosenLeaders is set if the library asks the Node for each round's Leader.
	ChosenLeaders bool `json:"chosen_leaders,omitempty"`
	// There must be more than NodesPerFault voters for each faulty one. It is 3 unless set.
	NodesPerFault uint8 `json:"nodes_per_fault,omitempty"`
	// Fields lists the parts of messages that a faulty node can change.
	Fields []Field `json:"fields,omitempty"`
	// AlwaysOn has the bits of Setup.Options that every new schedule sets. A correction of the
	// adapter goes behind one, so that stored schedules replay as they did.
	AlwaysOn uint32 `json:"always_on,omitempty"`
	// OneClock has a bit for each option under which time passes on all nodes together.
	OneClock uint32 `json:"one_clock,omitempty"`
	// Usual has a bit for each option that ordinary deployments have on.
	Usual uint32 `json:"usual,omitempty"`
	// Caveats holds the library's own warnings, under "lost_request" or "joint_exit".
	Caveats map[string]string `json:"caveats,omitempty"`
	// Speed is roughly how many schedules run in a CPU-second. It sizes the search's budgets.
	Speed uint32 `json:"speed,omitempty"`
}

// An Option is a setting of the library that a schedule may turn on.
type Option struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// An Operation is a kind of step in a schedule.
type Operation uint8

// The unexported ones, and Write, follow from the rest of the manifest.
const (
	deliver Operation = iota + 1
	drop
	deliverLate
	Duplicate
	settle
	tick
	timeout
	cut
	heal
	Crash
	restart
	stall
	resume
	work
	Write
	Read
	ChangeMembers
	Transfer
	Compact
	Unreachable
	RequestSnapshot
	ForgetLeader
	recovery
	CrashInWrite
	Elapse
	round
	mutate
	reset
	Campaign
	RetryRead
	Combine
)

var optional = [...]string{
	Duplicate: "duplicate", Crash: "crash", Read: "read", ChangeMembers: "change",
	Transfer: "transfer", Compact: "compact", Unreachable: "unreachable",
	RequestSnapshot: "request_snapshot", ForgetLeader: "forget_leader",
	CrashInWrite: "crash_in_write", Elapse: "elapse",
	Campaign: "campaign", RetryRead: "retry_read", Combine: "combine",
}

func (o Operation) MarshalText() ([]byte, error) { return []byte(optional[o]), nil }

// offers has a bit for each operation that the adapter supports.
func (m *Manifest) offers() (bits uint32) {
	for kind, name := range optional[:round] {
		if name == "" {
			bits |= 1 << kind
		}
	}
	for _, kind := range m.Operations {
		bits |= 1 << kind
	}
	if m.Family == ByzantineFamily {
		bits = bits&^(1<<Write) | 1<<round | 1<<mutate
	}
	if m.OrderedLinks {
		bits = bits&^(1<<deliver|1<<drop|1<<deliverLate|1<<Duplicate) | 1<<reset
	}
	return bits
}

// leaderState is the number of the state named "leader", or -1.
func (m *Manifest) leaderState() int {
	for number, name := range m.States {
		if name == "leader" {
			return int(number)
		}
	}
	return -1
}
