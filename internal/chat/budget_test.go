package chat

import (
	"math/bits"
	"slices"
	"testing"
)

// run returns what a model that wants to say text says under a budget. It asks
// about the last drafts tokens before it has them accepted.
func run(c *Codec, b *Budget, wanted []int32, drafts int) string {
	var said []int32
	allowed := make([]uint32, (c.tokenizer.Count()+31)/32)
	for accepted := 0; len(wanted) > 0; {
		if b.Mask(said[accepted:], allowed) {
			word := slices.IndexFunc(allowed, func(word uint32) bool { return word != 0 })
			said = append(said, int32(word*32+bits.TrailingZeros32(allowed[word])))
		} else {
			said, wanted = append(said, wanted[0]), wanted[1:]
		}
		for ; len(said)-accepted > drafts; accepted++ {
			b.Accept(said[accepted])
		}
	}
	return c.tokenizer.Decode(said)
}

func TestBudget(t *testing.T) {
	const closing = "\n\n Considering the limited time by the user, I have to give the solution based on the thinking directly now.\n</think>\n\n"
	c := codec(t, "")
	tests := []struct {
		name   string
		limit  int
		wanted []int32
		want   string
	}{
		{"reasoning is closed", 2, c.tokenizer.Encode("1234"), "12" + closing + "34"},
		{"no reasoning at all", 0, c.tokenizer.Encode("1"), closing + "1"},
		{"the model closes in time", 2, c.tokenizer.Encode("1</think>234"), "1</think>234"},
		{"it spells the marker out", 9, cutUp(c, "<</think>234", func() int { return 1 }), "<</think>234"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			for _, drafts := range []int{0, 3} {
				if got := run(c, c.NewBudget(tt.limit, nil), tt.wanted, drafts); got != tt.want {
					t.Errorf("with %d drafts: got %q, want %q", drafts, got, tt.want)
				}
			}
		})
	}
}
