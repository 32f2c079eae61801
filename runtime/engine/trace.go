package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/model"
)

// An Observer is shown a model's activations by [Trace], from one goroutine.
type Observer interface {
	// Observe gets more tokens of an activation, which is named as the input of the
	// artifact's uses: width values for each. They are good only during the call.
	Observe(activation string, width int, values []float32)
	// Flush says that the activations shown so far are complete. An error ends the trace.
	Flush() error
	// Progress says how much is done, in tokens of the text.
	Progress(done, total int64)
}

// Trace reads each sequence from an empty state, and shows observer the input of every
// projection of the text model, and of MTP if the artifact has it. That of an expert's
// down projection holds only the tokens that were routed to it.
//
// The device holds one layer at a time, so the model need not fit it. The host holds
// the residual stream of all the tokens. Of the options, those of the device count,
// and PrefillChunk and KVType.
func Trace(ctx context.Context, path string, opts Options, sequences [][]int32, observer Observer) (err error) {
	file, err := format.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	t := &tracer{file: file, sequences: sequences, observer: observer}
	if err := t.prepare(opts); err != nil {
		return err
	}
	for index := range model.Parts(t.config) {
		device, err := openBackend(t.Options, t.limits)
		if err != nil {
			return err
		}
		if t.Device == "auto" {
			t.Device = device.Device().Kind
		}
		if err := errors.Join(t.runPart(ctx, index, device), device.Close()); err != nil {
			return err
		}
		if err := observer.Flush(); err != nil {
			return err
		}
	}
	return nil
}

type tracer struct {
	settings
	file      *format.File
	config    *arch.Model
	limits    backend.Limits
	pages     []int32
	observer  Observer
	sequences [][]int32
	residuals [][]float32 // [tokens, hidden] for each sequence
	tokens    int64
	done      int64 // tokens times parts
}

func (t *tracer) prepare(opts Options) error {
	var wanted Options
	if _, ok := t.file.Directory().Component(arch.ComponentMTP); ok {
		wanted.Drafter = arch.ComponentMTP
	}
	components, err := selectComponents(t.file.Directory(), wanted)
	if err != nil {
		return err
	}
	if t.config, err = arch.FromArtifact(components); err != nil {
		return err
	}
	text, longest := &t.config.Text, 0
	for _, sequence := range t.sequences {
		if err := checkTokens(sequence, text.MaxPositions, text.Vocab); err != nil {
			return err
		}
		longest, t.tokens = max(longest, len(sequence)), t.tokens+int64(len(sequence))
	}
	if longest == 0 {
		return fmt.Errorf("%w: there is no sequence to trace", ErrInvalidRequest)
	}
	// A program runs at too many widths for graphs to pay.
	opts.MaxContext, opts.KVCapacity, opts.NoCUDAGraph = longest, 0, true
	if t.settings, err = resolve(opts, text); err != nil {
		return err
	}
	for page := range pagesFor(longest) {
		t.pages = append(t.pages, int32(page))
	}
	t.limits = backend.Limits{Columns: t.PrefillChunk, Outputs: 1, Slots: model.PartSlots, Context: longest, Pages: len(t.pages)}
	t.residuals = make([][]float32, len(t.sequences))
	return nil
}

func (t *tracer) runPart(ctx context.Context, index int, device backend.Backend) error {
	part, err := model.LoadPart(t.file, t.config, index, t.PrefillChunk, t.cache, device, t.observer.Observe)
	if err != nil {
		return err
	}
	for i, sequence := range t.sequences {
		if index == 0 { // the embedding has now vouched for the config's width
			t.residuals[i] = make([]float32, len(sequence)*t.config.Text.Hidden)
		}
		for begin := 0; begin < len(sequence); begin += t.PrefillChunk {
			end := min(begin+t.PrefillChunk, len(sequence))
			if err := cmp.Or(part.Advance(sequence, begin, end, t.residuals[i], t.pages), ctx.Err()); err != nil {
				return err
			}
			t.done += int64(end - begin)
			t.observer.Progress(t.done/int64(model.Parts(t.config)), t.tokens)
		}
	}
	return part.Finish(t.pages)
}
