// Package verify checks an artifact as far as that can be done without running it.
//
// [Run] reads every byte, on all cores and in a few megabytes for each. What is
// wrong with the artifact is in the [Result]; it never stops at the first fault.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
)

// Options adjust [Run]. The zero value checks what an artifact can show by itself.
type Options struct {
	Report   []byte   // the conversion report, to compare hashes with
	Source   Source   // the checkpoint, to compare values with
	Sourced  []string // the components, "proposal" among them, that Source has
	NoHashes bool     // leave out the id and the report, and with them a pass over the file
	Threads  int      // one for each core if 0
	Progress func(done, total int64)
}

// A Source gives the values that an artifact was made from. It is used concurrently.
type Source interface {
	// ReadValues fills dst with a parameter's elements in C order, from first on.
	ReadValues(parameter string, first int64, dst []float32) error
}

// The names of the checks, in their order.
const (
	checkStructure = "structure"
	checkBindings  = "bindings"
	checkResources = "resources"
	checkWords     = "words"
	checkID        = "id"
	checkReport    = "report"
	checkValues    = "values"
)

// Path verifies the artifact at path. The error is that of ctx.
func Path(ctx context.Context, path string, options Options) (*Result, error) {
	file, err := artifact.Open(path)
	if err != nil {
		return Unreadable(path, err), ctx.Err()
	}
	defer file.Close()
	return Run(ctx, file, options)
}

// A verifier is the state of one run.
type verifier struct {
	Options
	file       *artifact.File
	result     *Result
	model      *arch.Model      // nil if the text config is unreadable
	parameters []arch.Parameter // those that are bound soundly
	readable   []*format.Object // those whose records and files are sound
	compared   int              // parameters that have a source
	report     *report          // nil without a usable one
	latitude   latitude
	meter      artifact.Meter

	indexHolders sync.Once
	holders      map[string][]holder // by object; only faults need it

	mu         sync.Mutex
	faults     map[string][]fault // by check
	seen       map[[2]string]bool // by check and text
	objectSums map[string]format.Digest
	fileSums   map[int]format.Digest
	inexact    bool // some value differs from its source
}

// A fault has a position, so that the order of faults does not depend on that of the workers.
type fault struct {
	at   int64
	text string
}

// Run verifies an open artifact. The error is that of ctx.
func Run(ctx context.Context, file *artifact.File, options Options) (*Result, error) {
	v := &verifier{
		Options: options, file: file, result: &Result{File: file.Name, OK: true, Components: []Component{}, Warnings: []string{}},
		faults: map[string][]fault{}, seen: map[[2]string]bool{}, objectSums: map[string]format.Digest{}, fileSums: map[int]format.Digest{},
	}
	v.latitude = readLatitude(file.Provenance)
	v.checkStructure()
	v.checkBindings()
	v.checkDivisors()
	v.checkProposal(v.checkResources())
	v.readReport()
	if err := v.readEverything(ctx); err != nil {
		return nil, err
	}

	v.conclude(checkStructure, Passed, fmt.Sprintf("%s in %s", count(len(file.Objects), "object"), count(len(file.Files), "file")))
	v.conclude(checkBindings, Passed, fmt.Sprintf("%d parameters have the shapes and uses that the configs imply", len(v.parameters)))
	v.conclude(checkResources, Passed, "all are well formed")
	v.conclude(checkWords, Passed, "all codes, scales and padding are legal, and all values finite")
	if !v.NoHashes {
		status, detail := v.compareID()
		v.conclude(checkID, status, detail)
		status, detail = v.compareReport()
		v.conclude(checkReport, status, detail)
	}
	if v.Source != nil {
		v.conclude(checkValues, Passed, v.describeValues())
	}
	return v.result, nil
}

// fail records a fault, unless the check has the same one already.
func (v *verifier) fail(check string, at int64, text string, args ...any) {
	f := fault{at, fmt.Sprintf(text, args...)}
	v.mu.Lock()
	defer v.mu.Unlock()
	if key := [2]string{check, f.text}; !v.seen[key] {
		v.seen[key], v.faults[check] = true, append(v.faults[check], f)
	}
}

// conclude adds a check to the result: as given if it has no faults, and otherwise as failed.
func (v *verifier) conclude(name string, status Status, detail string) {
	c, faults := Check{name, status, detail, []string{}}, v.faults[name]
	if len(faults) > 0 {
		c.Status, c.Detail, v.result.OK = Failed, count(len(faults), "fault"), false
	}
	slices.SortStableFunc(faults, func(a, b fault) int { return cmp.Compare(a.at, b.at) })
	for _, f := range faults[:min(len(faults), maxListed)] {
		c.Faults = append(c.Faults, f.text)
	}
	v.result.Checks = append(v.result.Checks, c)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
