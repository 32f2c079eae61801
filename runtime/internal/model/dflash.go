package model

import (
	"fmt"

	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// blockDrafter is DFlash or DFlash2. One pass over the last token and a row of
// masks drafts a whole block. Its caches hold keys and values made from the
// outputs of some of the target's layers.
type blockDrafter struct {
	model                  *Model
	featureProjection      backend.Matrix
	contextNorm, finalNorm backend.Norm
	layers                 []blockLayer
	head                   *head
	selector               *selector // nil for DFlash

	features backend.Buffer // the tapped outputs, joined
	entries  backend.Buffer // keys and values

	absorb, block *backend.Program

	drafts int
	mask   int32
	step   backend.Step
	tokens []int32
}

type blockLayer struct {
	layer
	context backend.Matrix // makes keys and values from the target's features
	cache   backend.Attention
}

func (l *loader) blockDrafter(m *Model, config *arch.Drafter, head *head, drafts int) *blockDrafter {
	// From here on the layers are the drafter's.
	l.text.NormEps, l.text.NormOffset, l.text.Intermediate = config.NormEps, 0, config.Intermediate
	l.cache = backend.CacheBF16
	own, a := config.Component+"/", config.Attention
	d := &blockDrafter{
		model: m, head: head, drafts: drafts, mask: int32(config.MaskToken),
		featureProjection: l.matrix(own, "feature_projection"),
		contextNorm:       l.norm(own + "context_norm"),
		finalNorm:         l.norm(own + "final_norm"),
		features:          l.buffer("features", backend.Operand, len(config.TargetLayers)*m.hidden),
		entries:           l.buffer("entries", backend.PerColumn, 2*a.KVHeads*a.HeadDim),
	}
	for i, target := range config.TargetLayers {
		m.layers[target].tap = &tap{d.features, i * m.hidden}
	}
	for i := range config.Layers {
		d.layers = append(d.layers, l.blockLayer(config, i))
	}
	if config.Component == arch.ComponentDFlash2 {
		d.selector = l.selector(config, head)
	}
	d.absorb, d.block = &backend.Program{Issue: d.appendEntries}, &backend.Program{Issue: d.forward}
	return d
}

func (l *loader) blockLayer(config *arch.Drafter, i int) blockLayer {
	prefix := fmt.Sprintf("%s/layers/%d/", config.Component, i)
	spec := l.attentionSpec(prefix+"attention/", config.Attention)
	spec.Bidirectional = true
	if config.Layers[i] == arch.SlidingAttention {
		spec.Window = config.Window
	}
	attention, mlp := l.attentionOf(prefix, spec), l.mlp(prefix)
	branches := layer{mixer: attention, ffn: mlp}
	if config.Component == arch.ComponentDFlash2 {
		branches.mixer = l.convolved(prefix+"attention_conv/", config, attention.norm, attention.apply)
		branches.ffn = l.convolved(prefix+"mlp_conv/", config, mlp.norm, mlp.apply)
	}
	return blockLayer{branches, l.matrix(prefix+"attention/", "context_key", "context_value"), attention.layer}
}

func (d *blockDrafter) appendEntries(*backend.Step) {
	b, x := d.model.backend, d.model.x
	b.NormProject(x, d.features, nil, d.featureProjection)
	for _, l := range d.layers {
		b.NormProject(d.entries, x, d.contextNorm, l.context)
		b.Append(d.entries, l.cache)
	}
}

func (d *blockDrafter) forward(step *backend.Step) {
	b, x := d.model.backend, d.model.x
	b.Embed(x, d.model.embedding)
	for i := range d.layers {
		d.layers[i].forward(b, x)
	}
	d.head.forward(b, step, x, d.finalNorm)
	if d.selector != nil {
		d.selector.forward(b, d.finalNorm)
	}
}

func (d *blockDrafter) draft(lanes []Lane) error {
	if err := d.absorbStep(lanes); err != nil {
		return err
	}
	d.planBlocks(lanes)
	if len(d.step.Spans) == 0 {
		return nil
	}
	rows, err := d.model.backend.Run(&d.step, d.block)
	if err == nil && d.selector != nil {
		err = d.selector.read(d.model.backend, len(d.step.Spans)*d.drafts)
	}
	if err != nil {
		return err
	}
	output := 0
	for i := range lanes {
		lane := &lanes[i]
		if lane.Want == 0 {
			continue
		}
		_, token := lane.anchor()
		for j := range lane.Want {
			if d.selector != nil {
				token = d.selector.choose(output+j, token)
			} else {
				token = d.head.draft(rows[output+j])
			}
			lane.Drafts = append(lane.Drafts, token)
		}
		output += d.drafts
	}
	return nil
}

// absorbStep caches every column of the target's step; the next block overwrites
// those that do not stand. It is a step of its own because the drafter's
// positions are plain indices, also after a picture.
func (d *blockDrafter) absorbStep(lanes []Lane) error {
	if lanes[0].Recalled {
		return nil
	}
	d.step.Spans = d.step.Spans[:0]
	for i := range lanes {
		span := lanes[i].Span
		d.step.Spans = append(d.step.Spans, backend.Span{Slot: span.Slot, Start: span.Start, Tokens: span.Tokens, Pages: span.Pages})
	}
	_, err := d.model.backend.Run(&d.step, d.absorb)
	return err
}

// planBlocks gives each lane that wants drafts a full block, however few it
// wants, since every column sees all the others.
func (d *blockDrafter) planBlocks(lanes []Lane) {
	d.step.Spans, d.tokens = d.step.Spans[:0], d.tokens[:0]
	for i := range lanes {
		lane := &lanes[i]
		if lane.Want == 0 {
			continue
		}
		index, anchor := lane.anchor()
		begin := len(d.tokens)
		d.tokens = append(d.tokens, anchor)
		for range d.drafts {
			d.tokens = append(d.tokens, d.mask)
		}
		span := backend.Span{Slot: lane.Span.Slot, Pages: lane.Span.Pages, Start: index, Tokens: d.tokens[begin:], Outputs: d.drafts}
		if d.selector == nil {
			span.Draws = argmaxes[:d.drafts]
		}
		d.step.Spans = append(d.step.Spans, span)
	}
}
