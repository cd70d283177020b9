package sdk

import (
	"crypto/ed25519"
	"io"
	"math"
	"math/rand"
	"reflect"
	"slices"
	"testing"
	"time"
)

type note struct {
	Number    int32
	Signature []byte
}

// A talker sends the next number to everyone on each tick, and keeps what it hears.
type talker struct {
	*Node
	said  int32
	heard *[8][8][]note
}

func (t *talker) Submit(Request)  {}
func (t *talker) Connect(peer ID) { t.heard[t.ID][peer] = append(t.heard[t.ID][peer], note{}) }

func (t *talker) Receive(from ID, body any) {
	t.heard[t.ID][from] = append(t.heard[t.ID][from], *body.(*note))
}

func (t *talker) Resign(body any) {
	body.(*note).Signature = ed25519.Sign(t.PrivateKey(), []byte{byte(body.(*note).Number)})
}

func (t *talker) Tick(bool) {
	t.said++
	for to := ID(1); to <= t.Setup.Nodes; to++ {
		if to != t.ID {
			t.Send(Message{To: to, Kind: 1, Body: &note{Number: int32(t.ID)*10_000 + t.said}})
		}
	}
}

// n4 is faulty, and n5 is its twin.
var withTwin = Setup{Nodes: 5, Voters: 0b11110, Faulty: 0b10000}

func talk(manifest Manifest, ops ...op) (*world, *[8][8][]note) {
	heard := new([8][8][]note)
	manifest.Family, manifest.Operations = ByzantineFamily, []Operation{Crash}
	manifest.Fields = []Field{FieldOf(1, "number", func(n *note) *int32 { return &n.Number })}
	s := &server{trace: trace{out: io.Discard}, ops: ops, library: libraryOf(Adapter[struct{}, Replica]{
		Manifest: manifest,
		Start:    func(n *Node, _ *struct{}) Replica { return &talker{Node: n, heard: heard} },
		Copy:     func(body any) any { copied := *body.(*note); return &copied },
	}, func(_ *Node, start func() Replica) Replica { return start() })}
	s.run(withTwin)
	return s.world, heard
}

func lie(node ID, field int, value Replacement, flags mutation) op {
	return op{kind: mutate, node: node, group: 0b10, messageKind: 1, mutation: uint32(field) | uint32(value)<<8 | uint32(flags)}
}

var talks, arrives = op{kind: tick, count: 1}, op{kind: settle}

func numbers(notes []note) (all []int32) {
	for _, n := range notes {
		all = append(all, n.Number)
	}
	return all
}

func TestOnlyAFaultyNodeOrItsTwinLiesAndOnlyToThoseNamed(t *testing.T) {
	ops := []op{lie(2, 1, empty, 0), lie(3, 0, empty, 0), lie(4, 1, next, besideOriginal), lie(5, 0, empty, 0)}
	_, heard := talk(Manifest{}, append(ops, talks, arrives)...)
	got := [][]int32{numbers(heard[1][2]), numbers(heard[1][3]), numbers(heard[1][4]), numbers(heard[1][5]), numbers(heard[2][4])}
	if want := [][]int32{{20_001}, {30_001}, {40_001, 40_002}, nil, {40_001}}; !reflect.DeepEqual(got, want) {
		t.Fatal(got)
	}
}

func TestATwinSignsItsLieWithTheFaultyKey(t *testing.T) {
	_, heard := talk(Manifest{}, lie(5, 1, empty, resigned), talks, arrives)
	if !ed25519.Verify(PublicKey(4), []byte{0}, heard[1][5][0].Signature) {
		t.Fatal(heard[1][5])
	}
}

func TestNoKeyIsHandedOutWhileAnotherNodeActs(t *testing.T) {
	w, _ := talk(Manifest{})
	defer func() {
		if recover() == nil {
			t.Fatal("n5 got the key of n1")
		}
	}()
	(&Node{ID: 1, Setup: withTwin, world: w}).PrivateKey()
}

func TestAnEarlierValueIsOneThatTheLiarHasSeen(t *testing.T) {
	deaf := op{kind: cut, node: 4, direction: inwards}
	ops := []op{deaf, talks, arrives, lie(4, 1, earlier, 0), talks, arrives}
	if _, heard := talk(Manifest{}, ops...); !slices.Equal(numbers(heard[1][4]), []int32{40_001, 40_001}) {
		t.Fatal(heard[1][4])
	}
}

func TestOnlyALastingMutationOutlivesHealing(t *testing.T) {
	_, heard := talk(Manifest{}, lie(4, 0, empty, lasting), lie(5, 0, empty, 0), op{kind: recovery, count: 2})
	if len(heard[1][4]) != 0 || len(heard[1][5]) != 2 {
		t.Fatal(heard[1])
	}
}

func TestWithNoDiskOnlyAFaultyNodeRestarts(t *testing.T) {
	ops := []op{talks, arrives, {kind: Crash, node: 2}, {kind: Crash, node: 4}}
	ops = append(ops, op{kind: restart, node: 2}, op{kind: restart, node: 4}, talks, arrives)
	_, heard := talk(Manifest{Volatile: true}, ops...)
	if heard[1][2][1].Number != 20_002 || heard[1][4][1].Number != 40_001 {
		t.Fatal(heard[1])
	}
}

func TestHealingGoesOnWithoutAFaultyNodeThatFailsToStart(t *testing.T) {
	w, heard := talk(Manifest{})
	w.start = func(n *Node) Replica {
		n.crashed = n.Setup.IsFaulty(n.ID)
		return &talker{Node: n, heard: heard}
	}
	if w.recover(1, 0, false); len(heard[1][2]) != 1 || len(heard[1][4]) != 0 {
		t.Fatal(heard[1])
	}
}

func TestAClusterBeyondTheToleranceIsRefused(t *testing.T) {
	w, _ := talk(Manifest{})
	for setup, isAdmitted := range map[Setup]bool{
		withTwin: true,
		{Nodes: 7, Voters: 0b11111110, Faulty: 0b110}: true,
		{Nodes: 6, Voters: 0b1111110, Faulty: 0b110}:  false,
		{Nodes: 3, Voters: 0b1110, Faulty: 0b10}:      false,
		{Nodes: 6, Voters: 0b11110, Faulty: 0b10}:     false,
		{Nodes: 5, Voters: 0b11110, Faulty: 0b100000}: false,
	} {
		if err := w.admit(setup); (err == nil) != isAdmitted {
			t.Error(setup, err)
		}
	}
}

// A zero in what was heard marks a new connection.
func TestAnOrderedLinkLosesAMessageOnlyWhenItBreaks(t *testing.T) {
	gaps := 0
	for seed := int64(0); seed < 200; seed++ {
		rng := rand.New(rand.NewSource(seed))
		var ops []op
		for i := 0; i < 60; i++ {
			kinds := []Operation{tick, tick, tick, settle, settle, cut, cut, heal, reset, drop, deliver}
			ops = append(ops, op{kind: kinds[rng.Intn(len(kinds))], node: ID(rng.Intn(6)), peer: ID(rng.Intn(6)), count: 1})
		}
		w, heard := talk(Manifest{OrderedLinks: true}, append(ops, op{kind: recovery, count: 2})...)
		for to := range heard {
			for _, notes := range heard[to] {
				for i, last := 1, int32(0); i < len(notes); i++ {
					before, now := notes[i-1].Number, notes[i].Number
					if now != 0 && (now <= last || before != 0 && now != before+1) {
						t.Fatalf("seed %d: n%d heard %v", seed, to, numbers(notes))
					}
					gaps += int(flag(last != 0 && now > last+1))
					last = max(last, now)
				}
			}
		}
		if w.net.inFlight.len() > 0 {
			t.Fatalf("seed %d: healing left messages in flight", seed)
		}
	}
	if gaps == 0 {
		t.Fatal("no reset lost anything")
	}
}

func TestEachReplacementOfEachType(t *testing.T) {
	noon := time.Date(2000, time.January, 1, 12, 0, 0, 0, time.UTC)
	end := time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		old   any
		wants map[Replacement]any
	}{
		{int32(5), map[Replacement]any{next: int32(6), previous: int32(4), empty: int32(0), largest: int32(math.MaxInt32), smallest: int32(math.MinInt32)}},
		{uint8(5), map[Replacement]any{next: uint8(6), previous: uint8(4), empty: uint8(0), largest: uint8(255)}},
		{true, map[Replacement]any{next: false}},
		{[]byte{1, 2}, map[Replacement]any{next: []byte{1, 3}, empty: []byte(nil)}},
		{[]int{1, 2, 3}, map[Replacement]any{previous: []int{1, 2}, repeated: []int{1, 2, 1}, empty: []int(nil)}},
		{[]int{1}, map[Replacement]any{previous: []int{}, repeated: []int{1, 1}, empty: []int(nil)}},
		{&noon, map[Replacement]any{empty: (*time.Time)(nil)}},
		{time.Time{}, map[Replacement]any{next: time.Time{}.Add(time.Minute), previous: time.Time{}, empty: time.Time{}, largest: end}},
		{noon, map[Replacement]any{
			next: noon.Add(time.Minute), previous: noon.Add(-time.Minute), empty: time.Time{},
			largest: end,
		}},
	} {
		old := reflect.ValueOf(c.old)
		for _, r := range replacementsFor(old.Type()) {
			value := reflect.New(old.Type()).Elem()
			if value.Set(old); old.Kind() == reflect.Slice {
				value.Set(reflect.AppendSlice(reflect.Zero(old.Type()), old))
			}
			if r == earlier {
				continue
			}
			if r.replace(value); !reflect.DeepEqual(value.Interface(), c.wants[r]) {
				t.Errorf("%v, replacement %d: %v", c.old, r, value)
			}
		}
	}
}
