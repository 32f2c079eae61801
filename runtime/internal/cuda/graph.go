package cuda

import (
	"unsafe"

	"ninferkit/runtime/internal/backend"
)

// maxGraphColumns is the widest step that is recorded. Wider ones come in too
// many shapes, and take long enough to hide their launches.
const maxGraphColumns = 32

// maxGraphs bounds the memory that recordings take.
const maxGraphs = 96

// graphKey holds everything that a step's launches depend on.
type graphKey struct {
	program *backend.Program
	shape   backend.Shape
}

// longestSpan returns a bound on the current step's spans. For a step that may be
// recorded, it holds for all steps of that shape.
func (b *Backend) longestSpan() int {
	if shape := b.step.shape; shape.Columns <= maxGraphColumns {
		return shape.Columns - shape.Spans + 1
	}
	return b.step.longestSpan
}

// graphFor returns the recording of a program for steps of this shape.
func (b *Backend) graphFor(step *backend.Step, program *backend.Program) uintptr {
	key := graphKey{program, b.step.shape}
	if executable, ok := b.graphs[key]; ok || b.err != nil {
		return executable
	}
	if len(b.graphs) == maxGraphs {
		b.dropGraphs()
	}
	var graph, executable uintptr
	b.call(cuStreamBeginCapture, b.stream, captureThreadLocal)
	program.Issue(step)

	// The capture has to end even after a failure, or the stream stays unusable.
	var cleanup calls
	cleanup.call(cuStreamEndCapture, b.stream, uintptr(unsafe.Pointer(&graph)))
	b.fail(cleanup.err)
	b.call(cuGraphInstantiate, uintptr(unsafe.Pointer(&executable)), graph, 0)
	cleanup.call(cuGraphDestroy, graph)
	if b.err == nil {
		b.graphs[key] = executable
	}
	return executable
}

func (b *Backend) dropGraphs() {
	for _, executable := range b.graphs {
		b.call(cuGraphExecDestroy, executable)
	}
	clear(b.graphs)
}
