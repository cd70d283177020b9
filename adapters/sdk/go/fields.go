// The fields of a message, and the values that a faulty node can put in them.

package sdk

import (
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"time"
)

// A Field is a part of one kind of message. Fields are numbered from 1 in the manifest's order, and
// stored schedules hold the numbers, so a new one goes last.
type Field struct {
	Message uint8  `json:"message"`
	Name    string `json:"name"`
	// Signature is set if the message is never signed again after this field has changed.
	Signature bool          `json:"signature,omitempty"`
	Values    []Replacement `json:"values"`
	locate    func(body any) any
}

// FieldOf declares a field. `locate` points into a body. If it goes through a nil pointer or past
// the end of a slice, that message has no such field. Fields of one name and type share their
// earlier values.
func FieldOf[Body, Value any](message uint8, name string, locate func(Body) *Value) Field {
	values := replacementsFor(reflect.TypeOf(new(Value)).Elem())
	return Field{message, name, false, values, func(body any) any { return locate(body.(Body)) }}
}

// SignatureOf declares a field that holds the sender's signature, or names its signer.
func SignatureOf[Body, Value any](message uint8, name string, locate func(Body) *Value) Field {
	field := FieldOf(message, name, locate)
	field.Signature = true
	return field
}

// in gives the field's place in a body, which is not valid if the body has none.
func (f *Field) in(body any) (place reflect.Value) {
	defer func() {
		cause := recover()
		_, isWrongBody := cause.(*runtime.TypeAssertionError)
		if _, isAbsent := cause.(runtime.Error); cause != nil && (isWrongBody || !isAbsent) {
			panic(cause)
		}
	}()
	return reflect.ValueOf(f.locate(body)).Elem()
}

// A Replacement says what takes the place of a value.
type Replacement uint8

const (
	next Replacement = iota + 1
	previous
	earlier
	empty
	repeated
	largest
	smallest
)

func (r Replacement) MarshalText() ([]byte, error) {
	return []byte([...]string{"", "next", "previous", "earlier", "empty", "repeated", "largest", "smallest"}[r]), nil
}

func replacementsFor(t reflect.Type) []Replacement {
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return []Replacement{next, previous, earlier, empty, largest, smallest}
	case zero.CanUint(), t == reflect.TypeOf(time.Time{}):
		return []Replacement{next, previous, earlier, empty, largest}
	case t.Kind() == reflect.Bool:
		return []Replacement{next}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return []Replacement{next, earlier, empty}
	case t.Kind() == reflect.Slice:
		return []Replacement{previous, earlier, empty, repeated}
	}
	return []Replacement{earlier, empty}
}

// replace makes any replacement that the value's type has, other than `earlier`.
func (r Replacement) replace(v reflect.Value) {
	step := 1
	if r == previous {
		step = -1
	}
	moment, isTime := v.Interface().(time.Time)
	switch {
	case r == empty:
		v.SetZero()
	case isTime && r == largest:
		v.Set(reflect.ValueOf(time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)))
	case isTime:
		// Wire formats hold no other years.
		if moved := moment.Add(time.Duration(step) * time.Minute).UTC(); moved.Year() >= 1 && moved.Year() <= 9999 {
			v.Set(reflect.ValueOf(moved))
		}
	case v.CanInt() && r == largest:
		v.SetInt(math.MaxInt64 >> (64 - v.Type().Bits()))
	case v.CanInt() && r == smallest:
		v.SetInt(math.MinInt64 >> (64 - v.Type().Bits()))
	case v.CanInt():
		v.SetInt(v.Int() + int64(step))
	case v.CanUint() && r == largest:
		v.SetUint(math.MaxUint64)
	case v.CanUint():
		v.SetUint(v.Uint() + uint64(step))
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Len() == 0:
	case r == next:
		bytes := slices.Clone(v.Bytes())
		bytes[len(bytes)-1]++
		v.SetBytes(bytes)
	case r == previous:
		v.SetLen(v.Len() - 1)
	default:
		// The first element takes the place of the last, so that a count of them stays right.
		v.Set(reflect.Append(v.Slice(0, max(v.Len()-1, 1)), v.Index(0)))
	}
}

// shown is how a report writes a value, or "" for one that is too long to write.
func shown(v reflect.Value) string {
	if moment, isTime := v.Interface().(time.Time); isTime {
		return moment.UTC().Format("2006-01-02 15:04:05.999")
	}
	switch {
	case v.CanInt(), v.CanUint(), v.Kind() == reflect.Bool:
		return fmt.Sprint(v.Interface())
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		return fmt.Sprintf("%d of them", v.Len())
	}
	return ""
}
