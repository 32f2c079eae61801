package backend

// Step is one batch: the columns of its spans, one span after another.
type Step struct {
	Spans []Span
	// A8 quantizes the input of each product that allows it, per column and run of
	// 64: s = max|x| / 127 and codes clamp(rne(x * (127 / max|x|)), -127, 127).
	A8 bool
}

// Injected is a token whose embedding the caller writes itself.
const Injected = -1

// Span is a run of consecutive tokens of one sequence. A step holds at most one
// span of a slot.
type Span struct {
	Slot   int     // where the sequence's recurrent state and token counts live
	Start  int     // tokens of the sequence that earlier steps consumed
	Tokens []int32 // at least one
	// Positions holds each token's time, row and column for [Rope]. When nil,
	// all three are the token's index in the sequence.
	Positions [][3]int32
	// Pages maps the sequence to the KV pool: token i is in Pages[i/PageTokens].
	Pages []int32
	// Outputs is how many of the span's last columns are outputs.
	Outputs int
	// Source is the first column that Fetch reads for the span.
	Source int

	// Tentative marks a span, of at most MaxTentative columns, that may be taken
	// back in part. Recur then records its columns and leaves the slot's state as
	// it was before them. The slot's next span through Recur says in Replay how
	// many of them stand. Those are applied first, giving the very bits that
	// untentative columns would have. Caches need nothing of the kind: entries from
	// Start on are overwritten.
	Tentative bool
	Replay    int

	// Draws ask for a token from each of the span's last len(Draws) outputs. There
	// are at most MaxTentative.
	Draws []Draw
	// Counted holds up to MaxTentative tokens for Sample to add to the slot's
	// counts, which it first clears if ResetCounts. Both need a Draw.
	Counted     []int32
	ResetCounts bool
}

// Position returns the rotary position of the span's token i.
func (s *Span) Position(i int) [3]int32 {
	if s.Positions != nil {
		return s.Positions[i]
	}
	index := int32(s.Start + i)
	return [3]int32{index, index, index}
}

// Shape counts the parts of a step.
type Shape struct {
	Columns, Spans, Outputs, Draws int
	A8                             bool
}

// Shape returns the step's counts.
func (s *Step) Shape() Shape {
	shape := Shape{Spans: len(s.Spans), A8: s.A8}
	for i := range s.Spans {
		span := &s.Spans[i]
		shape.Columns += len(span.Tokens)
		shape.Outputs += span.Outputs
		shape.Draws += len(span.Draws)
	}
	return shape
}

// NoToken is drawn in place of a token when a logit is NaN or infinite.
const NoToken = -1

// Draw describes the choice of one token. A token's n is its count in the slot.
// The span's draw number i counts the tokens of its own column and of the i-1
// before it too, which are the drafts that it supposes were accepted.
//
//  1. l = logit - Presence*[n > 0] - Frequency*n, for the tokens that Mask allows.
//  2. Order the tokens by l, largest first, the lower id first on a tie. At
//     Temperature 0 take the first. Otherwise keep the first TopK.
//  3. w = exp((l - max l) / Temperature), and W is their sum.
//  4. Drop those with w < MinP. Of the rest keep the shortest prefix whose sum
//     reaches TopP * W. The first always stays.
//  5. Take the first token whose running sum exceeds Uniform times the sum kept.
type Draw struct {
	// Mask, if not nil, has bit id%32 of word id/32 set for each token that may be
	// drawn. If it allows none the result is NoToken.
	Mask                []uint32
	Temperature         float32
	TopK                int // at least 1; may exceed the number of tokens
	TopP, MinP          float32
	Presence, Frequency float32
	Uniform             float32 // in [0, 1)
}
