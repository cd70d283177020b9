// Reaches into a library's private state, which any revision may rename.

package sdk

import (
	"fmt"
	"reflect"
	"strings"
)

// PrivateField follows a path of field names from a pointer to a struct.
func PrivateField(owner any, path ...string) reflect.Value {
	v := reflect.ValueOf(owner)
	for _, name := range path {
		if v = reflect.Indirect(v); v.Kind() == reflect.Struct {
			v = v.FieldByName(name)
		} else {
			v = reflect.Value{}
		}
		if !v.IsValid() {
			Misfit(fmt.Sprintf("%T has no field %s", owner, strings.Join(path, ".")))
		}
	}
	return v
}

// Misfit ends the adapter with one sentence, where the library lacks something that it needs.
func Misfit(lack string) {
	check(fmt.Errorf("the adapter does not fit this revision: %s. Copy the adapter, change it to match, "+
		"and name the copy in the catalog", lack))
}
