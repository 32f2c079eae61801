package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/tokenizer"
	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/model"
)

const (
	// A column of logits takes 1 MB, so scoring goes in steps of this many.
	scoredColumns = 64

	// Bounds that keep a mistyped option from sizing an allocation.
	concurrencyLimit = 64
	chunkLimit       = 16384
	capacityLimit    = 1 << 26
)

// Open loads the text model of an artifact. ctx bounds the loading only.
func Open(ctx context.Context, path string, opts Options) (*Engine, error) {
	file, err := format.Open(path)
	if err != nil {
		return nil, err
	}
	e := &Engine{file: file}
	if err := e.load(ctx, opts); err != nil {
		if e.backend != nil {
			err = errors.Join(err, e.backend.Close())
		}
		return nil, errors.Join(err, file.Close())
	}
	return e, nil
}

func (e *Engine) load(ctx context.Context, opts Options) error {
	text, _ := e.file.Directory().Component(arch.ComponentText)
	config, err := arch.FromArtifact([]format.Component{text})
	if err != nil {
		return err
	}
	if opts, err = opts.resolve(config.Text.MaxPositions); err != nil {
		return err
	}
	if err := e.describe(config, text); err != nil {
		return err
	}
	limits := opts.limits()
	device, err := openBackend(opts, limits)
	if err != nil {
		return err
	}
	e.backend = device
	if e.model, err = model.Load(ctx, e.file, config, e.info.Tokens, device); err != nil {
		return err
	}
	about := device.Device()
	e.info.Backend, e.info.Device, e.info.MemoryBytes = about.Kind, about.Name, about.Allocated
	e.info.MaxContext, e.info.MaxConcurrency = opts.MaxContext, opts.MaxConcurrency
	e.info.KVType, e.info.KVCapacity = "bf16", limits.Pages*backend.PageTokens
	e.scheduler = &scheduler{
		model: e.model, limits: limits, tokens: e.info.Tokens, vocab: config.Text.Vocab,
		maxPending: opts.MaxPending, pendingTimeout: opts.PendingTimeout,
	}
	e.scheduler.start()
	return nil
}

// describe fills in what the artifact says of itself.
func (e *Engine) describe(config *arch.Model, text format.Component) error {
	directory := e.file.Directory()
	e.info.Name, e.info.Architecture = directory.Name(), config.Text.Architecture()
	for _, component := range directory.Components {
		e.info.Components = append(e.info.Components, component.Name)
	}

	// The resources are copied, so that they outlive the mapping.
	e.resources = map[string][]byte{}
	for _, resource := range text.Resources {
		data, err := e.file.Resource(text.Name, resource.Role)
		if err != nil {
			return err
		}
		e.resources[resource.Role] = bytes.Clone(data)
	}
	vocabulary, vocabularyErr := e.Resource("tokenizer.json")
	settings, settingsErr := e.Resource("tokenizer_config.json")
	if err := errors.Join(vocabularyErr, settingsErr); err != nil {
		return err
	}
	domain, err := tokenizer.LoadDomain(vocabulary, settings)
	if err != nil {
		return err
	}
	if e.info.Tokens = domain.Count(); e.info.Tokens > config.Text.Vocab {
		return fmt.Errorf("the tokenizer has %d tokens but the model only %d rows; convert it with its own tokenizer",
			e.info.Tokens, config.Text.Vocab)
	}
	return nil
}

// resolve fills in the defaults and checks the options against the model.
func (o Options) resolve(maxPositions int) (Options, error) {
	o.Device = cmp.Or(o.Device, "auto")
	o.MaxContext = cmp.Or(o.MaxContext, min(DefaultMaxContext, maxPositions))
	o.KVCapacity = cmp.Or(o.KVCapacity, o.MaxContext)
	o.PrefillChunk = cmp.Or(o.PrefillChunk, DefaultPrefillChunk)
	o.MaxConcurrency = cmp.Or(o.MaxConcurrency, 1)
	o.MaxPending = cmp.Or(o.MaxPending, DefaultMaxPending)
	o.PendingTimeout = cmp.Or(o.PendingTimeout, DefaultPendingTimeout)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))

	for _, option := range []struct {
		name            string
		value, low, top int
	}{
		{"this model's context", o.MaxContext, 1, maxPositions},
		{"the KV capacity, which holds at least one context,", o.KVCapacity, o.MaxContext, capacityLimit},
		{"the prefill chunk", o.PrefillChunk, 1, chunkLimit},
		{"the concurrency", o.MaxConcurrency, 1, concurrencyLimit},
	} {
		if option.value < option.low || option.value > option.top {
			return o, fmt.Errorf("%s must be from %d to %d, not %d", option.name, option.low, option.top, option.value)
		}
	}
	if o.Threads < 0 || o.GPUMemory < 0 || o.MaxPending < 0 || o.PendingTimeout < 0 {
		return o, errors.New("the threads, the GPU memory and the queue's limits may not be negative")
	}
	return o, nil
}

func (o Options) limits() backend.Limits {
	columns := max(min(o.PrefillChunk, o.MaxContext), o.MaxConcurrency)
	return backend.Limits{
		Columns: columns,
		Outputs: max(min(scoredColumns, columns), o.MaxConcurrency),
		Slots:   o.MaxConcurrency,
		Context: o.MaxContext,
		Pages:   pagesFor(o.KVCapacity),
	}
}
