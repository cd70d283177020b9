package main

import (
	"fmt"

	"agora/sdk"
	"github.com/cometbft/cometbft/libs/log"
)

type logger struct{}

func (logger) Debug(message string, pairs ...any) { write("DEBUG", message, pairs) }
func (logger) Info(message string, pairs ...any)  { write("INFO", message, pairs) }
func (logger) Warn(message string, pairs ...any)  { write("WARN", message, pairs) }
func (l logger) With(...any) log.Logger           { return l }

// Error also gets the panics that the consensus routine recovers from.
func (logger) Error(message string, pairs ...any) {
	if message == "CONSENSUS FAILURE!!!" {
		sdk.Fatal(fmt.Sprint(pairs[1]))
	}
	write("ERROR", message, pairs)
}

func write(level, message string, pairs []any) {
	for i := 0; sdk.Tracing() && i+1 < len(pairs); i += 2 {
		message += fmt.Sprintf(", %v: %.100s", pairs[i], fmt.Sprint(pairs[i+1]))
	}
	sdk.Log(level, message)
}
