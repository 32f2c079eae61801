package model

import (
	"fmt"
	"slices"

	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// Vision is a vision tower whose weights a backend holds. It turns the patches of
// an image, or of one pair of video frames, into embeddings for the text model.
type Vision struct {
	backend       backend.Backend
	config        arch.Vision
	textHidden    int
	tower, merger *backend.Program

	patchEmbedding backend.Matrix
	positions      positionTable
	attention      backend.Attention // no block's keys outlive the block, so all share one cache
	blocks         []visionBlock
	mergerNorm     backend.Norm
	join, project  affine

	patches          backend.Buffer // [patches, 3 * frames * pixels]
	x                backend.Buffer // the residual stream [patches, hidden]
	projected, mixed backend.Buffer // [patches, 3 * hidden], [patches, hidden]
	activated        backend.Buffer // [patches, intermediate]
	squares, joined  backend.Buffer // [tokens, merge^2 * hidden]
	embeddings       backend.Buffer // [tokens, the text model's hidden]
}

type affine struct {
	weight backend.Matrix
	bias   backend.Vector
}

type visionBlock struct {
	attentionNorm, mlpNorm backend.Norm
	qkv, output, fc2       affine
	fc1                    []rowSlice
}

// A rowSlice is some rows of an affine map, from first on, and room for their result.
type rowSlice struct {
	affine
	first int
	out   backend.Buffer
}

// Encode returns one embedding for each square of merged patches. The patches come
// square by square, and fill a grid of rows by columns that is within the backend's limits.
func (v *Vision) Encode(patches []float32, rows, columns int) ([]float32, error) {
	if err := v.check(len(patches), rows, columns); err != nil {
		return nil, err
	}
	b, places := v.backend, gridPlaces(rows, columns, v.config.Merge)
	hidden := v.positions.sample(places, rows, columns)
	if err := b.Write(v.x, hidden); err != nil {
		return nil, err
	}
	if err := b.Write(v.patches, patches); err != nil {
		return nil, err
	}
	step := visionStep(len(places))
	step.Spans[0].Positions = places
	if _, err := b.Run(step, v.tower); err != nil {
		return nil, err
	}
	if err := b.Read(hidden, v.mixed); err != nil {
		return nil, err
	}
	return v.merge(hidden)
}

func (v *Vision) check(values, rows, columns int) error {
	merge := v.config.Merge
	switch {
	case rows < 1 || columns < 1 || rows%merge != 0 || columns%merge != 0:
		return fmt.Errorf("a grid of %dx%d patches is not made of squares of %dx%[3]d", rows, columns, merge)
	case rows > values/columns || values != rows*columns*patchValues(v.config):
		return fmt.Errorf("%d values are not %dx%d patches of %d each", values, rows, columns, patchValues(v.config))
	}
	return nil
}

// visionStep is one span that starts a sequence, in the first pages of the pool.
func visionStep(columns int) *backend.Step {
	span := backend.Span{Tokens: slices.Repeat([]int32{backend.Injected}, columns)}
	for page := 0; page*backend.PageTokens < columns; page++ {
		span.Pages = append(span.Pages, int32(page))
	}
	return &backend.Step{Spans: []backend.Span{span}}
}

// merge reads the normalized patches again as one column for each square, a batch at a time.
func (v *Vision) merge(normalized []float32) ([]float32, error) {
	b, width := v.backend, squareValues(v.config)
	tokens := len(normalized) / width
	out := make([]float32, tokens*v.textHidden)
	for first := 0; first < tokens; first += mergerBatch {
		end := min(first+mergerBatch, tokens)
		if err := b.Write(v.squares, normalized[first*width:end*width]); err != nil {
			return nil, err
		}
		step := visionStep(end - first)
		step.Spans[0].Outputs = end - first
		if _, err := b.Run(step, v.merger); err != nil {
			return nil, err
		}
		if err := b.Read(out[first*v.textHidden:end*v.textHidden], v.embeddings); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// forwardTower starts with the positions' embeddings in x, and leaves the merger's input in mixed.
func (v *Vision) forwardTower(*backend.Step) {
	b := v.backend
	add := func(a affine, in backend.Buffer) {
		b.AddProjection(v.x, a.weight, in)
		b.Activate(v.x, v.x, a.bias, backend.Identity)
	}
	b.AddProjection(v.x, v.patchEmbedding, v.patches)
	for _, block := range v.blocks {
		b.NormProject(v.projected, v.x, block.attentionNorm, block.qkv.weight)
		b.Activate(v.projected, v.projected, block.qkv.bias, backend.Identity)
		b.Attend(v.mixed, v.projected, v.attention)
		add(block.output, v.mixed)

		b.Normalize(v.mixed, 0, v.x, block.mlpNorm)
		for _, s := range block.fc1 {
			b.NormProject(s.out, v.mixed, nil, s.weight)
			b.Activate(s.out, s.out, s.bias, backend.GELUTanh)
			b.Normalize(v.activated, s.first, s.out, nil)
		}
		add(block.fc2, v.activated)
	}
	b.Normalize(v.mixed, 0, v.x, v.mergerNorm)
}

func (v *Vision) forwardMerger(*backend.Step) {
	b := v.backend
	b.NormProject(v.joined, v.squares, nil, v.join.weight)
	b.Activate(v.joined, v.joined, v.join.bias, backend.GELUErf)
	b.NormProject(v.embeddings, v.joined, nil, v.project.weight)
	b.Activate(v.embeddings, v.embeddings, v.project.bias, backend.Identity)
}

// gridPlaces returns the rotary position of each patch: no time, its row and its column.
func gridPlaces(rows, columns, merge int) [][3]int32 {
	places := make([][3]int32, 0, rows*columns)
	for top := 0; top < rows; top += merge {
		for left := 0; left < columns; left += merge {
			for i := range merge * merge {
				places = append(places, [3]int32{0, int32(top + i/merge), int32(left + i%merge)})
			}
		}
	}
	return places
}

// A positionTable is a square of learned embeddings, which is stretched over each image.
type positionTable struct {
	side   int
	values []float32 // [side, side, hidden]
	bias   []float32 // [hidden], that of the patch embedding
}

// sample interpolates bilinearly, with the grid's corners on the table's, and adds the bias.
func (t positionTable) sample(places [][3]int32, rows, columns int) []float32 {
	hidden := len(t.bias)
	out := make([]float32, len(places)*hidden)
	at := func(y, x int) []float32 { return t.values[(y*t.side+x)*hidden:][:hidden] }
	for i, place := range places {
		top, bottom, down := t.between(place[1], rows)
		left, right, across := t.between(place[2], columns)
		a, b, c, d, e := at(top, left), at(top, right), at(bottom, left), at(bottom, right), out[i*hidden:][:hidden]
		for j, bias := range t.bias {
			upper, lower := a[j]+across*(b[j]-a[j]), c[j]+across*(d[j]-c[j])
			e[j] = upper + down*(lower-upper) + bias
		}
	}
	return out
}

// between returns the table's entries around one of count places, and the second one's weight.
func (t positionTable) between(place int32, count int) (low, high int, weight float32) {
	position := float64(int(place)*(t.side-1)) / float64(max(count-1, 1))
	low = int(position)
	return low, min(low+1, t.side-1), float32(position - float64(low))
}
