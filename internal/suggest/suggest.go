// Package suggest finds the valid name that a mistyped one was meant to be.
package suggest

import (
	"fmt"
	"strings"
)

// maxWord bounds the work for words that come from untrusted files.
const maxWord = 256

// Nearest returns the known name closest to word, ignoring case: the one that
// takes the fewest edits, if they change at most a third of it, or else the
// shortest that begins with word. Ties go to the earlier name.
func Nearest(word string, known []string) (string, bool) {
	if word == "" || len(word) > maxWord {
		return "", false
	}
	word = strings.ToLower(word)
	var closest, completion string
	var fewest int
	letters := []rune(word)
	for _, name := range known {
		lower := strings.ToLower(name)
		if strings.HasPrefix(lower, word) && (completion == "" || len(name) < len(completion)) {
			completion = name
		}
		allowed, other := max(len(word), len(lower), 3)/3, []rune(lower)
		if closest != "" {
			allowed = min(allowed, fewest-1)
		}
		if max(len(letters)-len(other), len(other)-len(letters)) > allowed {
			continue
		}
		if edits := distance(letters, other); edits <= allowed {
			closest, fewest = name, edits
		}
	}
	if closest == "" {
		closest = completion
	}
	return closest, closest != ""
}

// Hint returns `; did you mean "x"?` for the end of an error message, or ""
// when no known name is close to word.
func Hint(word string, known []string) string {
	if name, ok := Nearest(word, known); ok {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	return ""
}

// distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn a into b.
func distance(a, b []rune) int {
	older, previous, current := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := range a {
		current[0] = i + 1
		for j := range b {
			substitute := previous[j]
			if a[i] != b[j] {
				substitute++
			}
			current[j+1] = min(substitute, previous[j+1]+1, current[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				current[j+1] = min(current[j+1], older[j-1]+1)
			}
		}
		older, previous, current = previous, current, older
	}
	return previous[len(b)]
}
