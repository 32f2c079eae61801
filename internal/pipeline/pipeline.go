// Package pipeline converts a checkpoint into an artifact and its report.
//
// [Convert] first prepares: it reads configs, resources and tensor headers,
// applies the recipe, plans the objects and finds a reader for each. Whatever
// can be known by then is reported then, before a byte is written. It then
// encodes the objects into hidden files, and publishes them with the report.
// A conversion that fails or is cancelled leaves the disk as it found it.
//
// [Plan] stops after preparing, and [OpenWeights] gives the source's values.
//
// This package holds the order of the steps and the state between them. The jobs
// that need none of that state are the packages below it.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"time"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/cli"
	"ninferkit/internal/pipeline/card"
	"ninferkit/internal/pipeline/encode"
	"ninferkit/internal/pipeline/locate"
	"ninferkit/internal/pipeline/lock"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/recipes"
)

// DefaultProposalRows is the one size of proposal head that NInfer has a kernel for.
const DefaultProposalRows = 131072

// ReportSuffix follows the artifact's path in that of its report.
const ReportSuffix = ".conversion.json"

// Options describe a conversion. Recipe is mandatory, and so are Model and Out
// unless its build section gives them. The build is used if Model is empty or is
// one that the build requires; it fills only the fields that are left zero.
type Options struct {
	Model      string            // a path, a Hub id, or "synth:" and the path of a config
	Sources    map[string]string // further checkpoints, by the names that rules use
	Recipe     string            // a built-in name or a path
	Override   string            // likewise, applied last
	Method     recipes.Method    // one of the grouped methods, to replace them all
	UseBuild   bool              // use the build section in any case
	Components []string          // text alone if empty
	Resources  map[string]string // paths or files on the Hub by role, replacing the checkpoint's files

	Proposal     bool
	NoProposal   bool   // none, even if the build section has one
	ProposalRows int    // if 0, those of an artifact given as Ranking, or DefaultProposalRows
	Ranking      string // token counts, a text or an artifact; the tokenizer's merge order if empty

	Name         string // the model's public name
	Out          string
	MaxFileBytes int64 // format.DefaultMaxFileBytes if 0
	Force        bool  // replace an existing artifact
	Threads      int   // one for each core if 0

	Lock          string // a file that records the build
	Locked        bool   // hold the build to Lock instead of writing it
	RequireEngine string // an engine that must run the result
	ModelCard     bool   // write a README and SHA256SUMS beside Out

	// Progress, if set, is told how many of a stage's bytes are done, and Note
	// of anything else that the user should know. Both may be called concurrently.
	Progress func(stage string, done, total int64)
	Note     func(message string)
}

func (o Options) withDefaults() Options {
	o.Threads = cmp.Or(o.Threads, runtime.GOMAXPROCS(0))
	if o.Progress == nil {
		o.Progress = func(string, int64, int64) {}
	}
	if o.Note == nil {
		o.Note = func(string) {}
	}
	return o
}

// conversion is the state of one call to Convert, in the order it is filled.
type conversion struct {
	Options
	started time.Time
	dry     bool // only a plan is wanted, so weights are neither downloaded nor read
	fitting bool // a recipe is wanted, and nothing is encoded

	recipe, override *recipes.Recipe
	pins             map[string]recipes.Input // the build section's inputs, by name
	locked           *lock.Lock               // what the build is held to, if anything
	finder           *locate.Finder
	base             *source
	sources          []*source // all that are open, the base first
	adopted          *source   // the artifact that gives the resources and the proposal head, if any
	model            *arch.Model
	choices          *recipes.Choices
	resources        map[string]resource // by role
	sampleChat       string
	statistics       *statistics // nil unless a method needs them
	ranking          *ranking    // nil unless one was given
	proposalIDs      []int32
	divisors         map[plan.Origin]plan.Divisors
	plan             *plan.Plan
	verdict          compat.Verdict
	record           *lock.Lock // of this build
	card             *card.Card // nil unless asked for
	jobs             []encode.Job
	labels           map[string][]string   // of each weight object's members
	fallbacks        map[string][]Fallback // by weight object
	preparation      time.Duration

	repairs []Repair
	notes   []string
}

func newConversion(options Options) *conversion {
	options = options.withDefaults()
	return &conversion{
		Options: options, started: time.Now(),
		finder:    &locate.Finder{Note: options.Note, Progress: func(done, total int64) { options.Progress("downloading", done, total) }},
		resources: map[string]resource{}, labels: map[string][]string{}, fallbacks: map[string][]Fallback{},
	}
}

func (c *conversion) close() {
	for _, s := range c.sources {
		_ = s.Close() // they were only read
	}
	if c.statistics != nil {
		_ = c.statistics.data.Close()
	}
}

// Convert writes the artifact that options describe and its report, and
// returns the report.
func Convert(ctx context.Context, options Options) (*Report, error) {
	c := newConversion(options)
	defer c.close()
	if err := c.prepare(ctx); err != nil {
		return nil, explainOccupied(err)
	}
	c.preparation = time.Since(c.started)
	report, err := c.write(ctx)
	return report, explainOccupied(err)
}

func explainOccupied(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w; choose another --out, or add --force to replace it", err)
	}
	return err
}

func (c *conversion) notef(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
	c.Note(c.notes[len(c.notes)-1])
}

func (c *conversion) write(ctx context.Context) (_ *Report, err error) {
	w, err := format.Create(c.Out, c.plan.Directory, format.WriteOptions{MaxFileBytes: c.MaxFileBytes, Overwrite: c.Force})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, w.Abort()) }()
	reportFile, err := w.Attach(c.Out + ReportSuffix)
	if err != nil {
		return nil, err
	}
	var fileBytes int64
	for _, size := range w.Layout().FileBytes() {
		fileBytes += size
	}
	result, err := encode.Run(ctx, w, c.jobs, encode.Options{
		Workers: c.Threads,
		Encoded: c.meter("converting", encode.SourceBytes(c.jobs)),
		Hashed:  c.meter("hashing", fileBytes),
	})
	if err != nil {
		return nil, err
	}
	report, err := c.report(w.Layout(), result)
	if err != nil {
		return nil, err
	}
	if err := c.checkOutputs(report.Files); err != nil {
		return nil, err
	}
	if c.ModelCard {
		if err := c.attachCard(w, report.ArtifactID); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(cli.WriteJSON(reportFile, report), ctx.Err()); err != nil {
		return nil, err
	}
	if err := c.commit(w); err != nil {
		return nil, err
	}
	return report, nil
}

// meter turns the encoder's increments into a stage's progress.
func (c *conversion) meter(stage string, total int64) func(int64) {
	var done int64
	return func(bytes int64) {
		done += bytes
		c.Progress(stage, done, total)
	}
}
