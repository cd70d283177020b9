package main

import (
	"fmt"

	"agora/sdk"
)

// Like the library's in production, a logger goes on after a DPanic.
type logger struct{}

func (logger) Debug(args ...any)                  { sdk.Log("DEBUG", args...) }
func (logger) Debugf(format string, args ...any)  { sdk.Logf("DEBUG", format, args...) }
func (logger) Info(args ...any)                   { sdk.Log("INFO", args...) }
func (logger) Infof(format string, args ...any)   { sdk.Logf("INFO", format, args...) }
func (logger) Warn(args ...any)                   { sdk.Log("WARN", args...) }
func (logger) Warnf(format string, args ...any)   { sdk.Logf("WARN", format, args...) }
func (logger) Error(args ...any)                  { sdk.Log("ERROR", args...) }
func (logger) Errorf(format string, args ...any)  { sdk.Logf("ERROR", format, args...) }
func (logger) DPanic(args ...any)                 { sdk.Log("DPANIC", args...) }
func (logger) DPanicf(format string, args ...any) { sdk.Logf("DPANIC", format, args...) }

func (logger) Panic(args ...any)                 { sdk.Fatal(fmt.Sprint(args...)) }
func (logger) Panicf(format string, args ...any) { sdk.Fatal(fmt.Sprintf(format, args...)) }
func (logger) Fatal(args ...any)                 { sdk.Fatal(fmt.Sprint(args...)) }
func (logger) Fatalf(format string, args ...any) { sdk.Fatal(fmt.Sprintf(format, args...)) }
