package chattemplates

import (
	"errors"
	"fmt"

	"github.com/ardanlabs/jinja"
)

// Work is counted in bytes copied, and the rest in what it roughly costs beside
// that. The limits grow with the context, so a long conversation never meets them.
const (
	stepCost  = 256
	valueCost = 8

	baseWork, workPerByte     = stepCost << 20, stepCost
	baseOutput, outputPerByte = 16 << 20, 16

	maxCallDepth  = 64
	maxValueDepth = 1024
	maxRange      = 100_000 // as in Jinja's sandbox
)

var (
	errWork   = errors.New("the template takes too many steps; look for a runaway loop")
	errOutput = errors.New("the template writes too much text; look for a runaway loop")
	errDepth  = fmt.Errorf("macro calls are nested more than %d deep; look for endless recursion", maxCallDepth)
	errNested = errors.New("a value contains itself or is nested too deeply")
)

// A budget is what one rendering has left to spend.
type budget struct {
	work, output int64
	depth        int
	line         int64 // of the step being taken
}

func newBudget(contextBytes int) *budget {
	n := int64(contextBytes)
	return &budget{work: baseWork + workPerByte*n, output: baseOutput + outputPerByte*n}
}

type (
	keywords = map[string]jinja.Value
	function = func(args []jinja.Value, kwargs keywords) (jinja.Value, error)
)

// functions returns what a rewritten template calls.
func (b *budget) functions() map[string]function {
	return map[string]function{
		"__step":   b.step,
		"__print":  b.print,
		"__keep":   b.keep,
		"__enter":  b.enter,
		"__leave":  b.leave,
		"range":    b.makeRange,
		"__tojson": b.weighing(toJSON),
		"__string": b.weighing(toString),
		"__trim":   b.weighing(stripper(true, true)),
		"__strip":  b.weighing(stripper(true, true)),
		"__lstrip": b.weighing(stripper(true, false)),
		"__rstrip": b.weighing(stripper(false, true)),
		"__mutate": refuseMutation,
	}
}

func (b *budget) spend(work int) error {
	if b.work -= int64(work); b.work < 0 {
		return errWork
	}
	return nil
}

// step notes the line that is about to run. Its result is false and prints nothing.
func (b *budget) step(args []jinja.Value, _ keywords) (jinja.Value, error) {
	b.line = args[0].AsInt()
	return jinja.Undefined(), b.spend(stepCost)
}

func (b *budget) print(args []jinja.Value, _ keywords) (jinja.Value, error) {
	if err := b.weigh(args[0], nil, 0); err != nil {
		return jinja.Undefined(), err
	}
	text := str(args[0])
	if b.output -= int64(len(text)); b.output < 0 {
		return jinja.Undefined(), errOutput
	}
	return jinja.NewString(text), nil
}

// keep passes on a value that is being assigned. A second argument is the
// namespace that will hold it.
func (b *budget) keep(args []jinja.Value, _ keywords) (jinja.Value, error) {
	var holder *jinja.Dict
	if len(args) > 1 && args[1].IsDict() {
		holder = args[1].AsDict()
	}
	return args[0], b.weigh(args[0], holder, 0)
}

// enter starts a call of a macro with these arguments.
func (b *budget) enter(args []jinja.Value, _ keywords) (jinja.Value, error) {
	if b.depth++; b.depth > maxCallDepth {
		return jinja.Undefined(), errDepth
	}
	for _, arg := range args {
		if err := b.weigh(arg, nil, 0); err != nil {
			return jinja.Undefined(), err
		}
	}
	return jinja.Undefined(), b.spend(stepCost)
}

func (b *budget) leave([]jinja.Value, keywords) (jinja.Value, error) {
	b.depth--
	return jinja.Undefined(), nil
}

// weighing makes a filter pay for its input.
func (b *budget) weighing(filter function) function {
	return func(args []jinja.Value, kwargs keywords) (jinja.Value, error) {
		if err := b.weigh(args[0], nil, 0); err != nil {
			return jinja.Undefined(), err
		}
		return filter(args, kwargs)
	}
}

// weigh pays for a value, which stops one that doubles on every pass, and checks
// that it does not contain holder. Strings inside a list or map are free, as
// they are shared and not copied.
func (b *budget) weigh(v jinja.Value, holder *jinja.Dict, depth int) error {
	if depth > maxValueDepth || v.IsDict() && v.AsDict() == holder {
		return errNested
	}
	switch {
	case v.IsString() && depth == 0:
		return b.spend(len(v.AsString()))
	case v.IsList():
		for _, item := range v.AsList().Items {
			if err := b.weigh(item, holder, depth+1); err != nil {
				return err
			}
		}
	case v.IsDict():
		for _, item := range v.AsDict().Data {
			if err := b.weigh(item, holder, depth+1); err != nil {
				return err
			}
		}
	}
	return b.spend(valueCost)
}

// makeRange is Python's range.
func (b *budget) makeRange(args []jinja.Value, _ keywords) (jinja.Value, error) {
	bounds := [3]int64{0, 0, 1}
	if len(args) == 1 {
		args = []jinja.Value{jinja.NewInt(0), args[0]}
	}
	valid := len(args) == 2 || len(args) == 3
	for i := 0; valid && i < len(args); i++ {
		if valid = args[i].IsInt(); valid {
			bounds[i] = args[i].AsInt()
		}
	}
	start, stop, step := bounds[0], bounds[1], bounds[2]
	if !valid || step == 0 {
		return jinja.Undefined(), errors.New("range takes one to three integers, and its step cannot be 0")
	}
	var items []jinja.Value
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRange {
			return jinja.Undefined(), fmt.Errorf("a range cannot have more than %d items", maxRange)
		}
		items = append(items, jinja.NewInt(i))
	}
	return jinja.NewList(items), b.spend(len(items) * stepCost / 4)
}

func refuseMutation([]jinja.Value, keywords) (jinja.Value, error) {
	return jinja.Undefined(), errors.New("a template cannot change a list or map in place; build a new one")
}
