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
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/cli"
	"ninferkit/internal/ordered"
	"ninferkit/internal/pipeline/card"
	"ninferkit/internal/pipeline/encode"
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

	recipe, override *recipes.Recipe
	pins             map[string]recipes.Input // the build section's inputs, by name
	locked           *lock.Lock               // what the build is held to, if anything
	repositories     *repositories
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
	verdict          compat.Verdict
	record           *lock.Lock // of this build
	card             *card.Card // nil unless asked for
	jobs             []encode.Job
	labels           map[string][]string // of each weight object's members
	preparation      time.Duration

	repairs []Repair
	notes   []string
}

func newConversion(options Options) *conversion {
	options = options.withDefaults()
	return &conversion{
		Options: options, started: time.Now(), repositories: newRepositories(options),
		resources: map[string]resource{}, labels: map[string][]string{},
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
	if err := c.loadRecipes(); err != nil {
		return err
	}
	if err := c.completeOptions(); err != nil {
		return err
	}
	if err := errors.Join(c.checkDestination(), c.loadLock()); err != nil {
		return err
	}
	c.repositories.verifyAll = c.hashesAskedFor()
	if err := c.rehearse(ctx); err != nil {
		return err
	}
	return c.examine(ctx)
}

// rehearse makes a dry run of a build that a pin, a lock or an engine may yet
// refuse, so that the refusal does not wait for a download.
func (c *conversion) rehearse(ctx context.Context) error {
	id, isID := hub.ParseID(c.Model)
	if _, err := os.Stat(c.Model); err == nil || !isID || c.dry || !c.hashesAskedFor() && c.RequireEngine == "" {
		return nil
	}
	snapshot, err := c.repositories.open(ctx, id)
	if err != nil {
		return notOnHub(c.Model, err)
	} else if !snapshot.Online() {
		return nil
	}
	quiet := c.Options
	quiet.Note, quiet.Progress = nil, nil
	r := newConversion(quiet)
	defer r.close()
	r.dry, r.recipe, r.override, r.pins, r.locked, r.repositories = true, c.recipe, c.override, c.pins, c.locked, c.repositories
	return r.examine(ctx)
}

// examine opens the inputs, plans the artifact and judges both.
func (c *conversion) examine(ctx context.Context) error {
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
	if c.plan, err = c.makePlan(); err != nil {
		return err
	}
	if err := errors.Join(c.judge(), c.checkInputs(ctx)); err != nil || c.dry {
		return err
	}
	if c.ModelCard {
		if err := c.draftCard(ctx); err != nil {
			return fmt.Errorf("--model-card: %w", err)
		}
	}
	c.jobs, err = c.makeJobs(tensors)
	return err
}

// judge finds out which engines will run the plan.
func (c *conversion) judge() error {
	divisors := map[string]float32{}
	for _, auxiliary := range c.plan.Auxiliaries {
		divisors[auxiliary.ID] = auxiliary.Value
	}
	c.verdict = compat.Check(&c.plan.Directory, divisors)
	if c.RequireEngine == "" {
		return nil
	}
	return c.verdict.Require(c.RequireEngine)
}

// checkDestination anticipates the writer's own check.
func (c *conversion) checkDestination() error {
	if c.dry {
		return nil
	}
	taken := map[string]bool{}
	if c.Lock != "" {
		taken[absolute(c.Lock)] = true
	}
	for _, path := range append([]string{c.Out, c.Out + ReportSuffix}, c.cardPaths()...) {
		switch info, err := os.Lstat(path); {
		case taken[absolute(path)]:
			return fmt.Errorf("two of the files to write are both %s; choose another --out or --lock", path)
		case err == nil && info.IsDir():
			return fmt.Errorf("%s is a folder; name a file to write, such as model.ninfer", path)
		case err == nil && !c.Force:
			return fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
		taken[absolute(path)] = true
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
	if err := c.checkOutputs(report.Files); err != nil {
		return nil, err
	}
	if c.ModelCard {
		if err := c.attachCard(w); err != nil {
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
