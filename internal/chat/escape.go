package chat

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"ninferkit/internal/ordered"
)

// A template returns one string, in which its own text and the request's cannot
// be told apart. So request text is marked before rendering, and the marks are
// taken out again before tokenizing. They are Unicode noncharacters, which
// survive trim and tojson.
const (
	// markPlain follows the first character of a control token. The token is
	// plain text, and the template does not recognise it either.
	markPlain = '\uFDD0'
	// markOpened follows <tool_response>, and markClosing comes before
	// </tool_response>. The tag is plain text, but the template can see it.
	markOpened  = '\uFDD1'
	markClosing = '\uFDD2'
	// markCut is where the prompt ends.
	markCut = '\uFDD3'
	// markQuote comes before any of these five that the request itself holds.
	markQuote = '\uFDD4'
)

const (
	resultOpen  = "<tool_response>"
	resultClose = "</tool_response>"
)

func isMark(r rune) bool { return r >= markPlain && r <= markQuote }

// isBlank is what a template's trim removes.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r >= 0x1C && r <= 0x1F }

// escape marks the control tokens in text. One that the end of the text cuts
// short is marked too, since the template might complete it: a parameter named
// "<|im_end|" is followed by ">". Bytes that are not UTF-8 become U+FFFD.
func (c *Codec) escape(text string) string {
	controls := c.tokenizer.ControlOffsets(strings.TrimRightFunc(text, isBlank))
	if len(controls) == 0 && utf8.ValidString(text) && !strings.ContainsFunc(text, isMark) {
		return text
	}
	var out strings.Builder
	for i, r := range text {
		if isMark(r) {
			out.WriteRune(markQuote)
		}
		out.WriteRune(r)
		if len(controls) > 0 && controls[0] == i {
			out.WriteRune(markPlain)
			controls = controls[1:]
		}
	}
	return out.String()
}

// escapeJSON escapes every string and key of a parsed value, in place.
func (c *Codec) escapeJSON(value any) any {
	switch v := value.(type) {
	case string:
		return c.escape(v)
	case []any:
		for i := range v {
			v[i] = c.escapeJSON(v[i])
		}
	case ordered.Object:
		for i, m := range v {
			v[i] = ordered.Member{Key: c.escape(m.Key), Value: c.escapeJSON(m.Value)}
		}
	}
	return value
}

// escapeUser escapes a user's text. Templates treat a turn that is wrapped in
// <tool_response> as no new question, so that wrapping stays visible to them.
func (c *Codec) escapeUser(text string) string {
	trimmed := strings.TrimFunc(text, isBlank)
	if !strings.HasPrefix(trimmed, resultOpen) || !strings.HasSuffix(trimmed, resultClose) {
		return c.escape(text)
	}
	start, end := strings.Index(text, resultOpen)+len(resultOpen), strings.LastIndex(text, resultClose)
	return text[:start] + string(markOpened) + c.escape(text[start:end]) + string(markClosing) + text[end:]
}

// escapeAroundThinking escapes an assistant's text, except for a <think> at its
// start and its first </think>.
func (c *Codec) escapeAroundThinking(text string) string {
	start := 0
	if strings.HasPrefix(strings.TrimLeftFunc(text, isBlank), thinkOpen) {
		start = strings.Index(text, thinkOpen) + len(thinkOpen)
	}
	reasoning, answer, closed := strings.Cut(text[start:], thinkClose)
	escaped := text[:start] + c.escape(reasoning)
	if closed {
		escaped += thinkClose + c.escape(answer)
	}
	return escaped
}

// A rendering is the text of a prompt with the marks taken out.
type rendering struct {
	text  string
	plain []int // the offsets of control tokens that are ordinary text
	cut   bool  // whether the text ended at a markCut
}

func unescape(marked string) rendering {
	var out rendering
	text := make([]byte, 0, len(marked))
	for !out.cut {
		i := strings.IndexFunc(marked, isMark)
		if i < 0 {
			text = append(text, marked...)
			break
		}
		mark, size := utf8.DecodeRuneInString(marked[i:])
		text, marked = append(text, marked[:i]...), marked[i+size:]
		switch mark {
		case markPlain:
			_, last := utf8.DecodeLastRune(text)
			out.plain = append(out.plain, len(text)-last)
		case markOpened:
			out.plain = append(out.plain, len(text)-len(resultOpen))
		case markClosing:
			out.plain = append(out.plain, len(text))
		case markQuote:
			_, next := utf8.DecodeRuneInString(marked)
			text, marked = append(text, marked[:next]...), marked[next:]
		case markCut:
			// The mark shields the content's end from trimming. The space that
			// was put after it shows whether the template would have trimmed.
			if out.cut = true; !strings.HasPrefix(marked, " ") {
				text = bytes.TrimRightFunc(text, isBlank)
			}
		}
	}
	slices.Sort(out.plain)
	out.text = string(text)
	return out
}
