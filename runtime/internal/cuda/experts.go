package cuda

import (
	"errors"
	"fmt"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/runtime/internal/backend"
)

var (
	kernelRoute         = declareKernel("experts_route")
	kernelSort          = declareKernel("experts_sort")
	kernelCombine       = declareKernel("experts_combine")
	kernelExpertsNarrow = declareKernel("experts_narrow")
)

const (
	maxExperts = 1024
	maxChosen  = warpThreads - 1
	// Beyond this many tokens, sorting them by expert pays.
	maxNarrowExpertColumns = 64
)

type experts struct {
	router       *matrix
	gateUp, down expertBank
	workspace    *expertsWorkspace
}

// An expertBank is one product of all experts. Its segments are the first routed
// expert's, which the others follow in memory, and the shared expert's.
type expertBank struct {
	productLaunch
	rowBlocks int // of the wide route
}

type expertsShape struct {
	hidden, routed, chosen, routedWidth, sharedWidth int
}

// A token picks chosen routed experts and the shared one.
func (s expertsShape) picks(columns int) int { return columns * (s.chosen + 1) }

// sortedColumns bounds the picks in order of their experts. Each expert's are
// padded to 8, and a block of columns may begin at the last of them.
func (s expertsShape) sortedColumns(columns int) int {
	return s.picks(columns) + 7*(s.routed+1) + wideColumns
}

func (s expertsShape) columnBlocks(columns int) int {
	return min(s.picks(columns)/wideColumns+s.routed+1, s.picks(columns))
}

func (s expertsShape) productWidth() int {
	return roundUp(max(s.routedWidth, s.sharedWidth), operandMultiple)
}

// routeArgs is the twin of RouteArgs in experts_route.cu.
type routeArgs struct {
	scores, experts, weights                    pointer
	sortedPicks, columnBlocks, columnBlockCount pointer
	results, x                                  pointer
	columns, routed, chosen, hidden             int32
}

// expertsWorkspace is shared by the layers of one shape, and only by those, so
// that the padding of products stays zero.
type expertsWorkspace struct {
	expertsShape
	route    routeArgs
	products pointer // BF16 [picks, productWidth]
}

// NewExperts implements [backend.Memory].
func (b *Backend) NewExperts(spec backend.ExpertsSpec) (backend.Experts, error) {
	if len(spec.Routed) > maxExperts || spec.Chosen > maxChosen {
		return nil, fmt.Errorf("the GPU kernels choose up to %d of %d experts, not %d of %d; use the CPU",
			maxChosen, maxExperts, spec.Chosen, len(spec.Routed))
	}
	return create(b, func() *experts {
		all := slices.Concat(spec.Routed, []backend.Expert{spec.Shared})
		e := &experts{
			router: b.newMatrix(b.stretchesOf(spec.Router)),
			gateUp: b.newExpertBank(all, func(e backend.Expert) [][]quant.Matrix { return [][]quant.Matrix{e.Gate, e.Up} }),
			down:   b.newExpertBank(all, func(e backend.Expert) [][]quant.Matrix { return [][]quant.Matrix{e.Down} }),
		}
		e.workspace = b.expertsWorkspace(expertsShape{
			spec.Router[0].Cols, len(spec.Routed), spec.Chosen, int(e.gateUp.segments[0].rows), int(e.gateUp.segments[1].rows),
		})
		return e
	})
}

var errMixedExperts = errors.New("on a GPU an expert's gate and up need one format, its down one, and all routed experts " +
	"of a layer the same; convert with such a recipe, or use the CPU")

// newExpertBank uploads the matrices that sides selects; the last expert is the shared one.
func (b *Backend) newExpertBank(all []backend.Expert, sides func(backend.Expert) [][]quant.Matrix) (bank expertBank) {
	routed := len(all) - 1
	contents := make([][]stretch, len(all))
	for i, expert := range all {
		for _, side := range sides(expert) {
			stretches := b.stretchesOf(side)
			contents[i] = append(contents[i], stretches...)
			if len(stretches) != 1 || !stretches[0].matches(contents[i][0]) || i < routed && !stretches[0].matches(contents[0][0]) {
				b.fail(errMixedExperts)
				return bank
			}
		}
	}
	first, shared := segmentFor(contents[0]...), segmentFor(contents[routed]...)
	first.tiles = b.allocate(routed*first.bytes() + shared.bytes())
	shared.tiles = first.tiles.plus(routed * first.bytes())
	for i, s := 0, first; i < routed; i, s.tiles = i+1, s.tiles.plus(s.bytes()) {
		b.uploadSegment(s, contents[i]...)
	}
	b.uploadSegment(shared, contents[routed]...)

	bank.productLaunch = planWide([]segment{first, shared}, b.card.wideRoute())[0]
	bank.rowBlocks = int(max(bank.segments[0].blocks, bank.segments[1].blocks))
	bank.ringBytes = ringBytes(bank.segments[:2])
	return bank
}

func (b *Backend) expertsWorkspace(shape expertsShape) *expertsWorkspace {
	if w := b.workspace.experts[shape]; w != nil {
		return w
	}
	columns := b.limits.Columns
	picks, sorted := shape.picks(columns), shape.sortedColumns(columns)
	b.reserve(&b.workspace.staged, roundUp(sorted, wideColumns)*max(roundUp(shape.hidden, operandMultiple), shape.productWidth())*2)
	w := &expertsWorkspace{expertsShape: shape, products: b.allocate(picks * shape.productWidth() * 2), route: routeArgs{
		scores: b.allocate(columns * (shape.routed + 1) * 4), experts: b.allocate(picks * 4), weights: b.allocate(picks * 4),
		sortedPicks: b.allocate(sorted * 4), columnBlocks: b.allocate(shape.columnBlocks(columns) * 12), columnBlockCount: b.allocate(4),
		results: b.allocate(picks * shape.hidden * 4),
		routed:  int32(shape.routed), chosen: int32(shape.chosen), hidden: int32(shape.hidden),
	}}
	if b.err == nil {
		b.workspace.experts[shape] = w
	}
	return w
}

// AddExperts implements [backend.Stages].
func (b *Backend) AddExperts(x backend.Buffer, n backend.Norm, handle backend.Experts) {
	e, stream := handle.(*experts), x.(*buffer)
	w, columns := e.workspace, b.step.shape.Columns
	route := w.route
	route.x, route.columns = stream.at, int32(columns)

	operand := b.operandOf(stream, n)
	b.multiply(&buffer{kind: backend.PerColumn, at: route.scores, stride: w.routed + 1}, e.router, operand, epilogueStore)
	launch(b, kernelRoute, grid{x: columns, threads: warpThreads}, route)
	multiply := b.multiplyPicks
	if columns > maxNarrowExpertColumns {
		launch(b, kernelSort, grid{x: 1, threads: 1024}, route)
		multiply = b.multiplySortedPicks
	}
	multiply(w, &e.gateUp, productArgs{
		result: result{w.products, int32(w.productWidth()), epilogueSwiGLU},
		in:     operand, inStride: int32(e.router.width), picksPerInput: int32(w.picks(1)),
	})
	multiply(w, &e.down, productArgs{
		result: result{route.results, route.hidden, epilogueStore},
		in:     w.products, inStride: int32(w.productWidth()), picksPerInput: 1,
	})
	const threads = 256
	launch(b, kernelCombine, grid{x: columns, y: ceilDiv(w.hidden, threads), threads: threads}, route)
}

func (b *Backend) multiplyPicks(w *expertsWorkspace, bank *expertBank, args productArgs) {
	// A block gets as many chunks as its rings hold, so all its loads start at once.
	const warps, blockChunks = 4, 16
	routed := bank.segments[0]
	blockTiles := max(blockChunks*routed.format.chunkColumns()/int(routed.width), 1)
	args.segments, args.expertBytes, args.experts = bank.segments, uint64(routed.bytes()), w.route.experts
	args.rowBlocks, args.warpBytes = int32(ceilDiv(int(routed.tileCount), blockTiles)), int32(bank.ringBytes+partBytes)
	launch(b, kernelExpertsNarrow, grid{
		x: w.picks(b.step.shape.Columns), y: int(args.rowBlocks), threads: warps * warpThreads, sharedBytes: warps * int(args.warpBytes),
	}, args)
}

func (b *Backend) multiplySortedPicks(w *expertsWorkspace, bank *expertBank, args productArgs) {
	columns := b.step.shape.Columns
	args.segments, args.expertBytes, args.rowBlocks = bank.segments, uint64(bank.segments[0].bytes()), int32(bank.rowBlocks)
	args.picks, args.columnBlocks, args.columnBlockCount = w.route.sortedPicks, w.route.columnBlocks, w.route.columnBlockCount
	args.in, args.inStride = b.stage(bank.route, stageArgs{
		in: args.in, picks: args.picks, width: args.inStride, columns: int32(w.sortedColumns(columns)),
		picksPerInput: args.picksPerInput, inputs: int32(w.picks(columns)) / args.picksPerInput,
	})
	b.launchWide(bank.route, w.columnBlocks(columns), args)
}
