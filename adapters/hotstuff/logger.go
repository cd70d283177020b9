package main

import (
	"fmt"

	"agora/sdk"
)

// A logger is silent. Like the library's in production, it goes on after a DPanic.
type logger struct{}

func (logger) Debug(...any)           {}
func (logger) Debugf(string, ...any)  {}
func (logger) Info(...any)            {}
func (logger) Infof(string, ...any)   {}
func (logger) Warn(...any)            {}
func (logger) Warnf(string, ...any)   {}
func (logger) Error(...any)           {}
func (logger) Errorf(string, ...any)  {}
func (logger) DPanic(...any)          {}
func (logger) DPanicf(string, ...any) {}

func (logger) Panic(args ...any)                 { sdk.Fatal(fmt.Sprint(args...)) }
func (logger) Panicf(format string, args ...any) { sdk.Fatal(fmt.Sprintf(format, args...)) }
func (logger) Fatal(args ...any)                 { sdk.Fatal(fmt.Sprint(args...)) }
func (logger) Fatalf(format string, args ...any) { sdk.Fatal(fmt.Sprintf(format, args...)) }
