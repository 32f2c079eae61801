// Package pipeline converts a checkpoint into an artifact and its report.
//
// [Convert] first prepares: it reads configs, resources and tensor headers,
// applies the recipe, plans the objects and finds a reader for each. Whatever
// can be known by then is reported then, before a byte is written. It then
// encodes the objects into hidden files, and publishes them with the report.
// A conversion that fails or is cancelled leaves the disk as it found it.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/cli"
	"ninferkit/internal/ordered"
	"ninferkit/internal/pipeline/encode"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/recipes"
)

// DefaultProposalRows is the one size of proposal head that NInfer has a kernel for.
const DefaultProposalRows = 131072

// ReportSuffix follows the artifact's path in that of its report.
const ReportSuffix = ".conversion.json"

// Options describe a conversion. Model, Recipe and Out are mandatory.
type Options struct {
	Model      string            // a path, a Hub id, or "synth:" and the path of a config
	Sources    map[string]string // further checkpoints, by the names that rules use
	Recipe     string            // a built-in name or a path
	Override   string            // likewise, applied last
	Components []string          // text alone if empty
	Resources  map[string]string // paths or files on the Hub by role, replacing the checkpoint's files

	Proposal     bool
	ProposalRows int    // if 0, those of an artifact given as Ranking, or DefaultProposalRows
	Ranking      string // token counts, a text or an artifact; the tokenizer's merge order if empty

	Name         string // the model's public name
	Out          string
	MaxFileBytes int64 // format.DefaultMaxFileBytes if 0
	Force        bool  // replace an existing artifact
	Threads      int   // one for each core if 0

	// Progress, if set, is told how many of a stage's bytes are done, and Note
	// of anything else that the user should know. Both may be called concurrently.
	Progress func(stage string, done, total int64)
	Note     func(message string)
}

func (o Options) withDefaults() Options {
	o.Threads = cmp.Or(o.Threads, runtime.GOMAXPROCS(0))
	if len(o.Components) == 0 {
		o.Components = []string{arch.ComponentText}
	}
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

	recipe, override *recipes.Recipe
	snapshots        map[hub.ID]*hub.Snapshot // so that one id means one commit throughout
	base             *source
	sources          []*source // all that are open, the base first
	adopted          *source   // the artifact that gives the resources and the proposal head, if any
	model            *arch.Model
	choices          *recipes.Choices
	resources        map[string]resource // by role
	sampleChat       string
	ranking          *ranking // nil unless one was given
	proposalIDs      []int32
	divisors         map[plan.Origin]plan.Divisors
	plan             *plan.Plan
	jobs             []encode.Job
	labels           map[string][]string // of each weight object's members
	preparation      time.Duration

	repairs []Repair
	notes   []string
}

func newConversion(options Options) *conversion {
	return &conversion{
		Options: options.withDefaults(), started: time.Now(),
		resources: map[string]resource{}, labels: map[string][]string{}, snapshots: map[hub.ID]*hub.Snapshot{},
	}
}

func (c *conversion) close() {
	for _, s := range c.sources {
		_ = s.Close() // they were only read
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

// prepare does the cheap checks first, since the last step may download for hours.
func (c *conversion) prepare(ctx context.Context) error {
	if err := errors.Join(c.checkDestination(), c.loadRecipes()); err != nil {
		return err
	}
	if err := c.loadModel(ctx); err != nil {
		return err
	}
	var err error
	if c.choices, err = c.resolve(); err != nil {
		return err
	}
	textErr := c.loadText(ctx)
	if textErr != nil && (c.base.commit != "" && !c.dry || ctx.Err() != nil) {
		return textErr
	}
	tensors, tensorErr := c.findTensors(ctx)
	if err := errors.Join(textErr, tensorErr); err != nil {
		return err
	}
	if c.plan, err = c.makePlan(); err != nil || c.dry {
		return err
	}
	c.jobs, err = c.makeJobs(tensors)
	return err
}

// checkDestination anticipates the writer's own check.
func (c *conversion) checkDestination() error {
	if c.dry {
		return nil
	}
	for _, path := range []string{c.Out, c.Out + ReportSuffix} {
		switch info, err := os.Lstat(path); {
		case err == nil && info.IsDir():
			return fmt.Errorf("%s is a folder; name a file to write, such as model.ninfer", path)
		case err == nil && !c.Force:
			return fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
	}
	return nil
}

func (c *conversion) loadRecipes() error {
	var recipeErr, overrideErr error
	c.recipe, recipeErr = recipes.Load(c.Recipe)
	if c.Override != "" {
		c.override, overrideErr = recipes.Load(c.Override)
	}
	return errors.Join(recipeErr, overrideErr)
}

func (c *conversion) loadModel(ctx context.Context) (err error) {
	if c.base, err = c.openSource(ctx, recipes.BaseSource, c.Model); err != nil {
		return err
	}
	config, err := c.base.Config(ctx)
	if err != nil {
		return err
	}
	if c.model, err = arch.FromCheckpoint(config, c.Components); err != nil {
		return fmt.Errorf("%s: %w", c.Model, err)
	}
	if err := errors.Join(c.addDrafters(ctx), c.adopt(ctx)); err != nil {
		return err
	}
	if !c.Proposal {
		return nil
	}
	if err := c.openRanking(ctx); err != nil {
		return fmt.Errorf("--ranking: %w", err)
	}
	c.ProposalRows = cmp.Or(c.ProposalRows, DefaultProposalRows)
	if err := c.model.AddProposal(c.ProposalRows); err != nil {
		return fmt.Errorf("%w; set --proposal-rows", err)
	}
	return nil
}

func (c *conversion) resolve() (*recipes.Choices, error) {
	model := c.describe(slices.Sorted(maps.Keys(c.Sources)))
	if c.override == nil {
		return recipes.Resolve(model, c.recipe)
	}
	return recipes.Resolve(model, c.recipe, c.override)
}

func (c *conversion) makePlan() (*plan.Plan, error) {
	// No path, version or time: the same inputs are to give the same file anywhere.
	provenance := ordered.Object{{Key: "converter", Value: "ninferkit"}, {Key: "recipe", Value: c.recipe.Name()}}
	if c.override != nil {
		provenance.Set("override", c.override.Name())
	}
	text, err := ordered.Marshal(provenance)
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for role, r := range c.resources {
		sizes[role] = int64(len(r.data))
	}
	return plan.New(plan.Input{Model: c.model, Choices: c.choices, ResourceBytes: sizes, Divisors: c.divisors, Name: c.Name, Provenance: text})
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
	if err := errors.Join(cli.WriteJSON(reportFile, report), ctx.Err()); err != nil {
		return nil, err
	}
	if err := w.Commit(); err != nil {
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
