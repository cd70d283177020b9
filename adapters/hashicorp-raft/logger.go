package main

import (
	"bytes"

	"agora/sdk"
	"github.com/hashicorp/go-hclog"
)

func newLogger() hclog.Logger {
	if !sdk.Tracing() {
		return hclog.NewNullLogger()
	}
	return hclog.New(&hclog.LoggerOptions{Level: hclog.Debug, Output: logLines{}})
}

type logLines struct{}

// Write takes a line such as "TIME [INFO]  text".
func (logLines) Write(line []byte) (int, error) {
	_, rest, _ := bytes.Cut(line, []byte("["))
	level, text, _ := bytes.Cut(rest, []byte("]"))
	sdk.Log(string(level), string(bytes.TrimSpace(text)))
	return len(line), nil
}
