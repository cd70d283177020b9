package fuzz

import (
	"fmt"
	"hash/crc32"
	"math"
	"os"
)

// agoraSeed stands in for testing.F.Add: it writes the seed as a corpus file.
func agoraSeed(values ...interface{}) {
	folder := os.Getenv("AGORA_SEEDS")
	if folder == "" {
		return
	}
	entry := "go test fuzz v1\n"
	for _, value := range values {
		switch value := value.(type) {
		case []byte:
			entry += fmt.Sprintf("[]byte(%q)\n", value)
		case string:
			entry += fmt.Sprintf("string(%q)\n", value)
		case float64:
			entry += fmt.Sprintf("math.Float64frombits(%#x)\n", math.Float64bits(value))
		case float32:
			entry += fmt.Sprintf("math.Float32frombits(%#x)\n", math.Float32bits(value))
		default:
			entry += fmt.Sprintf("%T(%v)\n", value, value)
		}
	}
	name := fmt.Sprintf("%s/seed-%08x", folder, crc32.ChecksumIEEE([]byte(entry)))
	if err := os.WriteFile(name, []byte(entry), 0o644); err != nil {
		panic(err)
	}
}
