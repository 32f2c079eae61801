package chat

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A Delta is text that is ready to be shown. Reasoning comes before content.
type Delta struct {
	Reasoning, Content string
}

// A Decoder turns the tokens of one reply into text, as they are generated.
//
// It holds back whatever might yet become </think>, a stop string, a tool call or
// a whole character, so the deltas are valid UTF-8 and add up to the same reply
// however the text was split into tokens.
type Decoder struct {
	codec       *Codec
	keepSpecial bool

	unfinished string  // the first bytes of a character
	marker     *finder // finds the end of reasoning
	stops      *finder
	calls      *callFilter // nil without tools

	reasoning       bool
	skipSpace       bool // between the reasoning and the answer
	stop            string
	reasoningTokens int
}

// NewDecoder returns a decoder for the reply to a prompt. The reply ends before
// the first stop string to be completed, in the reasoning or in the answer.
func (c *Codec) NewDecoder(prompt Prompt, stop []string) *Decoder {
	d := &Decoder{
		codec:       c,
		keepSpecial: prompt.usesTools,
		marker:      newFinder(thinkClose),
		stops:       newFinder(stop...),
		reasoning:   prompt.Thinking,
	}
	if len(prompt.tools) > 0 {
		d.calls = &callFilter{tools: prompt.tools, inReasoning: !prompt.constrained, marker: newFinder(callOpen)}
	}
	return d
}

// Add takes the next token. A stop token has no text, nor has any other special
// token unless the request involves tools.
func (d *Decoder) Add(token int32) Delta {
	if d.stop != "" || slices.Contains(d.codec.stopTokens, token) {
		return Delta{}
	}
	text := d.codec.tokenizer.Bytes(token)
	if d.reasoning {
		d.reasoningTokens++
	}
	if d.codec.tokenizer.IsSpecial(token) && !d.keepSpecial && (!d.reasoning || text != thinkClose) {
		return Delta{}
	}
	text, d.unfinished = wholeCharacters(d.unfinished + text)
	return d.route(text)
}

// Flush ends the reply and returns the text that was held back.
func (d *Decoder) Flush() Delta {
	var delta Delta
	if d.unfinished != "" {
		delta, d.unfinished = d.route(string(utf8.RuneError)), ""
	}
	if d.reasoning {
		delta.Reasoning += d.calls.reasoning(d.untilStop(d.marker.release())+d.stops.release()) + d.calls.endInReasoning()
	} else {
		delta.Content += d.calls.answer(d.stops.release()) + d.calls.endInAnswer()
	}
	return delta
}

// Stopped returns the stop string that has ended the reply, if one has. Further
// tokens are then ignored.
func (d *Decoder) Stopped() (stop string, ok bool) { return d.stop, d.stop != "" }

// Calls returns the tool calls of a reply that has been flushed. If there are none
// because their markup was faulty and so stayed text, it says why.
func (d *Decoder) Calls() ([]ToolCall, CallFault) {
	if d.calls == nil {
		return nil, ""
	}
	return d.calls.calls, d.calls.fault
}

// Answering reports whether the reply is past its reasoning and the space after it.
func (d *Decoder) Answering() bool { return !d.reasoning && !d.skipSpace }

// ReasoningTokens returns how many tokens were reasoning, </think> included.
func (d *Decoder) ReasoningTokens() int { return d.reasoningTokens }

// route divides text between the reasoning and the answer.
func (d *Decoder) route(text string) Delta {
	var delta Delta
	if d.reasoning {
		thought, marker, rest := d.marker.feed(text)
		if delta.Reasoning = d.calls.reasoning(d.untilStop(thought)); marker == "" || d.stop != "" {
			return delta
		}
		delta.Reasoning += d.calls.release() + d.stops.release()
		d.reasoning, d.skipSpace, text = false, true, rest
	}
	if d.skipSpace {
		text = strings.TrimLeft(text, " \t\n\v\f\r")
		d.skipSpace = text == ""
	}
	delta.Content = d.calls.answer(d.untilStop(text))
	return delta
}

// untilStop returns the text that is now known to lie before any stop string.
func (d *Decoder) untilStop(text string) string {
	if d.stop != "" {
		return ""
	}
	text, d.stop, _ = d.stops.feed(text)
	return text
}

// wholeCharacters splits off a character that the end of text cuts short. In
// the rest, each broken character becomes one U+FFFD, as Unicode recommends.
func wholeCharacters(text string) (whole, unfinished string) {
	if utf8.ValidString(text) {
		return text, ""
	}
	var out strings.Builder
	for utf8.FullRuneInString(text) {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			for size < len(text) && !utf8.FullRuneInString(text[:size+1]) {
				size++
			}
		}
		out.WriteRune(r)
		text = text[size:]
	}
	return out.String(), text
}
