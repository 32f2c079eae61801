package cuda

// The stages that work on one column at a time, without a matrix product.

import "ninferkit/runtime/internal/backend"

var (
	kernelEmbed    = declareKernel("embed")
	kernelNorm     = declareKernel("norm_columns")
	kernelActivate = declareKernel("activate")
	kernelConvolve = declareKernel("convolve_span")
	kernelGather   = declareKernel("gather")
	kernelFetch    = declareKernel("fetch")
)

// launchColumns gives each of a buffer's columns in the current step a block.
func launchColumns[Args any](b *Backend, k kernel, x *buffer, args Args) {
	if columns := b.columnsOf(x); columns > 0 {
		launch(b, k, grid{x: columns, threads: 512}, args)
	}
}

type embedArgs struct {
	table      segment
	columns, x pointer
	hidden     int32
}

// Embed implements [backend.Stages].
func (b *Backend) Embed(x backend.Buffer, table backend.Matrix) {
	out := x.(*buffer)
	for _, s := range table.(*matrix).segments {
		launchColumns(b, kernelEmbed, out, embedArgs{s, b.step.columns, out.at, int32(out.width)})
	}
}

type norm struct {
	weight, bias pointer
	eps          float32
}

type normArgs struct {
	out             target
	x, weight, bias pointer
	hidden, width   int32
	eps             float32
}

// NewNorm implements [backend.Memory].
func (b *Backend) NewNorm(spec backend.NormSpec) (backend.Norm, error) {
	return create(b, func() norm { return norm{upload(b, spec.Weight), upload(b, spec.Bias), spec.Eps} })
}

// Normalize implements [backend.Stages].
func (b *Backend) Normalize(out backend.Buffer, offset int, x backend.Buffer, n backend.Norm) {
	b.normalize(out.(*buffer).from(offset), x.(*buffer).width, x.(*buffer), n)
}

func (b *Backend) normalize(out target, width int, x *buffer, handle backend.Norm) {
	n, _ := handle.(norm) // no norm is the zero value
	launchColumns(b, kernelNorm, x, n.of(x, out, width))
}

func (n norm) of(x *buffer, out target, width int) normArgs {
	return normArgs{out, x.at, n.weight, n.bias, int32(x.width), int32(width), n.eps}
}

// operandOf returns norm(x) as the input of a product.
func (b *Backend) operandOf(x *buffer, n backend.Norm) pointer {
	if x.kind == backend.Operand {
		return x.at
	}
	width := roundUp(x.width, operandMultiple)
	b.normalize(target{b.workspace.columns.at, int32(width), 1}, width, x, n)
	return b.workspace.columns.at
}

// NewVector implements [backend.Memory].
func (b *Backend) NewVector(values []float32) (backend.Vector, error) {
	return create(b, func() pointer { return upload(b, values) })
}

type activateArgs struct {
	out             target
	x, bias         pointer
	width, function int32
}

// Activate implements [backend.Stages].
func (b *Backend) Activate(out, x backend.Buffer, bias backend.Vector, f backend.Activation) {
	in := x.(*buffer)
	biasAt, _ := bias.(pointer)
	launchColumns(b, kernelActivate, in, activateArgs{out.(*buffer).from(0), in.at, biasAt, int32(in.width), int32(f)})
}

type convolveArgs struct {
	step                     stepArgs
	out                      target
	x, coefficients, base    pointer
	width, coefficientStride int32
	taps, groupSize, add     int32
}

// Convolve implements [backend.Stages].
func (b *Backend) Convolve(out, x, coefficients backend.Buffer, c backend.Convolution) {
	in, taps := x.(*buffer), coefficients.(*buffer).from(c.Offset)
	launchColumns(b, kernelConvolve, in, convolveArgs{
		b.step.stepArgs, out.(*buffer).from(0), in.at, taps.at, c.Base.(pointer),
		int32(in.width), taps.stride, int32(c.Taps), int32(c.GroupSize), flag(c.Add),
	})
}

type gatherArgs struct {
	step            stepArgs
	outputs, x, out pointer
	width           int32
}

// Gather implements [backend.Stages].
func (b *Backend) Gather(out, x backend.Buffer) {
	b.copyColumns(kernelGather, out.(*buffer), x.(*buffer))
}

// Fetch implements [backend.Stages].
func (b *Backend) Fetch(out, src backend.Buffer) {
	b.copyColumns(kernelFetch, out.(*buffer), src.(*buffer))
}

func (b *Backend) copyColumns(k kernel, to, from *buffer) {
	launchColumns(b, k, to, gatherArgs{b.step.stepArgs, b.step.outputs, from.at, to.at, int32(from.width)})
}
