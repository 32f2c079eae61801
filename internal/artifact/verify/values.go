package verify

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
)

// A comparison is the state of one parameter's blocks.
type comparison struct {
	arch.Parameter
	left  atomic.Int64 // blocks
	first *fault       // the earliest; guarded by the verifier's lock
}

// ProposalIDs returns the tokens of an artifact's shortlist, which a [Source]
// needs to find its rows. It is nil if there is no sound one.
func ProposalIDs(f *artifact.File) (ids []int32) {
	model, _ := artifact.ReadModel(f.Directory)
	if model == nil || model.Proposal == nil || artifact.Elements(f.Pieces(arch.ProposalTokenIDs)) != int64(model.Proposal.Rows) {
		return nil
	}
	values, _ := f.Stored.Values(arch.ProposalTokenIDs) // the checks report why not
	for _, id := range values {
		if !(id >= 0 && id < float32(model.Text.Vocab)) {
			return nil
		}
		ids = append(ids, int32(id))
	}
	return ids
}

// valueTasks compares each parameter with its source, and gives one fault at most for each.
func (v *verifier) valueTasks() (tasks []task) {
	readable := map[string]bool{}
	for _, o := range v.readable {
		readable[o.ID] = true
	}
	for i, p := range v.parameters {
		if !slices.Contains(v.Sourced, p.Component()) {
			continue
		}
		v.compared++
		pieces := v.file.Pieces(p.Name)
		if slices.ContainsFunc(pieces, func(piece artifact.Piece) bool { return !readable[piece.ID] }) {
			v.fail(checkValues, int64(i), "%s cannot be read", p.Name)
			continue
		}
		c, next := &comparison{Parameter: p}, int64(0)
		for _, piece := range pieces {
			for block := range piece.Blocks() {
				first, bytes := next, artifact.StoredBytes(block)
				next += block.End - block.Begin
				c.left.Add(1)
				tasks = append(tasks, task{bytes, func(w *worker) {
					largest, err := w.compare(v, p, first, block)
					v.recordValues(c, first, largest, err)
					if c.left.Add(-1) == 0 && c.first != nil {
						v.fail(checkValues, int64(i), "%s: %s", p.Name, c.first.text)
					}
					v.meter.Add(bytes)
				}})
			}
		}
	}
	return tasks
}

func (v *verifier) recordValues(c *comparison, at int64, largest float64, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil && (c.first == nil || at < c.first.at) {
		c.first = &fault{at, err.Error()}
	}
	v.inexact = v.inexact || largest > 0
}

func (v *verifier) describeValues() string {
	if !v.inexact {
		return fmt.Sprintf("%d parameters equal their source", v.compared)
	}
	return fmt.Sprintf("%d parameters are within their formats' rounding of the source", v.compared)
}

// compare checks a block that holds a parameter's elements from first on, and returns its largest error.
func (w *worker) compare(v *verifier, p arch.Parameter, first int64, piece artifact.Piece) (float64, error) {
	block, err := w.Read(v.file, piece)
	if err != nil {
		return 0, err
	}
	// Where the rows also hold another parameter, its stored values stand in for their source.
	stored := w.Decode(block)
	w.source = append(w.source[:0], stored...)
	if err := v.Source.ReadValues(p.Name, first, w.source[block.Skip:][:piece.End-piece.Begin]); err != nil {
		return 0, err
	}
	var largest float64
	for row := range block.Rows {
		begin, end := row*block.Cols, (row+1)*block.Cols
		miss, col, limit := v.latitude.compareRow(block.Matrix, w.source[begin:end], stored[begin:end])
		if col >= 0 {
			at, cols := first+int64(begin+col-block.Skip), p.Shape[len(p.Shape)-1]
			return 0, fmt.Errorf("row %d, column %d is %g, but the source has %g, and %s is off by %.3g %s",
				at/cols, at%cols, stored[begin+col], w.source[begin+col], block.Format, limit, v.latitude.measure(block.Format))
		}
		largest = max(largest, miss)
	}
	return largest, nil
}

// bound returns how far rounding to m's format can move a value x of a group
// that shares a scale: by relative*|x| + absolute. It follows from the source
// and not from the stored scale, or a damaged scale would excuse itself.
func bound(m quant.Matrix, group []float32) (relative, absolute float64) {
	switch m.Format {
	case quant.FP32, quant.Int32:
		return 0, 0
	case quant.BF16:
		return 0x1p-8, 0x1p-134
	}
	var bits uint32 // magnitudes are ordered as their bits are
	for _, x := range group {
		bits = max(bits, math.Float32bits(x)&^(1<<31))
	}
	peak := float64(math.Float32frombits(bits))
	switch m.Format {
	case quant.FP8: // three bits of fraction after a rounding to BF16, and subnormal codes near zero
		return 0x1p-4 + 0x1p-7, peak / 448 * 0x1p-9
	case quant.NVFP4: // half the step from 4 to 6, under a scale with three bits of fraction
		return 0, peak/6*(1+0x1p-4) + 6*0x1p-10/float64(m.Divisor)
	}
	// Half a step, under a scale that was rounded to FP16 and may be subnormal.
	highest := float64(int(1)<<(m.Format.Bits()-1) - 1)
	return 0, peak/highest*(0.5+0x1p-10) + highest*0x1p-25
}
