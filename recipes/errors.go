package recipes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ninferkit/internal/suggest"
)

// Error is one fault in a recipe. Lines and columns count from 1.
type Error struct {
	File         string
	Line, Column int
	Message      string
}

// Error returns "file:line:column: message".
func (e *Error) Error() string {
	return fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, e.Message)
}

type position struct {
	file         string
	line, column int
}

func (p position) String() string { return fmt.Sprintf("%s:%d:%d", p.file, p.line, p.column) }

// faults collects errors, the first for each position: a rule that is wrong for
// sixty-four layers is still one mistake.
type faults struct {
	list []*Error
	seen map[position]bool
}

func (f *faults) add(at position, message string, args ...any) {
	if f.seen[at] {
		return
	}
	if f.seen == nil {
		f.seen = map[position]bool{}
	}
	f.seen[at] = true
	f.list = append(f.list, &Error{at.file, at.line, at.column, fmt.Sprintf(message, args...)})
}

func (f *faults) full() bool { return len(f.list) > maxFaults }

// err joins the faults in reading order; it is nil if there are none.
func (f *faults) err() error {
	slices.SortFunc(f.list, func(a, b *Error) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	var errs []error
	for _, e := range f.list[:min(len(f.list), maxFaults)] {
		errs = append(errs, e)
	}
	if f.full() {
		errs = append(errs, fmt.Errorf("only %d errors are shown", maxFaults))
	}
	return errors.Join(errs...)
}

// choices ends a message with the known name nearest to word, or else all of them.
func choices(word string, known []string) string {
	return cmp.Or(suggest.Hint(word, known), "; choose from "+strings.Join(known, ", "))
}
