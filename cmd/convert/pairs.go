package main

import (
	"errors"
	"fmt"
	"strings"
)

// pairs is the value of a repeatable NAME=VALUE flag.
type pairs map[string]string

func (p pairs) Set(text string) error {
	name, value, _ := strings.Cut(text, "=")
	switch {
	case name == "" || value == "":
		return errors.New("write it as NAME=VALUE")
	case p[name] != "":
		return fmt.Errorf("%s is given twice", name)
	}
	p[name] = value
	return nil
}

// String gives the default that the help shows, and there is none.
func (pairs) String() string { return "" }
