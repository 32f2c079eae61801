package model

import (
	"slices"

	"ninferkit/runtime/internal/backend"
)

const mtpLayer = "mtp/layers/0/"

// mtp drafts with one attention layer. Entry t of its cache comes from the
// target's hidden state at t and the token at t+1, at the positions of t.
type mtp struct {
	model                                *Model
	embeddingNorm, hiddenNorm, finalNorm backend.Norm
	stem, keyValue                       backend.Matrix
	attention                            *attention
	ffn                                  branch
	head                                 *head

	x, fetched backend.Buffer // [columns, hidden]
	joined     backend.Buffer // [columns, 2*hidden]
	entries    backend.Buffer // keys and values

	// absorb and first read the target's hidden states, and next the drafter's own.
	absorb, first, next *backend.Program

	step      backend.Step
	lanes     []*Lane // of the step's spans
	positions [][3]int32
}

func (l *loader) mtp(m *Model, head *head) *mtp {
	hidden, a := l.text.Hidden, l.text.Attention
	d := &mtp{
		model: m, head: head,
		embeddingNorm: l.norm("mtp/embedding_norm"),
		hiddenNorm:    l.norm("mtp/hidden_norm"),
		finalNorm:     l.norm("mtp/final_norm"),
		stem:          l.matrix("mtp/", "input_projection"),
		keyValue:      l.matrix(mtpLayer+"attention/", "key", "value"),
		attention:     l.attention(mtpLayer),
		ffn:           l.ffn(mtpLayer),
		x:             l.buffer("mtp residual", backend.PerColumn, hidden),
		fetched:       l.buffer("fetched", backend.PerColumn, hidden),
		joined:        l.buffer("joined", backend.Operand, 2*hidden),
		entries:       l.buffer("entries", backend.PerColumn, 2*a.KVHeads*a.HeadDim),
	}
	d.absorb = &backend.Program{Issue: d.appendEntries}
	d.first = &backend.Program{Issue: func(step *backend.Step) { d.forward(step, m.x, m.finalNorm) }}
	d.next = &backend.Program{Issue: func(step *backend.Step) { d.forward(step, d.x, d.finalNorm) }}
	return d
}

// join computes x = stem * (norm(embed(token)) ; norm(h)), where h = finalNorm(residual).
func (d *mtp) join(residual backend.Buffer, finalNorm backend.Norm) {
	b := d.model.backend
	b.Fetch(d.fetched, residual)
	b.Embed(d.x, d.model.embedding)
	b.Normalize(d.joined, 0, d.x, d.embeddingNorm)
	b.Normalize(d.x, 0, d.fetched, finalNorm)
	b.Normalize(d.joined, d.model.hidden, d.x, d.hiddenNorm)
	b.NormProject(d.x, d.joined, nil, d.stem)
}

func (d *mtp) forward(step *backend.Step, residual backend.Buffer, finalNorm backend.Norm) {
	b := d.model.backend
	d.join(residual, finalNorm)
	d.attention.forward(b, d.x)
	d.ffn.forward(b, d.x)
	d.head.forward(b, step, d.x, d.finalNorm)
}

// appendEntries is all that a column needs when nothing is drafted from it.
func (d *mtp) appendEntries(*backend.Step) {
	b := d.model.backend
	d.join(d.model.x, d.model.finalNorm)
	b.NormProject(d.entries, d.x, d.attention.norm, d.keyValue)
	b.Append(d.entries, d.attention.layer)
}

func (d *mtp) draft(lanes []Lane) error {
	absorbed, err := d.absorbPrompt(lanes)
	if err != nil {
		return err
	}
	d.step.Spans, d.lanes = d.step.Spans[:0], d.lanes[:0]
	column := 0
	for i := range lanes {
		lane := &lanes[i]
		if absorbed < len(lane.Next) {
			span := shifted(lane, absorbed, len(lane.Next), column)
			if lane.Want > 0 {
				span.Outputs, span.Draws = 1, argmaxes[:1]
			}
			d.step.Spans, d.lanes = append(d.step.Spans, span), append(d.lanes, lane)
		}
		column += len(lane.Span.Tokens)
	}
	for program := d.first; len(d.lanes) > 0; program = d.next {
		rows, err := d.model.backend.Run(&d.step, program)
		if err != nil {
			return err
		}
		d.chain(rows)
	}
	return nil
}

// absorbPrompt takes the short way for the columns of a lone span that yield no
// draft, and returns their number. Those of a round are too few to repay a step.
func (d *mtp) absorbPrompt(lanes []Lane) (int, error) {
	lane := &lanes[0]
	columns := len(lane.Next) - min(lane.Want, 1)
	if len(lanes) > 1 || columns == 0 || lane.Span.Tentative && lane.Want > 0 {
		return 0, nil
	}
	d.step.Spans = append(d.step.Spans[:0], shifted(lane, 0, columns, 0))
	_, err := d.model.runOn(d.x, lane.Embeddings, &d.step, d.absorb)
	return columns, err
}

// shifted pairs some of a lane's columns with the tokens that follow them. The
// lane's span began at the given column of the target's step.
func shifted(lane *Lane, begin, end, column int) backend.Span {
	target := lane.Span
	span := backend.Span{
		Slot: target.Slot, Pages: target.Pages,
		Start: target.Start + begin, Tokens: lane.Next[begin:end], Source: column + begin,
	}
	if target.Positions != nil {
		span.Positions = target.Positions[begin:end]
	}
	return span
}

// chain hands out the step's drafts, and turns it into the step that feeds them back.
func (d *mtp) chain(rows []int32) {
	d.positions = slices.Grow(d.positions[:0], len(d.lanes))[:len(d.lanes)]
	kept, column := 0, 0
	for i, lane := range d.lanes {
		span := d.step.Spans[i]
		column += len(span.Tokens)
		if lane.Want == 0 {
			continue
		}
		lane.Drafts, rows = append(lane.Drafts, d.head.draft(rows[0])), rows[1:]
		if len(lane.Drafts) == lane.Want {
			continue
		}
		span.Start += len(span.Tokens)
		position := int32(span.Start) + lane.RopeDelta
		d.positions[kept] = [3]int32{position, position, position}
		span.Tokens, span.Positions, span.Source = lane.Drafts[len(lane.Drafts)-1:], d.positions[kept:kept+1], column-1
		d.step.Spans[kept], d.lanes[kept] = span, lane
		kept++
	}
	d.step.Spans, d.lanes = d.step.Spans[:kept], d.lanes[:kept]
}
