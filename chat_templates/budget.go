package chattemplates

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ardanlabs/jinja"
)

// Work is counted in bytes read, and the rest in what it roughly costs beside
// that. Memory is the sum of all values built, whether or not they are kept.
// The limits grow with the context, so a long conversation never meets them.
const (
	baseWork, workPerByte     = 256 << 20, 256
	baseMemory, memoryPerByte = 64 << 20, 64
	baseOutput, outputPerByte = 16 << 20, 16

	stepWork, tokenWork = 128, 16 // for a tag, and for each token in it

	maxCallDepth  = 64
	maxValueDepth = 256
	maxRange      = 100_000 // as in Jinja's sandbox
)

var (
	errWork   = errors.New("the template takes too many steps; look for a runaway loop")
	errMemory = errors.New("the template needs too much memory; look for a string or list that grows without end")
	errOutput = errors.New("the template writes too much text; look for a runaway loop")
	errDepth  = fmt.Errorf("macro calls are nested more than %d deep; look for endless recursion", maxCallDepth)
	errNested = fmt.Errorf("a value contains itself or is nested more than %d deep", maxValueDepth)
)

// A budget is what one rendering has left to spend. Amounts are floats so that
// a product of sizes cannot overflow.
type budget struct {
	work, memory, output float64
	err                  error // the first limit that was passed

	depth int
	line  int64 // of the step being taken

	// The operands of the operation that was last paid for.
	args   []jinja.Value
	kwargs keywords
}

func newBudget(contextBytes int) *budget {
	n := float64(contextBytes)
	return &budget{work: baseWork + workPerByte*n, memory: baseMemory + memoryPerByte*n, output: baseOutput + outputPerByte*n}
}

type (
	keywords = map[string]jinja.Value
	function = func(args []jinja.Value, kwargs keywords) (jinja.Value, error)
)

func unary(fn func(jinja.Value) jinja.Value) function {
	return func(args []jinja.Value, _ keywords) (jinja.Value, error) { return fn(args[0]), nil }
}

// omitted is the value of a macro's parameter until its default is computed.
var omitted = jinja.NewList(nil)

// define adds the variables that a rewritten template uses.
func (b *budget) define(variables map[string]jinja.Value) {
	for name, fn := range map[string]function{
		"__step":      b.step,
		"__pay":       b.pay,
		"__operand":   b.operand,
		"__print":     b.print,
		"__call":      call,
		"__printCall": b.printCall,
		"__enter":     b.enter,
		"__leave":     b.leave,
		"__list":      b.makeList,
		"__map":       b.makeMap,
		"__member":    unary(member),
		"__isOmitted": unary(isOmitted),
	} {
		variables[name] = jinja.NewCallable(name, fn)
	}
	for operation, fn := range replacements {
		variables[replacementName(operation)] = jinja.NewCallable(operation, fn)
	}
	variables["__omitted"], variables["__undefined"] = omitted, jinja.Undefined()
	b.defineGlobals(variables)
}

func (b *budget) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *budget) spend(work float64) {
	if b.work -= work; !(b.work >= 0) {
		b.fail(errWork)
	}
}

func (b *budget) allocate(bytes float64) {
	if b.memory -= bytes; !(b.memory >= 0) {
		b.fail(errMemory)
	}
}

// step pays for a tag, given its line and its tokens. Its result is false and prints nothing.
func (b *budget) step(args []jinja.Value, _ keywords) (jinja.Value, error) {
	b.line = args[0].AsInt()
	b.spend(float64(stepWork + tokenWork*args[1].AsInt()))
	return jinja.Undefined(), b.err
}

// pay takes the name of an operation and its operands, and returns the first of those.
func (b *budget) pay(args []jinja.Value, kwargs keywords) (jinja.Value, error) {
	b.args, b.kwargs = args[1:], kwargs
	b.charge(args[0].AsString(), b.args[0], flatten(b.args[1:], kwargs))
	return b.args[0], b.err
}

// operand returns another operand of the last payment, by position or by name.
func (b *budget) operand(args []jinja.Value, _ keywords) (jinja.Value, error) {
	if args[0].IsInt() {
		return b.args[args[0].AsInt()], nil
	}
	return b.kwargs[args[0].AsString()], nil
}

func flatten(args []jinja.Value, kwargs keywords) []jinja.Value {
	args = args[:len(args):len(args)]
	for _, arg := range kwargs {
		args = append(args, arg)
	}
	return args
}

func (b *budget) print(args []jinja.Value, _ keywords) (jinja.Value, error) {
	if b.asText(args[0]); b.err != nil {
		return jinja.Undefined(), b.err
	}
	text := str(args[0])
	if b.output -= float64(len(text)); b.output < 0 {
		b.fail(errOutput)
	}
	return jinja.NewString(text), b.err
}

// call calls its first argument with the others.
func call(args []jinja.Value, kwargs keywords) (jinja.Value, error) {
	if !args[0].IsCallable() {
		return jinja.Undefined(), errNotCallable
	}
	return args[0].AsCallable().Fn(args[1:], kwargs)
}

func (b *budget) printCall(args []jinja.Value, kwargs keywords) (jinja.Value, error) {
	result, err := call(args, kwargs)
	if err != nil {
		return result, err
	}
	return b.print([]jinja.Value{result}, nil)
}

// enter starts a call, given its number of parameters.
func (b *budget) enter(args []jinja.Value, _ keywords) (jinja.Value, error) {
	if b.depth++; b.depth > maxCallDepth {
		b.fail(errDepth)
	}
	b.spend(float64(mapBytes + entryBytes*args[0].AsInt())) // for its variables, which an inner macro can keep alive
	return jinja.Undefined(), b.err
}

func (b *budget) leave([]jinja.Value, keywords) (jinja.Value, error) {
	b.depth--
	return jinja.Undefined(), nil
}

func (b *budget) makeList(items []jinja.Value, _ keywords) (jinja.Value, error) {
	b.allocate(float64(itemBytes * (1 + len(items))))
	return jinja.NewList(items), b.err
}

// makeMap takes keys and values by turns.
func (b *budget) makeMap(args []jinja.Value, _ keywords) (jinja.Value, error) {
	b.allocate(float64(mapBytes + entryBytes*len(args)/2))
	dict := jinja.NewDict()
	for i := 0; i < len(args); i += 2 {
		if b.asText(args[i]); b.err != nil {
			break
		}
		dict.AsDict().Set(str(args[i]), args[i+1])
	}
	return dict, b.err
}

var errNotCallable = errors.New("only a macro, a function or a method can be called, and a method only on its value")

// member passes on an attribute. A method that is taken from its value could
// later be called without payment, so it is replaced.
func member(v jinja.Value) jinja.Value {
	if v.IsCallable() {
		name := v.AsCallable().Name
		if kind, _, ok := strings.Cut(name, "."); ok && (kind == "str" || kind == "list" || kind == "dict") {
			return jinja.NewCallable(name, uncallable)
		}
	}
	return v
}

func uncallable([]jinja.Value, keywords) (jinja.Value, error) {
	return jinja.Undefined(), errNotCallable
}

func isOmitted(v jinja.Value) jinja.Value {
	return jinja.NewBool(v.IsList() && v.AsList() == omitted.AsList())
}
