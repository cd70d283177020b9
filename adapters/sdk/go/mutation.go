// Mutations: what a faulty node does to its messages as they leave.

package sdk

import (
	"reflect"
	"slices"
)

// How far back a faulty node looks for an earlier value, in messages.
const recalled = 256

// A Signer is a replica that can sign a message of its own once a field of it has changed.
type Signer interface {
	// Resign works on the body in place, with the node's PrivateKey. It must not block.
	Resign(body any)
}

// A mutation is the last word of a Mutate operation. Field 0 is the whole message, which can be an
// earlier one, repeated, or empty, and then is not sent.
type mutation uint32

func (m mutation) field() int         { return int(uint8(m)) }
func (m mutation) value() Replacement { return Replacement(m >> 8) }
func (m mutation) withholds() bool    { return m.field() == 0 && m.value() == empty }

// age counts back through the earlier values, from 0.
func (m mutation) age() int { return int(uint8(m >> 16)) }

const (
	resigned mutation = 1 << (24 + iota)
	besideOriginal
	lasting
)

// canMutate keeps correct nodes correct, and a mutation within what the manifest offers.
func (w *world) canMutate(o *op) bool {
	m, fields := mutation(o.mutation), w.manifest.Fields
	if !w.setup.IsFaulty(o.node) || m.field() > len(fields) {
		return false
	}
	if m.field() > 0 {
		return fields[m.field()-1].Message == o.messageKind && slices.Contains(fields[m.field()-1].Values, m.value())
	}
	hasFields := slices.ContainsFunc(fields, func(f Field) bool { return f.Message == o.messageKind })
	return m.withholds() || hasFields && (m.value() == earlier || m.value() == repeated)
}

func (w *world) endMutations() {
	w.mutations = slices.DeleteFunc(w.mutations, func(o op) bool { return mutation(o.mutation)&lasting == 0 })
}

// remember keeps what a faulty node has sent or received. That is all that it can copy from.
func (w *world) remember(id ID, p packet) {
	if w.setup.Faulty != 0 && w.setup.IsFaulty(id) {
		w.seen[id] = append(w.seen[id], p)
	}
}

// handOverMutated applies the mutations in force, and says whether anything arrived.
func (w *world) handOverMutated(p packet) bool {
	var inForce []mutation
	for _, o := range w.mutations {
		if o.node == p.from && Set(o.group).Has(p.to) && (o.messageKind == 0 || o.messageKind == p.kind) {
			inForce = append(inForce, mutation(o.mutation))
		}
	}
	if at := slices.IndexFunc(inForce, mutation.withholds); at >= 0 {
		w.trace.recordText(eventMutate, p.from, uint64(p.number), uint32(inForce[at]), "")
		return false
	}
	changed, copies, flags := p, 1, mutation(0)
	for _, m := range inForce {
		body, text := w.mutated(changed, m)
		if body == nil {
			continue
		}
		if m&^flags&besideOriginal != 0 && w.isUp(p.to) {
			w.handOver(p)
		}
		changed.body, flags = body, flags|m
		w.trace.recordText(eventMutate, p.from, uint64(p.number), uint32(m), text)
		if m.field() == 0 && m.value() == repeated {
			copies = 2
		}
	}
	for ; copies > 0 && w.isUp(p.to); copies-- {
		w.handOver(changed)
	}
	return true
}

// mutated gives a new body and the words for its change, or nil if nothing would change.
func (w *world) mutated(p packet, m mutation) (body any, text string) {
	if m.field() == 0 && m.value() == earlier {
		ofKind := func(other packet) reflect.Value {
			if other.kind != p.kind {
				return reflect.Value{}
			}
			return reflect.ValueOf(other.body)
		}
		old, _ := w.earlierPacket(p, m.age(), ofKind)
		return old.body, ""
	} else if m.field() == 0 {
		return p.body, ""
	}
	field := &w.manifest.Fields[m.field()-1]
	body = w.copy(p.body)
	before, place := field.in(p.body), field.in(body)
	if !place.IsValid() {
		return nil, ""
	}
	valueIn := func(other packet) reflect.Value { return w.namesake(field, before.Type(), other) }
	if m.value() != earlier {
		m.value().replace(place)
	} else if old, found := w.earlierPacket(p, m.age(), valueIn); found {
		old.body = w.copy(old.body)
		place.Set(valueIn(old))
	}
	if reflect.DeepEqual(place.Interface(), field.in(w.copy(p.body)).Interface()) {
		return nil, ""
	}
	if shown(before) != shown(place) {
		text = "from " + shown(before) + " to " + shown(place)
	}
	if m&resigned != 0 && !field.Signature {
		w.resign(p.sender, body)
	}
	return body, text
}

// namesake finds a field of the same name and type in a packet of any kind.
func (w *world) namesake(field *Field, of reflect.Type, p packet) reflect.Value {
	for i := range w.manifest.Fields {
		if other := &w.manifest.Fields[i]; other.Message == p.kind && other.Name == field.Name {
			if value := other.in(p.body); value.IsValid() && value.Type() == of {
				return value
			}
		}
	}
	return reflect.Value{}
}

// earlierPacket goes back through what p's sender has seen, past `age` values other than p's own.
// If there are fewer, it stops at the oldest.
func (w *world) earlierPacket(p packet, age int, valueIn func(packet) reflect.Value) (old packet, found bool) {
	values := []any{valueIn(p).Interface()}
	seen := w.seen[p.from]
	for i := len(seen) - 1; i >= max(len(seen)-recalled, 0) && len(values) < age+2; i-- {
		value := valueIn(seen[i])
		isSame := func(other any) bool { return reflect.DeepEqual(other, value.Interface()) }
		if value.IsValid() && !slices.ContainsFunc(values, isSame) {
			values, old, found = append(values, value.Interface()), seen[i], true
		}
	}
	return old, found
}

func (w *world) resign(sender *Node, body any) {
	var replica any = sender.replica
	if sender.bubble != nil {
		replica = sender.bubble.replica
	}
	if signer, ok := replica.(Signer); ok {
		w.acting, w.resigning = sender, true
		signer.Resign(body)
		w.resigning = false
	}
}
