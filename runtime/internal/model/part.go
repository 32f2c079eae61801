package model

import (
	"fmt"
	"slices"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// PartSlots is the number of slots that the backend of a [Part] needs.
const PartSlots = 2

// An Observer is shown columns of an activation, which is named as the input of an
// artifact's uses. The values are good only during the call.
type Observer func(activation string, width int, values []float32)

// A Part is one piece of a model, loaded alone: the embedding, a layer, the final
// norm or MTP. It shows the input of each of its projections to an observer.
//
// The residual stream stays with the caller, who takes a whole text through one part
// before loading the next. A device then needs room for one layer, not for the model.
type Part struct {
	backend backend.Backend
	observe Observer
	program backend.Program
	x       backend.Buffer // the residual stream that it reads
	writes  bool           // it advances x
	shifted bool           // a column pairs x with the token after its own

	probes  []probe
	experts *expertProbe // nil without experts
	values  []float32    // what was read last
}

// A probe is a buffer that holds an activation when a step ends.
type probe struct {
	name   string
	width  int
	buffer backend.Buffer
}

// Parts returns the number of parts, which are to be run in order.
func Parts(config *arch.Model) int {
	if config.MTP {
		return len(config.Text.Layers) + 3
	}
	return len(config.Text.Layers) + 2
}

// partLoader builds a part.
type partLoader struct {
	*loader
	part   *Part
	inputs map[string]string // the first input of each projection
}

// LoadPart gives a backend the weights of one part. Steps have at most that many columns.
func LoadPart(file *format.File, config *arch.Model, index, columns int, cache backend.CacheType, b backend.Backend, observe Observer) (*Part, error) {
	l := partLoader{newLoader(file, config, b), &Part{backend: b, observe: observe}, map[string]string{}}
	for _, p := range config.Parameters() {
		if len(p.Inputs) > 0 {
			l.inputs[p.Name] = p.Inputs[0]
		}
	}
	l.cache, l.part.x = cache, l.buffer("residual", backend.PerColumn, l.text.Hidden)
	var issue func()
	switch layers := l.text.Layers; {
	case index == 0:
		table := l.matrix("text/", "token_embedding")
		l.part.writes, issue = true, func() { b.Embed(l.part.x, table) }
	case index <= len(layers):
		prefix := fmt.Sprintf("text/layers/%d/", index-1)
		l.part.writes, issue = true, l.probeLayer(prefix, l.layer(prefix, layers[index-1]), l.part.x)
	case index == len(layers)+1:
		issue = l.probeNorm("text/final_hidden", l.part.x, l.norm("text/final_norm"))
	default:
		l.part.shifted, issue = true, l.probeMTP()
	}
	if l.part.experts != nil {
		l.part.experts.batch = min(expertBatch, columns)
	}
	l.part.program.Issue = func(*backend.Step) { issue() }
	return l.part, l.err
}

// probeInput watches the buffer that a projection reads.
func (l partLoader) probeInput(parameter string, buffer backend.Buffer) {
	l.part.probes = append(l.part.probes, probe{l.inputs[parameter], int(l.shapes[parameter][1]), buffer})
}

// probeNorm returns the stage that keeps norm(x), which a fused stage never stores.
func (l partLoader) probeNorm(name string, x backend.Buffer, norm backend.Norm) func() {
	normed := l.buffer(name, backend.PerColumn, l.text.Hidden)
	l.part.probes = append(l.part.probes, probe{name, l.text.Hidden, normed})
	return func() { l.backend.Normalize(normed, 0, x, norm) }
}

// probeLayer returns the stages of a layer, with those of its probes between them.
func (l partLoader) probeLayer(prefix string, own layer, x backend.Buffer) func() {
	var beforeMixer, beforeFFN func()
	switch m := own.mixer.(type) {
	case *attention:
		beforeMixer = l.probeMixer(prefix+"attention/", &m.mixer, x)
	case *deltaNet:
		beforeMixer = l.probeMixer(prefix+"gdn/", &m.mixer, x)
	}
	switch f := own.ffn.(type) {
	case *mlp:
		beforeFFN = l.probeNorm(l.inputs[prefix+"mlp/gate"], x, f.norm)
		l.probeInput(prefix+"mlp/down", f.product)
	case *mixture:
		beforeFFN = l.probeMixture(prefix+"moe/", x, f.norm)
	}
	return func() {
		beforeMixer()
		own.mixer.forward(l.backend, x)
		beforeFFN()
		own.ffn.forward(l.backend, x)
	}
}

func (l partLoader) probeMixer(prefix string, m *mixer, x backend.Buffer) func() {
	l.probeInput(prefix+"output", m.mixed)
	return l.probeNorm(l.inputs[prefix+"query"], x, m.norm)
}

func (l partLoader) probeMTP() func() {
	target := &Model{
		backend: l.backend, hidden: l.text.Hidden, x: l.part.x,
		embedding: l.matrix("text/", "token_embedding"), finalNorm: l.norm("text/final_norm"),
	}
	d := l.mtp(target, nil)
	l.probeInput("mtp/input_projection", d.joined)
	block := l.probeLayer(mtpLayer, layer{mixer: d.attention, ffn: d.ffn}, d.x)
	final := l.probeNorm("mtp/final_hidden", d.x, d.finalNorm)
	return func() {
		d.join(target.x, target.finalNorm)
		block()
		final()
	}
}

// Advance takes the tokens of a sequence from begin up to end through the part. residual
// has a row for each token of the sequence. A sequence starts at 0 and goes on in order.
func (p *Part) Advance(tokens []int32, begin, end int, residual []float32, pages []int32) error {
	hidden := len(residual) / len(tokens)
	if p.shifted {
		tokens = tokens[1:]
		if end = min(end, len(tokens)); begin == end {
			return nil
		}
	}
	x := residual[begin*hidden : end*hidden]
	if err := p.backend.Write(p.x, x); err != nil {
		return err
	}
	step := backend.Step{Spans: []backend.Span{{Start: begin, Tokens: tokens[begin:end], Pages: pages}}}
	if _, err := p.backend.Run(&step, &p.program); err != nil {
		return err
	}
	if p.writes {
		if err := p.backend.Read(x, p.x); err != nil {
			return err
		}
	}
	for _, probe := range p.probes {
		if err := p.show(probe, end-begin); err != nil {
			return err
		}
	}
	if p.experts == nil {
		return nil
	}
	return p.route(end-begin, pages)
}

// Finish shows the observer whatever the part still holds back.
func (p *Part) Finish(pages []int32) error {
	for i := 0; p.experts != nil && i < len(p.experts.routed); i++ {
		if err := p.runExpert(&p.experts.routed[i], pages); err != nil {
			return err
		}
	}
	return nil
}

func (p *Part) show(probe probe, columns int) (err error) {
	if p.values, err = p.read(p.values, probe.buffer, columns*probe.width); err == nil {
		p.observe(probe.name, probe.width, p.values)
	}
	return err
}

func (p *Part) read(room []float32, buffer backend.Buffer, count int) ([]float32, error) {
	room = slices.Grow(room[:0], count)[:count]
	return room, p.backend.Read(room, buffer)
}
