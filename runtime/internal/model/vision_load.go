package model

import (
	"context"
	"fmt"
	"math"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

const (
	visionNormEps = 1e-6
	visionTheta   = 10000

	// The merger's columns are the widest, so it takes only so many at once.
	mergerBatch = 512
	// The whole FP32 result of fc1 would be the largest buffer, so it is made in this many slices.
	fc1Slices = 4
)

// VisionLimits returns the limits for the backend of a tower that takes images of up to maxTokens.
func VisionLimits(config *arch.Model, maxTokens int) backend.Limits {
	patches := maxTokens * config.Vision.Merge * config.Vision.Merge
	return backend.Limits{
		Columns: patches, Outputs: min(maxTokens, mergerBatch), Slots: 1, Context: patches,
		Pages: (patches + backend.PageTokens - 1) / backend.PageTokens,
	}
}

func patchValues(c arch.Vision) int  { return 3 * c.TemporalPatch * c.Patch * c.Patch }
func squareValues(c arch.Vision) int { return c.Merge * c.Merge * c.Hidden }

// LoadVision gives the vision weights of an artifact to a backend of their own,
// which was opened with [VisionLimits]. The file must stay open for as long as the
// tower is used.
func LoadVision(ctx context.Context, file *format.File, config *arch.Model, b backend.Backend) (*Vision, error) {
	c := *config.Vision
	l := visionLoader{newLoader(file, config, b)}
	v := &Vision{backend: b, config: c, textHidden: config.Text.Hidden}
	v.tower, v.merger = &backend.Program{Issue: v.forwardTower}, &backend.Program{Issue: v.forwardMerger}

	v.patchEmbedding = made(l.loader, b.NewMatrix, l.rows("vision/patch_embedding"))
	v.positions = positionTable{
		side:   int(math.Sqrt(float64(c.Positions))),
		values: l.values("vision/position_embedding"), bias: l.values("vision/patch_embedding_bias"),
	}
	v.attention = made(l.loader, b.NewAttention, visionAttention(c))
	for i := range c.Depth {
		l.fail(ctx.Err())
		if l.err != nil {
			return nil, l.err
		}
		v.blocks = append(v.blocks, l.block(fmt.Sprintf("vision/layers/%d/", i)))
	}
	v.mergerNorm = l.layerNorm("vision/merger/norm")
	v.join, v.project = l.affine("vision/merger/", "fc1"), l.affine("vision/merger/", "fc2")

	v.patches = l.buffer("patches", backend.Operand, patchValues(c))
	v.x = l.buffer("residual", backend.PerColumn, c.Hidden)
	v.projected = l.buffer("projected", backend.PerColumn, 3*c.Hidden)
	v.mixed = l.buffer("mixed", backend.Operand, c.Hidden)
	v.activated = l.buffer("activated", backend.Operand, c.Intermediate)
	v.squares = l.buffer("squares", backend.PerOutput, squareValues(c))
	v.joined = l.buffer("joined", backend.PerOutput, squareValues(c))
	v.embeddings = l.buffer("embeddings", backend.PerOutput, v.textHidden)
	return v, l.err
}

// visionAttention turns the first half of a head's pairs by the row, and the second by the column.
func visionAttention(c arch.Vision) backend.AttentionSpec {
	spec := backend.AttentionSpec{Heads: c.Heads, KVHeads: c.Heads, HeadDim: c.Hidden / c.Heads, Bidirectional: true}
	pairs := spec.HeadDim / 4
	for r := range 2 * pairs {
		spec.Rope.Axes = append(spec.Rope.Axes, 1+r/pairs)
		spec.Rope.Frequencies = append(spec.Rope.Frequencies, math.Pow(visionTheta, -float64(r%pairs)/float64(pairs)))
	}
	return spec
}

type visionLoader struct{ *loader }

func (l visionLoader) block(prefix string) visionBlock {
	return visionBlock{
		attentionNorm: l.layerNorm(prefix + "norm1"),
		qkv:           l.affine(prefix+"attention/", "query", "key", "value"),
		output:        l.affine(prefix+"attention/", "output"),
		mlpNorm:       l.layerNorm(prefix + "norm2"),
		fc1:           l.sliced(prefix + "mlp/fc1"),
		fc2:           l.affine(prefix+"mlp/", "fc2"),
	}
}

func (l visionLoader) layerNorm(name string) backend.Norm {
	return made(l.loader, l.backend.NewNorm, backend.NormSpec{Weight: l.values(name + "_weight"), Bias: l.values(name + "_bias"), Eps: visionNormEps})
}

// affine stacks matrices and their biases.
func (l visionLoader) affine(prefix string, names ...string) affine {
	var rows []quant.Matrix
	var bias []float32
	for _, name := range names {
		rows, bias = append(rows, l.rows(prefix+name)...), append(bias, l.values(prefix+name+"_bias")...)
	}
	return affine{made(l.loader, l.backend.NewMatrix, rows), made(l.loader, l.backend.NewVector, bias)}
}

func (l visionLoader) sliced(name string) (parts []rowSlice) {
	runs, bias := l.rows(name), l.values(name+"_bias")
	size := (len(bias) + fc1Slices - 1) / fc1Slices
	for first := 0; first < len(bias) && l.err == nil; first += size {
		end := min(first+size, len(bias))
		part := affine{made(l.loader, l.backend.NewMatrix, sliceRuns(runs, first, end)), made(l.loader, l.backend.NewVector, bias[first:end])}
		parts = append(parts, rowSlice{part, first, l.buffer("slice", backend.PerColumn, end-first)})
	}
	return parts
}

// sliceRuns returns the rows from first up to end of a stack of runs.
func sliceRuns(runs []quant.Matrix, first, end int) (part []quant.Matrix) {
	for _, run := range runs {
		if from, to := max(first, 0), min(end, run.Rows); from < to {
			part = append(part, run.Slice(from, to))
		}
		first, end = first-run.Rows, end-run.Rows
	}
	return part
}
