package verify

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// A Status is the outcome of a check.
type Status string

// The outcomes. A check is skipped if there is nothing to compare with.
const (
	Passed  Status = "ok"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// maxListed bounds the faults that a check spells out; all are counted.
const maxListed = 20

// A Check is one kind of scrutiny.
type Check struct {
	Name   string   `json:"name"`
	Status Status   `json:"status"`
	Detail string   `json:"detail"`
	Faults []string `json:"faults"` // the first few, in the order of the file
}

// Err returns nil, or the first fault with a count of the others.
func (c Check) Err() error {
	switch {
	case c.Status != Failed:
		return nil
	case len(c.Faults) == 1:
		return errors.New(c.Faults[0])
	}
	return fmt.Errorf("%s (%s in all)", c.Faults[0], c.Detail)
}

// A Component counts the parameters of a component, or of the proposal head.
type Component struct {
	Name       string `json:"name"`
	Parameters int    `json:"parameters"`
}

// A Result is all that [Run] found.
type Result struct {
	File       string      `json:"file"`
	OK         bool        `json:"ok"`
	Components []Component `json:"components"`
	Checks     []Check     `json:"checks"`
	Warnings   []string    `json:"warnings"` // what is sound, but may keep NInfer from starting
}

// Unreadable returns the result for a file that could not be opened as an artifact.
func Unreadable(name string, err error) *Result {
	return &Result{File: name, Components: []Component{}, Warnings: []string{}, Checks: []Check{{checkStructure, Failed, "1 fault", []string{err.Error()}}}}
}

// Write prints a line for each check and each listed fault.
func (r *Result) Write(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, c := range r.Checks {
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.Name, c.Status, c.Detail)
		for _, f := range c.Faults {
			fmt.Fprintf(table, "\t\t%s\n", strings.ReplaceAll(f, "\n", "\n\t\t"))
		}
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(table, "warning: %s\n", warning)
	}
	return table.Flush()
}
