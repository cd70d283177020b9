// The one hook into private state: the library draws its election timeout from a source that cannot
// be seeded. It is only ever set to a value that the library could have drawn.

package main

import (
	"reflect"

	"agora/sdk"
	raft "go.etcd.io/raft/v3"
)

var timeoutPath = findTimeout()

func electionTimeout(raw *raft.RawNode) *int {
	return (*int)(reflect.ValueOf(raw).Elem().FieldByIndex(timeoutPath).Addr().UnsafePointer())
}

// findTimeout goes by no name: it is the one number that differs between two nodes made alike.
func findTimeout() []int {
	newNode := func() reflect.Value {
		config := configure(sdk.Setup{})
		config.ID, config.Storage, config.ElectionTick = 1, raft.NewMemoryStorage(), 1<<29
		raw, err := raft.NewRawNode(config)
		must(err)
		return reflect.ValueOf(raw)
	}
	paths := differingInts(newNode(), newNode(), nil)
	if len(paths) != 1 {
		sdk.Misfit("a new RawNode has no single int that holds its random election timeout")
	}
	return paths[0]
}

func differingInts(a, b reflect.Value, path []int) (paths [][]int) {
	const maxDepth = 4
	a, b = reflect.Indirect(a), reflect.Indirect(b)
	if a.Kind() == reflect.Int && b.IsValid() && a.Int() != b.Int() {
		return [][]int{path}
	}
	for i := 0; a.Kind() == reflect.Struct && b.IsValid() && len(path) < maxDepth && i < a.NumField(); i++ {
		paths = append(paths, differingInts(a.Field(i), b.Field(i), append(path[:len(path):len(path)], i))...)
	}
	return paths
}
