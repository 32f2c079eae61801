package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// toNFC returns text in Unicode normalization form C.
//
// Package norm breaks a run of more than 30 combining marks with a grapheme
// joiner. Models were trained without that, so such text takes a slower path.
func toNFC(text string) string {
	normal := norm.NFC.String(text)
	if strings.Count(normal, norm.GraphemeJoiner) == strings.Count(text, norm.GraphemeJoiner) {
		return normal
	}
	return compose(decompose(text))
}

// A character is one code point and its canonical combining class.
type character struct {
	r     rune
	class uint8
}

// decompose returns form D: characters taken apart, each run of marks sorted.
func decompose(text string) []character {
	var chars []character
	for _, whole := range text {
		for _, r := range norm.NFD.String(string(whole)) {
			chars = append(chars, character{r, norm.NFD.PropertiesString(string(r)).CCC()})
		}
	}
	for start := 0; start < len(chars); start++ {
		end := start
		for end < len(chars) && chars[end].class != 0 {
			end++
		}
		slices.SortStableFunc(chars[start:end], func(a, b character) int { return cmp.Compare(a.class, b.class) })
		start = end
	}
	return chars
}

// compose joins each character to the last base character, if Unicode has one
// code point for the two and no mark of the same class stands between them.
func compose(chars []character) string {
	out := make([]rune, 0, len(chars))
	base, lastClass := -1, uint8(0)
	for _, c := range chars {
		if base >= 0 && (base == len(out)-1 || lastClass < c.class) {
			pair := norm.NFC.String(string([]rune{out[base], c.r}))
			if r, size := utf8.DecodeRuneInString(pair); size == len(pair) {
				out[base] = r
				continue
			}
		}
		if c.class == 0 {
			base = len(out)
		}
		out, lastClass = append(out, c.r), c.class
	}
	return string(out)
}
