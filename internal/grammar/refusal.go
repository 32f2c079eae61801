package grammar

import "fmt"

// Error says why a spec cannot be enforced. It is always the request's fault.
type Error struct {
	Tool    string // empty for the answer's schema
	Path    string // a JSON pointer into the schema, such as #/properties/age
	Keyword string // empty if no single one is at fault
	Reason  string
}

func (e *Error) Error() string {
	text := "the schema"
	if e.Tool != "" {
		text += fmt.Sprintf(" of tool %q", e.Tool)
	}
	text += " cannot be enforced: "
	if e.Keyword != "" {
		text += fmt.Sprintf("%.80q at %.200s ", e.Keyword, e.Path)
	}
	return text + e.Reason
}

// refuse abandons a compilation from any depth of its recursion; see [attempt].
func refuse(path, keyword, format string, args ...any) {
	panic(&Error{Path: path, Keyword: keyword, Reason: fmt.Sprintf(format, args...)})
}

// attempt runs compile and returns the error with which it was refused, if it was.
func attempt(compile func()) (err *Error) {
	defer func() {
		if cause := recover(); cause != nil {
			var refused bool
			if err, refused = cause.(*Error); !refused {
				panic(cause)
			}
		}
	}()
	compile()
	return nil
}

// A budget bounds the time and memory of a compilation, in steps of some tens of
// nanoseconds or bytes. Steps are counted so that a verdict does not depend on load.
type budget struct{ spent int }

const maxSteps = 4_000_000

func (b *budget) spend(steps int) {
	if b.spent += steps; b.spent > maxSteps {
		refuse("", "", "it is too complex; use fewer alternatives, simpler patterns or a smaller minLength")
	}
}
