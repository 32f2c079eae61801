// Package lock reads, writes and compares lock files, which record what went
// into a build and what came out. The form is described in docs/publishing.md.
package lock

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ninferkit/internal/ordered"
)

// Version changes only when a member is removed or changes its meaning.
const Version = 1

// A Lock records one build. It holds no path and no time, so it can be kept
// under version control.
type Lock struct {
	Version   int              `json:"lock_version"`
	Converter string           `json:"converter_version"` // only to explain a drift
	Settings  Settings         `json:"settings"`
	Inputs    map[string]Input `json:"inputs"` // such as "model" or "resource tokenizer.json"
	Outputs   []Output         `json:"outputs"`
}

// Settings are all that shapes an artifact besides its inputs.
type Settings struct {
	Recipe       Recipe   `json:"recipe"`
	Override     Recipe   `json:"override,omitzero"`
	Method       string   `json:"method,omitempty"`
	Components   []string `json:"components"`
	ProposalRows int      `json:"proposal_rows"`
	Name         string   `json:"name"`
	MaxFileBytes int64    `json:"max_file_bytes"`
}

// A Recipe is identified by its name, which the artifact stores, and its rules.
type Recipe struct {
	Name   string `json:"name"`
	SHA256 string `json:"rules_sha256"`
}

// An Input is a checkpoint or a single file.
type Input struct {
	Repository string            `json:"repository,omitempty"` // of an input on the Hub
	Commit     string            `json:"commit,omitempty"`
	Files      map[string]string `json:"sha256"` // by name
}

// An Output is one file of the artifact.
type Output struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

// Parse reads a lock file.
func Parse(text []byte) (*Lock, error) {
	var header struct {
		Version int `json:"lock_version"`
	}
	// The strict parser gives the line of a fault, and refuses a key that a merge has doubled.
	if _, err := ordered.Parse(text); err != nil {
		return nil, fmt.Errorf("not a lock file, or a damaged one: %w; restore it, or write it anew with --force and without --locked", err)
	}
	switch err := json.Unmarshal(text, &header); {
	case err != nil:
		return nil, fmt.Errorf("not a lock file: %w", err)
	case header.Version == 0:
		return nil, errors.New("not a lock file: it has no lock_version")
	case header.Version != Version:
		return nil, fmt.Errorf("lock_version is %d, and this program reads only %d; use a newer release", header.Version, Version)
	}
	l := new(Lock)
	if err := json.Unmarshal(text, l); err != nil {
		return nil, fmt.Errorf("the lock file is damaged: %w", err)
	}
	return l, nil
}

// A drift collects differences, each as a line for people.
type drift []string

func (d *drift) compare(what string, locked, now any) {
	if locked != now {
		*d = append(*d, fmt.Sprintf("%s is %s, and the lock has %s", what, spell(now), spell(locked)))
	}
}

func spell(value any) string {
	if value == "" {
		return "none"
	}
	return fmt.Sprint(value)
}

// Unhashed stands for the hash of a file that was not read. It matches any.
const Unhashed = "?"

// InputDrift names each setting and input in which now differs from the lock. A
// local copy of an input may stand in for the Hub's, and the other way round.
func (l *Lock) InputDrift(now *Lock) []string {
	var d drift
	a, b := l.Settings, now.Settings
	d.compare("the recipe", a.Recipe.Name, b.Recipe.Name)
	d.compare("the hash of the recipe's rules", a.Recipe.SHA256, b.Recipe.SHA256)
	d.compare("--override", a.Override.Name, b.Override.Name)
	d.compare("the hash of the override's rules", a.Override.SHA256, b.Override.SHA256)
	d.compare("--method", a.Method, b.Method)
	d.compare("--components", strings.Join(a.Components, ","), strings.Join(b.Components, ","))
	d.compare("--proposal-rows", a.ProposalRows, b.ProposalRows)
	d.compare("--name", a.Name, b.Name)
	d.compare("--max-file-bytes", a.MaxFileBytes, b.MaxFileBytes)
	for _, name := range keysOfBoth(l.Inputs, now.Inputs) {
		locked, wasUsed := l.Inputs[name]
		input, isUsed := now.Inputs[name]
		switch {
		case !wasUsed:
			d = append(d, name+" is not in the lock")
		case !isUsed:
			d = append(d, name+" is in the lock, and not in this build")
		default:
			d.compareInputs(name, locked, input)
		}
	}
	return d
}

func (d *drift) compareInputs(name string, locked, now Input) {
	if locked.Repository != "" && now.Repository != "" {
		d.compare(name+": the revision", locked.Repository+"@"+locked.Commit, now.Repository+"@"+now.Commit)
	}
	for _, file := range keysOfBoth(locked.Files, now.Files) {
		if now.Files[file] != Unhashed {
			d.compare(name+": the SHA-256 of "+file, locked.Files[file], now.Files[file])
		}
	}
}

// OutputDrift names each file that differs from the lock's. Names are not
// compared, as a renamed artifact is the same one.
func (l *Lock) OutputDrift(now []Output) []string {
	var d drift
	d.compare("the number of files", len(l.Outputs), len(now))
	for i := range min(len(l.Outputs), len(now)) {
		d.compare("the SHA-256 of "+now[i].Name, l.Outputs[i].SHA256, now[i].SHA256)
	}
	return d
}

func keysOfBoth[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}
