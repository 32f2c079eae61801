package cuda

import "ninferkit/runtime/internal/backend"

var (
	kernelNorm     = declareKernel("rms_norm")
	kernelNarrow8  = declareKernel("product_narrow_8")
	kernelNarrow16 = declareKernel("product_narrow_16")
	kernelWide     = declareKernel("product_wide")
	kernelSwiGLU   = declareKernel("swiglu")
)

// An epilogue says what becomes of a product; see product.cuh.
type epilogue int32

const (
	epilogueStore epilogue = iota
	epilogueAdd
	epilogueSwiGLU
)

type productArgs struct {
	segments                  [maxSegments]segment
	in, out                   pointer
	width, outStride, columns int32
	epilogue                  epilogue
	warpBytes                 int32
}

type norm struct {
	weight pointer
	eps    float32
}

type normArgs struct {
	x, weight, out pointer
	hidden, width  int32
	eps            float32
}

type swigluArgs struct {
	in, out         pointer
	rows, outStride int32
}

// NewNorm implements [backend.Memory].
func (b *Backend) NewNorm(spec backend.NormSpec) (backend.Norm, error) {
	return create(b, func() *norm {
		columns := max(b.limits.Columns, b.limits.Outputs)
		b.reserve(&b.workspace.normed, columns*roundUp(len(spec.Weight), operandMultiple)*2)
		return &norm{upload(b, spec.Weight), spec.Eps}
	})
}

// NormProject implements [backend.Stages].
func (b *Backend) NormProject(out, x backend.Buffer, n backend.Norm, w backend.Matrix) {
	result := out.(*buffer)
	b.multiply(result, w.(*matrix), b.normalize(x.(*buffer), n.(*norm)), epilogueStore)
}

// NormSwiGLU implements [backend.Stages].
func (b *Backend) NormSwiGLU(out, x backend.Buffer, n backend.Norm, w backend.GatedMatrix) {
	result, m := out.(*buffer), w.(*gatedMatrix)
	operand := b.normalize(x.(*buffer), n.(*norm))
	if m.fused {
		b.multiply(result, m.matrix, operand, epilogueSwiGLU)
		return
	}
	halves := &buffer{kind: backend.PerColumn, at: b.workspace.gateUp.at, stride: m.rows}
	b.multiply(halves, m.matrix, operand, epilogueStore)
	launch(b, kernelSwiGLU, grid{x: b.step.shape.Columns, threads: 1024},
		swigluArgs{halves.at, result.at, int32(result.width), int32(result.stride)})
}

// AddProjection implements [backend.Stages].
func (b *Backend) AddProjection(x backend.Buffer, w backend.Matrix, in backend.Buffer) {
	b.multiply(x.(*buffer), w.(*matrix), in.(*buffer).at, epilogueAdd)
}

// normalize returns norm(x) as an operand in the workspace.
func (b *Backend) normalize(x *buffer, n *norm) pointer {
	out := b.workspace.normed.at
	if columns := b.columnsOf(x); columns > 0 {
		launch(b, kernelNorm, grid{x: columns, threads: 512},
			normArgs{x.at, n.weight, out, int32(x.width), int32(roundUp(x.width, operandMultiple)), n.eps})
	}
	return out
}

func (b *Backend) multiply(out *buffer, m *matrix, operand pointer, finish epilogue) {
	columns := b.columnsOf(out)
	args := productArgs{
		in: operand, out: out.at, width: int32(m.width), outStride: int32(out.stride), columns: int32(columns), epilogue: finish,
	}
	switch {
	case columns > maxNarrowColumns:
		for _, l := range m.wide {
			args.segments = l.segments
			launch(b, kernelWide, grid{x: ceilDiv(columns, wideColumns), y: l.blocks, threads: l.warps * warpThreads, sharedBytes: wideSharedBytes}, args)
		}
	case columns > 0:
		k, sets := kernelNarrow8, 1
		if columns > 8 {
			k, sets = kernelNarrow16, 2
		}
		for _, l := range m.narrow {
			warpBytes := l.ringBytes + sets*partBytes
			args.segments, args.warpBytes = l.segments, int32(warpBytes)
			launch(b, k, grid{x: ceilDiv(columns, 16), y: l.blocks, threads: l.warps * warpThreads, sharedBytes: max(l.warps*warpBytes, l.claimBytes)}, args)
		}
	}
}
