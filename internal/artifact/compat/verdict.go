// Package compat says which engines will run an artifact, and why not.
//
// [Check] needs only a directory, so a plan gets the verdict that its artifact
// will. What each engine accepts is data, in rules.yaml; the code here knows
// kinds of rule and no engine.
package compat

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"ninferkit/internal/suggest"
)

// A Status says whether an engine runs something.
type Status string

// The statuses, from the best.
const (
	Runs       Status = "runs"
	Unverified Status = "not verified"
	Refused    Status = "refused"
)

func worse(a, b Status) Status {
	if a == Refused || b == Runs {
		return a
	}
	return b
}

// A Verdict judges one artifact.
type Verdict struct {
	Engines  []Engine  `json:"engines"`
	Features []Feature `json:"fork_features"`
}

// An Engine has the worst status of its components.
type Engine struct {
	ID         string      `json:"id"`
	Title      string      `json:"title"`
	Status     Status      `json:"status"`
	Components []Component `json:"components"`
}

// A Component is judged by itself, since an engine loads only those it is asked
// for. The proposal head counts as one.
type Component struct {
	Name    string   `json:"name"`
	Status  Status   `json:"status"`
	Reasons []string `json:"reasons"`
}

// A Feature is something that only a fork has, and that the artifact makes use of.
type Feature struct {
	Engine string `json:"engine"`
	Name   string `json:"name"`
	Needed bool   `json:"needed"` // otherwise other engines run without it
}

// EngineIDs lists the engines that a verdict covers.
func EngineIDs() (ids []string) {
	for _, e := range rules().Engines {
		ids = append(ids, e.ID)
	}
	return ids
}

// CheckEngineID reports whether id names an engine.
func CheckEngineID(id string) error {
	if ids := EngineIDs(); !slices.Contains(ids, id) {
		return fmt.Errorf("unknown engine %q (known: %s)%s", id, strings.Join(ids, ", "), suggest.Hint(id, ids))
	}
	return nil
}

// Require returns an error with the reasons, unless the engine is known to run
// every component.
func (v Verdict) Require(id string) error {
	for _, e := range v.Engines {
		if e.ID == id && e.Status != Runs {
			will := map[Status]string{Refused: "will not", Unverified: "is not known to"}[e.Status]
			return fmt.Errorf("%s %s run all of this artifact:\n  %s", e.Title, will, strings.Join(e.reasons(), "\n  "))
		}
	}
	return CheckEngineID(id)
}

func (e Engine) reasons() (lines []string) {
	for _, c := range e.Components {
		for _, reason := range c.Reasons {
			lines = append(lines, fmt.Sprintf("%s: %s", c.Name, reason))
		}
		if c.Name == textComponent && c.Status == Refused {
			break // nothing else matters
		}
	}
	return lines
}

// Write prints a table of engines by component, then the reasons and the fork features.
func (v Verdict) Write(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "ENGINE")
	for _, c := range v.Engines[0].Components {
		fmt.Fprint(table, "\t", strings.ToUpper(c.Name))
	}
	titles := map[string]string{}
	for _, e := range v.Engines {
		titles[e.ID] = e.Title
		fmt.Fprint(table, "\n", e.Title)
		for _, c := range e.Components {
			fmt.Fprint(table, "\t", c.Status)
		}
	}
	fmt.Fprintln(table)
	v.writeReasons(table)
	for i, f := range v.Features {
		if i == 0 {
			fmt.Fprintln(table, "\nFork features:")
		}
		fmt.Fprintf(table, "  %s: %s (%s)\n", map[bool]string{true: "needed", false: "optional"}[f.Needed], f.Name, titles[f.Engine])
	}
	return table.Flush()
}

// writeReasons gives neighbours with the same reasons one heading.
func (v Verdict) writeReasons(w io.Writer) {
	var titles []string
	for i, e := range v.Engines {
		titles = append(titles, e.Title)
		reasons := e.reasons()
		if i+1 < len(v.Engines) && slices.Equal(reasons, v.Engines[i+1].reasons()) {
			continue
		}
		if len(reasons) > 0 {
			fmt.Fprintf(w, "\n%s:\n  %s\n", strings.Join(titles, "; "), strings.Join(reasons, "\n  "))
		}
		titles = nil
	}
}
