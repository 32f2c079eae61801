package chat

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func decodeAll(t *testing.T, d *Decoder, tokens []int32) Delta {
	t.Helper()
	var sum Delta
	add := func(delta Delta) {
		if !utf8.ValidString(delta.Reasoning) || !utf8.ValidString(delta.Content) {
			t.Errorf("delta %q is not UTF-8", delta)
		}
		sum = Delta{sum.Reasoning + delta.Reasoning, sum.Content + delta.Content}
	}
	for _, token := range tokens {
		add(d.Add(token))
	}
	add(d.Flush())
	return sum
}

// cutUp encodes text in pieces whose lengths next chooses.
func cutUp(c *Codec, text string, next func() int) []int32 {
	var tokens []int32
	for text != "" {
		n := min(next(), len(text))
		tokens, text = append(tokens, c.tokenizer.Encode(text[:n])...), text[n:]
	}
	return tokens
}

func TestDecoder(t *testing.T) {
	c := codec(t, "")
	tests := []struct {
		name     string
		thinking bool
		text     string
		stops    []string
		want     Delta
		stop     string
	}{
		{"answer only", false, " a</think>b", nil, Delta{"", " a</think>b"}, ""},
		{"reasoning keeps its newline", true, "a\n</think>\n\n \tb \n", nil, Delta{"a\n", "b \n"}, ""},
		{"only the first marker counts", true, "a</think>b</think>c", nil, Delta{"a", "b</think>c"}, ""},
		{"other white space stays", true, "</think>\u3000a", nil, Delta{"", "\u3000a"}, ""},
		{"near miss of the marker", true, "<</thin</think>a", nil, Delta{"<</thin", "a"}, ""},
		{"unfinished marker", true, "a</thi", nil, Delta{"a</thi", ""}, ""},
		{"stop in the answer", true, "a</think>b.c", []string{"."}, Delta{"a", "b"}, "."},
		{"stop in the reasoning", true, "a.b</think>c", []string{"."}, Delta{"a", ""}, "."},
		{"stop in an unfinished marker", true, "a</th", []string{"/"}, Delta{"a<", ""}, "/"},
		{"stop does not span the marker", true, "a</think>b", []string{"ab"}, Delta{"a", "b"}, ""},
		{"stop does not match dropped space", true, "a</think>\n\nb", []string{"\n\n"}, Delta{"a", "b"}, ""},
		{"stop that overlaps itself", false, "aaabx", []string{"aab"}, Delta{"", "a"}, "aab"},
		{"first stop to be completed", false, "abcd", []string{"abcd", "bc"}, Delta{"", "a"}, "bc"},
		{"longest stop at one place", false, "abc", []string{"c", "bc"}, Delta{"", "a"}, "bc"},
		{"unfinished stop", false, "a EN", []string{"END", ""}, Delta{"", "a EN"}, ""},
		{"whole characters", false, "潮🌊", nil, Delta{"", "潮🌊"}, ""},
		{"broken characters", false, "\xf0\x9f\x8ca\x80\xed\xa0\xe6\xbd", nil, Delta{"", "\uFFFDa\uFFFD\uFFFD\uFFFD\uFFFD"}, ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			for _, size := range []int{1, len(tt.text)} {
				d := c.NewDecoder(Prompt{Thinking: tt.thinking}, tt.stops)
				got := decodeAll(t, d, cutUp(c, tt.text, func() int { return size }))
				if stop, _ := d.Stopped(); got != tt.want || stop != tt.stop {
					t.Errorf("in pieces of %d: got %q stopped by %q, want %q and %q", size, got, stop, tt.want, tt.stop)
				}
			}
		})
	}
}

func TestDecoderHoldsBackNoMoreThanItMust(t *testing.T) {
	c := codec(t, "")
	d := c.NewDecoder(Prompt{Thinking: true}, []string{"END"})
	var got []string
	for _, token := range cutUp(c, "a</bENoé", func() int { return 1 }) {
		got = append(got, d.Add(token).Reasoning)
	}
	if want := []string{"a", "", "", "</b", "", "", "ENo", "", "é"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSpecialTokensShowOnlyWithTools(t *testing.T) {
	c := codec(t, "")
	tests := []struct {
		name    string
		request Request
		want    string
	}{
		{"no tools", Request{Messages: []Message{user("?")}}, ""},
		{"tools", Request{Messages: []Message{user("?")}, Tools: []Tool{{Name: "f"}}}, "<|box_start|>"},
		{"tool history", Request{Messages: []Message{user("?"), {Role: ToolResult}}}, "<|box_start|>"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got := decodeAll(t, c.NewDecoder(encode(t, c, tt.request), nil), []int32{boxStart, imEnd})
			if want := (Delta{Reasoning: tt.want}); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestReasoningTokens(t *testing.T) {
	c := codec(t, "")
	tokens := c.tokenizer.Encode("1\n</think>\n\n2<|im_end|>")
	for thinking, want := range map[bool]int{true: 3, false: 0} {
		d := c.NewDecoder(Prompt{Thinking: thinking}, nil)
		if decodeAll(t, d, tokens); d.ReasoningTokens() != want {
			t.Errorf("thinking %t: got %d, want %d", thinking, d.ReasoningTokens(), want)
		}
	}
}

// wholeReply is what a decoder must give, worked out from the complete text.
func wholeReply(text string, thinking bool, stops []string) Delta {
	untilStop := func(text string) (string, bool) {
		for end := range len(text) + 1 {
			start := end
			for _, stop := range stops {
				if stop != "" && strings.HasSuffix(text[:end], stop) {
					start = min(start, end-len(stop))
				}
			}
			if start < end {
				return text[:start], true
			}
		}
		return text, false
	}
	var reply Delta
	if text = string([]rune(text)); thinking {
		reasoning, answer, _ := strings.Cut(text, thinkClose)
		var stopped bool
		if reply.Reasoning, stopped = untilStop(reasoning); stopped {
			return reply
		}
		text = strings.TrimLeft(answer, " \n")
	}
	reply.Content, _ = untilStop(text)
	return reply
}

func TestDecoderIgnoresTokenBoundaries(t *testing.T) {
	c := codec(t, "")
	pieces := []string{"a", "b", "er", " ", "\n", "<", "</", "think", ">", thinkClose, "é", "🌊"}
	rng := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		text := randomText(rng, append([]string{"\xff", "\xc3"}, pieces...), 16)
		stops, thinking := []string{randomText(rng, pieces, 3), randomText(rng, pieces, 3)}, rng.IntN(3) > 0
		tokens := cutUp(c, text, func() int { return 1 + rng.IntN(12) })
		got := decodeAll(t, c.NewDecoder(Prompt{Thinking: thinking}, stops), tokens)
		if want := wholeReply(text, thinking, stops); got != want {
			t.Fatalf("text %q, stops %q, thinking %t: got %q, want %q", text, stops, thinking, got, want)
		}
	}
}
