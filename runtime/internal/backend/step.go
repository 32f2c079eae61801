package backend

// Step is one batch: the columns of its spans, one span after another.
type Step struct {
	Spans []Span
}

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
	// Draw, if not nil, asks for a token from the span's last output.
	Draw *Draw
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
}

// Shape returns the step's counts.
func (s *Step) Shape() Shape {
	shape := Shape{Spans: len(s.Spans)}
	for i := range s.Spans {
		span := &s.Spans[i]
		shape.Columns += len(span.Tokens)
		shape.Outputs += span.Outputs
		if span.Draw != nil {
			shape.Draws++
		}
	}
	return shape
}

// NoToken is drawn in place of a token when a logit is NaN or infinite.
const NoToken = -1

// Draw describes the choice of one token. With n the number of times that the
// slot has drawn a token since its First draw:
//
//  1. l = logit - Presence*[n > 0] - Frequency*n.
//  2. Order the tokens by l, largest first, the lower id first on a tie. At
//     Temperature 0 take the first. Otherwise keep the first TopK.
//  3. w = exp((l - max l) / Temperature), and W is their sum.
//  4. Drop those with w < MinP. Of the rest keep the shortest prefix whose sum
//     reaches TopP * W. The first always stays.
//  5. Take the first token whose running sum exceeds Uniform times the sum kept.
type Draw struct {
	First               bool
	Temperature         float32
	TopK                int // at least 1; may exceed the number of tokens
	TopP, MinP          float32
	Presence, Frequency float32
	Uniform             float32 // in [0, 1)
}
