package engine_test

import (
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/fixture/budget"
	"ninferkit/runtime/engine"
)

var (
	configValue = regexp.MustCompile(`[:,\[](-?[0-9][0-9.e+-]*|true|false)`)
	oddNumbers  = []string{"0", "-1", "0.5", "1e-30", "1e30", "true", "false", "null", "1024", "2047", "2048", "4096", "1048576", "16777216", "1073741824", "9223372036854775807"}
	// oddWords are ids out of range, and NaN, infinities and the largest numbers of each format.
	oddWords = []uint32{0, 2033, 2047, 1 << 24, 1 << 31, math.MaxUint32, 0x7f807f80, 0x7c007c00, 0x7f7f7f7f, 0x7bff7bff}
)

// apply makes one edit, of a kind, at a place and with a value that are all taken modulo what there is.
func (d *tampering) apply(kind, place, value int) {
	b, object := &d.Bindings[place%len(d.Bindings)], d.Objects[value%len(d.Objects)]
	switch kind % 10 {
	case 0:
		*b = format.Binding{Name: b.Name, Object: object.ID}
	case 1:
		d.rebindInPieces(b, value)
	case 2:
		d.Bindings = slices.Delete(d.Bindings, place%len(d.Bindings), place%len(d.Bindings)+1)
	case 3:
		if object.Bytes >= 4 {
			d.words[object.Offset+int64(place>>4)*4%(object.Bytes&^3)] = oddWords[place%16%len(oddWords)]
		}
	case 4:
		d.Components[0].Proposal.Rows = int64(value % 2100)
	case 5:
		if shape := object.Shape; len(shape) == 2 {
			shape[0], shape[1] = shape[1], shape[0]
		}
	default:
		d.editConfig(&d.Components[place%len(d.Components)], place/len(d.Components), value)
	}
}

// rebindInPieces keeps a parameter's size, but takes its end from some other tensor.
func (d *tampering) rebindInPieces(b *format.Binding, value int) {
	own, other := slices.IndexFunc(d.Objects, func(o format.Object) bool { return o.ID == b.Object }), d.Objects[value%len(d.Objects)]
	if own < 0 || len(d.Objects[own].Shape) == 0 || other.Kind != format.KindTensor {
		return
	}
	size, row := d.Objects[own].Elements(), d.Objects[own].Shape[len(d.Objects[own].Shape)-1]
	tail := min(size-1, other.Elements(), row*int64(1+value>>10))
	*b = format.Binding{Name: b.Name, Parts: []format.Part{{Object: b.Object, End: size - tail}, {Object: other.ID, Begin: other.Elements() - tail, End: other.Elements()}}}
}

func (d *tampering) editConfig(c *format.Component, place, value int) {
	found := configValue.FindAllSubmatchIndex(c.Config, -1)
	if len(found) == 0 {
		return
	}
	at, text := found[place%len(found)], strconv.Itoa(1+value>>2%(8<<(value%4*2)))
	if value%4 == 3 {
		text = oddNumbers[value>>2%len(oddNumbers)]
	}
	c.Config = slices.Concat(c.Config[:at[2]], []byte(text), c.Config[at[3]:])
}

// briefRun opens an artifact and generates a few tokens, which must be tokens of its vocabulary.
func briefRun(t *testing.T, path string, opts engine.Options, picture []engine.Media) (ids []int32, err error) {
	e, err := engine.Open(t.Context(), path, small(opts))
	if err != nil {
		return nil, err
	}
	defer e.Close()
	g, err := e.Generate(t.Context(), engine.Request{Prompt: []int32{2001, 290, 198, 518, 0, 2002, 198, 2001, 295}, MaxTokens: 4, Media: picture, TopLogprobs: 1})
	if err != nil {
		return nil, err
	}
	for token := range g.Tokens() {
		if ids = append(ids, token.ID); token.ID < 0 || int(token.ID) >= e.Info().Tokens {
			t.Errorf("token %d is not among the %d", token.ID, e.Info().Tokens)
		}
	}
	_, err = g.Wait()
	return ids, err
}

// try tampers as edits says, five bytes for each. What still runs must give the same
// tokens with a drafter as without. It reports whether the artifact ran.
func (s *specimen) try(t *testing.T, mode uint8, edits []byte) (ran bool) {
	var picture []engine.Media
	opts := engine.Options{Vision: mode&1 != 0, KVType: []string{"bf16", "rk4v4"}[mode>>1&1]}
	path := s.tamper(t, func(d *tampering) {
		for e := range slices.Chunk(edits[:min(len(edits)/5, 6)*5], 5) {
			d.apply(int(e[0]), int(e[1])<<8|int(e[2]), int(e[3])<<8|int(e[4]))
		}
		if mode>>2&3 != 0 {
			d.refit()
		}
		if config, err := arch.FromArtifact(d.Components); err == nil && opts.Vision {
			v := config.Vision
			picture = []engine.Media{{At: 1, Rows: v.Merge, Columns: 2 * v.Merge, Patches: make([]float32, min(6*v.Merge*v.Merge*v.TemporalPatch*v.Patch*v.Patch, 1<<20))}}
		}
	})
	allocated := budget.Allocated(func() {
		plain, err := briefRun(t, path, opts, picture)
		if ran = err == nil; !ran {
			return
		}
		opts.Drafter, opts.ProposalHead = []string{"mtp", s.drafter}[mode>>4&1], mode>>5&1 != 0
		if drafted, err := briefRun(t, path, opts, picture); err == nil && !slices.Equal(drafted, plain) {
			t.Errorf("got %v with %s and %v without", drafted, opts.Drafter, plain)
		}
	})
	if allocated > 256<<20 {
		t.Errorf("a tiny artifact took %d MiB", allocated>>20)
	}
	return ran
}

func FuzzOpen(f *testing.F) {
	specimens := []*specimen{newSpecimen(f, dense, "bf16"), newSpecimen(f, dense, quantizing[dense]), newSpecimen(f, moe, "bf16"), newSpecimen(f, moe, quantizing[moe])}
	for kind := range uint8(8) {
		f.Add(kind*0x45+4, []byte{kind, 0, 4 * kind, 0, 21})
	}
	f.Fuzz(func(t *testing.T, mode uint8, edits []byte) { specimens[mode>>6].try(t, mode, edits) })
}

func TestTamperedArtifactsRunOrAreRefused(t *testing.T) {
	const count = 24
	s, source, ran := newSpecimen(t, dense, "bf16"), rand.NewChaCha8([32]byte{}), 0
	for i := range count {
		choices := make([]byte, 6)
		_, _ = source.Read(choices) // it never fails
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			if s.try(t, choices[0], choices[1:]) {
				ran++
			}
		})
	}
	if ran == 0 || ran == count {
		t.Errorf("%d of %d ran, so one side is not tested", ran, count)
	}
}
