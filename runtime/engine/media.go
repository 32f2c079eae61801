package engine

import (
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"unsafe"

	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// encoder is the vision tower as the scheduler sees it.
type encoder interface {
	Encode(patches []float32, rows, columns int) ([]float32, error)
}

// A mediaKey identifies a picture and its place in a prompt.
type mediaKey struct {
	at, rows, columns int
	digest            uint64
}

// digestSeed is random and secret, so nobody can prepare two pictures that collide.
var digestSeed = maphash.MakeSeed()

// A picture is a Media that prefill has yet to pass.
type picture struct {
	Media
	tokens     int
	embeddings []float32 // nil until prefill reaches it
}

// attachMedia checks a request's media and lays out the positions of its prompt.
func (e *Engine) attachMedia(seq *sequence) error {
	media := seq.request.Media
	if len(media) == 0 {
		return nil
	}
	if e.vision == nil {
		return fmt.Errorf("%w: it has media, but the vision tower is not loaded; start with --vision", ErrInvalidRequest)
	}
	end := 0
	for i, m := range media {
		tokens, err := m.check(e.vision, e.info.VisionTokens)
		if err == nil && (m.At < end || m.At > len(seq.history)-tokens) {
			err = fmt.Errorf("its %d tokens from index %d do not lie between %d and the prompt's end at %d", tokens, m.At, end, len(seq.history))
		}
		if err != nil {
			return fmt.Errorf("%w: media %d: %w", ErrInvalidRequest, i, err)
		}
		end = m.At + tokens
		patches := unsafe.Slice((*byte)(unsafe.Pointer(&m.Patches[0])), 4*len(m.Patches))
		seq.mediaKeys = append(seq.mediaKeys, mediaKey{m.At, m.Rows, m.Columns, maphash.Bytes(digestSeed, patches)})
		seq.pictures = append(seq.pictures, picture{Media: m, tokens: tokens})
	}
	seq.request.Media = nil
	seq.positions, seq.ropeDelta = layOut(len(seq.history), seq.pictures, e.vision.Merge)
	return nil
}

// check returns the number of tokens that the picture becomes.
func (m Media) check(v *arch.Vision, maxTokens int) (int, error) {
	rows, columns := m.Rows/v.Merge, m.Columns/v.Merge
	if rows < 1 || columns < 1 || m.Rows%v.Merge != 0 || m.Columns%v.Merge != 0 {
		return 0, fmt.Errorf("%d by %d patches are not whole squares of %d", m.Rows, m.Columns, v.Merge)
	}
	if rows > maxTokens/columns {
		return 0, fmt.Errorf("its %d by %d tokens exceed the limit of %d; make it smaller", rows, columns, maxTokens)
	}
	if want := m.Rows * m.Columns * 3 * v.TemporalPatch * v.Patch * v.Patch; len(m.Patches) != want {
		return 0, fmt.Errorf("%d by %d patches have %d values, not %d", m.Rows, m.Columns, want, len(m.Patches))
	}
	for i, value := range m.Patches {
		if finite := math.Abs(float64(value)) <= math.MaxFloat32; !finite {
			return 0, fmt.Errorf("value %d of its patches is %v", i, value)
		}
	}
	return rows * columns, nil
}

// layOut returns the time, row and column of each token of a prompt, and what the
// tokens after it add to their indices. A picture takes as many positions as its
// longer side has tokens.
func layOut(length int, pictures []picture, merge int) (positions [][3]int32, delta int32) {
	positions = make([][3]int32, 0, length)
	next := int32(0)
	textUpTo := func(end int) {
		for ; len(positions) < end; next++ {
			positions = append(positions, [3]int32{next, next, next})
		}
	}
	for _, p := range pictures {
		textUpTo(p.At)
		rows, columns := int32(p.Rows/merge), int32(p.Columns/merge)
		for i := range rows * columns {
			positions = append(positions, [3]int32{next, next + i/columns, next + i%columns})
		}
		next += max(rows, columns)
	}
	textUpTo(length)
	return positions, next - int32(length)
}

// An injector replaces placeholders by the vision tower's embeddings.
type injector struct {
	tower      encoder
	hidden     int
	ids        []int32
	embeddings []float32
}

// inject returns the history from begin to end with its placeholders marked, and a
// row for each token up to the last of them. Both are good until the next call,
// whose begin may not be earlier for the same sequence. A failure ends the sequence.
func (in *injector) inject(seq *sequence, begin, end int) (ids []int32, embeddings []float32) {
	for len(seq.pictures) > 0 && seq.pictures[0].At+seq.pictures[0].tokens <= begin {
		seq.pictures[0], seq.pictures = picture{}, seq.pictures[1:]
	}
	if len(seq.pictures) == 0 || seq.pictures[0].At >= end {
		return seq.history[begin:end], nil
	}
	in.ids = append(in.ids[:0], seq.history[begin:end]...)
	in.embeddings = slices.Grow(in.embeddings[:0], (end-begin)*in.hidden)
	for i := 0; i < len(seq.pictures) && seq.pictures[i].At < end; i++ {
		p := &seq.pictures[i]
		if p.embeddings == nil {
			encoded, err := in.tower.Encode(p.Patches, p.Rows, p.Columns)
			if err != nil {
				seq.end(fmt.Errorf("the picture at token %d: %w", p.At, err))
				return nil, nil
			}
			p.embeddings = slices.Clone(encoded)
		}
		first, last := max(begin, p.At), min(end, p.At+p.tokens)
		in.embeddings = in.embeddings[:(last-begin)*in.hidden]
		copy(in.embeddings[(first-begin)*in.hidden:], p.embeddings[(first-p.At)*in.hidden:])
		for j := first; j < last; j++ {
			in.ids[j-begin] = backend.Injected
		}
	}
	return in.ids, in.embeddings
}
