package cuda

import "ninferkit/runtime/internal/backend"

var (
	// For up to 8 columns, and for more.
	kernelsNarrow       = [2]kernel{declareKernel("product_narrow_8"), declareKernel("product_narrow_16")}
	kernelsNarrowHopper = [2]kernel{declareKernel("product_narrow_hopper_8"), declareKernel("product_narrow_hopper_16")}
	kernelNarrowNorm    = declareKernel("product_narrow_hopper_norm")

	kernelSwiGLU = declareKernel("swiglu")
)

// An epilogue says what becomes of a product; see product.cuh.
type epilogue int32

const (
	epilogueStore epilogue = iota
	epilogueAdd
	epilogueSwiGLU
)

// The twins of the structs in product.cuh.
type (
	result struct {
		out      pointer
		stride   int32
		epilogue epilogue
	}
	productArgs struct {
		segments                                       [maxSegments]segment
		result                                         result
		in                                             pointer
		inStride, columns, rowBlocks, warpBytes        int32
		norm                                           normArgs
		experts, columnBlocks, columnBlockCount, picks pointer
		expertBytes                                    uint64
		picksPerInput                                  int32
	}
)

// stageArgs is the twin of StageArgs in product_stage.cu.
type stageArgs struct {
	in, out, picks            pointer
	width, columns, outStride int32
	picksPerInput, inputs     int32
}

type swigluArgs struct {
	in, out         pointer
	rows, outStride int32
}

// NormProject implements [backend.Stages].
func (b *Backend) NormProject(out, x backend.Buffer, n backend.Norm, w backend.Matrix) {
	b.normMultiply(out.(*buffer), w.(*matrix), x.(*buffer), n, epilogueStore)
}

// NormSwiGLU implements [backend.Stages].
func (b *Backend) NormSwiGLU(out, x backend.Buffer, n backend.Norm, w backend.GatedMatrix) {
	product, m := out.(*buffer), w.(*gatedMatrix)
	if m.fused {
		b.normMultiply(product, m.matrix, x.(*buffer), n, epilogueSwiGLU)
		return
	}
	halves := &buffer{kind: backend.PerColumn, at: b.workspace.gateUp.at, stride: m.rows}
	b.normMultiply(halves, m.matrix, x.(*buffer), n, epilogueStore)
	launchColumns(b, kernelSwiGLU, product, swigluArgs{halves.at, product.at, int32(product.width), int32(product.stride)})
}

// AddProjection implements [backend.Stages].
func (b *Backend) AddProjection(x backend.Buffer, w backend.Matrix, in backend.Buffer) {
	b.multiply(x.(*buffer), w.(*matrix), in.(*buffer).at, epilogueAdd)
}

// normMultiply multiplies norm(x), in one launch where that is quicker. The bits
// are the same either way.
func (b *Backend) normMultiply(out *buffer, m *matrix, x *buffer, handle backend.Norm, finish epilogue) {
	const maxHeldWidth = 5120
	n, _ := handle.(norm)
	if !b.card.hopper || b.columnsOf(x) != 1 || b.step.shape.A8 || n.weight == 0 || n.bias != 0 || m.width > maxHeldWidth {
		b.multiply(out, m, b.operandOf(x, handle), finish)
		return
	}
	b.multiplyNarrow(productArgs{
		result: result{out.at, int32(out.stride), finish}, columns: 1, norm: n.of(x, target{}, m.width),
	}, m.narrow)
}

func (b *Backend) multiply(out *buffer, m *matrix, operand pointer, finish epilogue) {
	columns := b.columnsOf(out)
	args := productArgs{
		result: result{out.at, int32(out.stride), finish}, in: operand, inStride: int32(m.width), columns: int32(columns),
	}
	switch {
	case columns == 0:
	case b.step.shape.A8 && len(m.a8) > 0:
		b.multiplyWide(args, m.a8)
		b.multiplyWide(args, m.a8Rest)
	case columns > maxNarrowColumns:
		b.multiplyWide(args, m.wide)
	default:
		b.multiplyNarrow(args, m.narrow)
	}
}

func (b *Backend) multiplyNarrow(args productArgs, launches []productLaunch) {
	sets := min(ceilDiv(int(args.columns), 8), 2)
	k := kernelsNarrow[sets-1]
	switch {
	case args.norm.x != 0:
		k = kernelNarrowNorm
	case b.card.hopper:
		k = kernelsNarrowHopper[sets-1]
	}
	for i := range launches {
		l := &launches[i]
		warpBytes := l.ringBytes + sets*partBytes
		args.segments, args.warpBytes = l.segments, int32(warpBytes)
		launch(b, k, grid{
			x: ceilDiv(int(args.columns), 16), y: l.blocks, threads: l.warps * warpThreads, sharedBytes: max(l.warps*warpBytes+2*int(args.norm.width), b.card.wholeSM()),
		}, args)
	}
}

// multiplyWide stages the operand and runs launches that all have one route.
func (b *Backend) multiplyWide(args productArgs, launches []productLaunch) {
	if len(launches) == 0 {
		return
	}
	args.in, args.inStride = b.stage(launches[0].route, stageArgs{in: args.in, width: args.inStride, columns: args.columns})
	for i := range launches {
		args.segments, args.rowBlocks = launches[i].segments, int32(launches[i].blocks)
		b.launchWide(launches[i].route, ceilDiv(int(args.columns), wideColumns), args)
	}
}

// stage lays an operand out for a route, and returns it with its stride.
func (b *Backend) stage(route *wideRoute, args stageArgs) (pointer, int32) {
	args.out, args.outStride = b.workspace.staged.at, int32(roundUp(int(args.columns), wideColumns))
	launch(b, route.stage, grid{x: ceilDiv(int(args.columns), 32), y: ceilDiv(int(args.width), 8*route.stagedValues), threads: 256}, args)
	return args.out, args.outStride
}

func (b *Backend) launchWide(route *wideRoute, columnBlocks int, args productArgs) {
	blocks := columnBlocks * int(args.rowBlocks)
	if route.persistent {
		blocks = min(blocks, b.card.multiprocessors)
	}
	launch(b, route.product, grid{x: blocks, threads: route.threads, sharedBytes: route.sharedBytes}, args)
}
