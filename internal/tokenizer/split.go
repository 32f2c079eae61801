package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A splitter returns the length of the first word of a text that is not empty.
// Each is a regular expression written out by hand: Go's regexp has no
// lookahead, and would be many times slower.
type splitter func(text string) int

// A class is a set of kinds of character.
type class uint8

const (
	letter  class = 1 << iota // \p{L}
	mark                      // \p{M}
	number                    // \p{N}
	newline                   // \r and \n
	blank                     // the rest of \s
	symbol                    // anything else, bytes that are not UTF-8 included

	space = newline | blank
)

var asciiClasses = func() (classes [utf8.RuneSelf]class) {
	for r := range classes {
		classes[r] = classOf(rune(r))
	}
	return classes
}()

func classOf(r rune) class {
	switch {
	case unicode.IsLetter(r):
		return letter
	case r == '\r' || r == '\n':
		return newline
	case unicode.IsSpace(r):
		return blank
	case unicode.IsNumber(r):
		return number
	case unicode.IsMark(r):
		return mark
	}
	return symbol
}

// classAt returns the class and size of the character at i, or zeros at the end.
func classAt(text string, i int) (class, int) {
	if i >= len(text) {
		return 0, 0
	}
	if c := text[i]; c < utf8.RuneSelf {
		return asciiClasses[c], 1
	}
	r, size := utf8.DecodeRuneInString(text[i:])
	return classOf(r), size
}

// skip returns the end of the run of characters in set that starts at i.
func skip(text string, i int, set class) int {
	for {
		c, size := classAt(text, i)
		if c&set == 0 {
			return i
		}
		i += size
	}
}

// qwenSplitter follows [Qwen2Pattern] or [Qwen35Pattern], which differ only in
// the characters that make up a word.
func qwenSplitter(word class) splitter {
	punctuation := (symbol | mark) &^ word
	return func(text string) int {
		if n := contraction(text, strings.EqualFold); n > 0 {
			return n
		}
		first, size := classAt(text, 0)
		second, _ := classAt(text, size)
		switch {
		case first == number:
			return size
		case first&word != 0, first != newline && second&word != 0:
			return skip(text, size, word)
		case first&punctuation != 0, text[0] == ' ' && second&punctuation != 0:
			return skip(text, skip(text, size, punctuation), newline)
		}
		end := skip(text, size, space)
		if last := strings.LastIndexAny(text[:end], "\r\n"); last >= 0 {
			return last + 1
		}
		return spaceWord(text[:end], end < len(text))
	}
}

// splitDigitsGPT2 makes each digit a word, and splits the stretches between
// digits by GPT-2's pattern:
//
//	's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
func splitDigitsGPT2(text string) int {
	if n := contraction(text, func(a, b string) bool { return a == b }); n > 0 {
		return n
	}
	first, size := classAt(text, 0)
	if first == number {
		return size
	}
	if text[0] == ' ' {
		first, _ = classAt(text, size)
	}
	switch first {
	case letter:
		return skip(text, size, letter)
	case symbol, mark:
		return skip(text, size, symbol|mark)
	}
	end := skip(text, size, space)
	next, _ := classAt(text, end)
	return spaceWord(text[:end], end < len(text) && next != number)
}

// contraction returns the length of an English contraction that starts text, or 0.
func contraction(text string, equal func(a, b string) bool) int {
	if text[0] != '\'' {
		return 0
	}
	for _, ending := range [...]string{"s", "t", "re", "ve", "m", "ll", "d"} {
		// Count characters, not bytes: "ſ" folds to "s".
		end := 1
		for range len(ending) {
			_, size := utf8.DecodeRuneInString(text[end:])
			end += size
		}
		if equal(text[1:end], ending) {
			return end
		}
	}
	return 0
}

// spaceWord is \s+(?!\S)|\s+ for a run of white space: if text follows, the
// run leaves its last character to the next word.
func spaceWord(run string, followed bool) int {
	if _, last := utf8.DecodeLastRuneInString(run); followed && last < len(run) {
		return len(run) - last
	}
	return len(run)
}
