package chattemplates

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/ardanlabs/jinja"
)

// engineGlobals returns the engine's own functions, which it shows only to a template.
var engineGlobals = sync.OnceValue(func() keywords {
	const source = `{{ take(raise_exception=raise_exception, strftime_now=strftime_now,
		joiner=joiner, namespace=namespace, dict=dict, cycler=cycler) }}`
	var globals keywords
	take := jinja.NewCallable("take", func(_ []jinja.Value, kwargs keywords) (jinja.Value, error) {
		globals = kwargs
		return jinja.Undefined(), nil
	})
	program, err := jinja.Compile(source)
	if err == nil {
		_, err = program.RenderValues(keywords{"take": take})
	}
	if err != nil {
		panic(err) // the source is a constant
	}
	return globals
})

// defineGlobals hides the engine's functions behind ones that pay first, unless
// the context has hidden them already.
func (b *budget) defineGlobals(variables keywords) {
	variables["range"] = jinja.NewCallable("range", b.makeRange)
	for name, global := range engineGlobals() {
		if _, hidden := variables[name]; hidden {
			continue
		}
		holdsOnly := name == "namespace" || name == "dict" || name == "cycler"
		variables[name] = jinja.NewCallable(name, func(args []jinja.Value, kwargs keywords) (jinja.Value, error) {
			if b.allocate(float64(2*mapBytes + entryBytes*(len(args)+len(kwargs)))); !holdsOnly {
				b.rebuild(args...)
			}
			if b.err != nil {
				return jinja.Undefined(), b.err
			}
			return global.AsCallable().Fn(args, kwargs)
		})
	}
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
	count := max(0, math.Ceil((float64(stop)-float64(start))/float64(step)))
	if count > maxRange {
		return jinja.Undefined(), fmt.Errorf("a range cannot have more than %d items", maxRange)
	}
	items := make([]jinja.Value, int(count))
	for i := range items {
		items[i] = jinja.NewInt(start + int64(i)*step)
	}
	b.spend(itemBytes * count)
	return b.makeList(items, nil)
}
