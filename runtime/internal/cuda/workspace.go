package cuda

// workspace is scratch memory that all layers share. Loading sizes it.
type workspace struct {
	// A product and a mixer never run at once, so they share two areas.
	columns scratch // a normed operand; attention's partial sums; DeltaNet's vectors
	staged  scratch // an operand laid out for a wide product; attention's queries

	gateUp                         scratch // the two halves of an unfused SwiGLU
	partialWeights, deltaChunks    scratch
	sliceKeys, candidates, running scratch

	experts map[expertsShape]*expertsWorkspace
}

type scratch struct {
	at    pointer
	bytes int
}

// reserve grows a scratch area to at least the given size.
func (b *Backend) reserve(s *scratch, bytes int) {
	if bytes <= s.bytes || b.err != nil {
		return
	}
	b.synchronize()
	b.dropGraphs() // they hold the old address
	b.free(s.at)
	*s = scratch{}
	if at := b.allocate(bytes); b.err == nil {
		*s = scratch{at, bytes}
	}
}
