package cpu

import (
	"errors"
	"fmt"
	"math"

	"ninferkit/runtime/internal/backend"
)

// expertColumns is how many columns are routed at once. More would share each
// expert's weights among more columns, at the price of memory.
const expertColumns = 512

type expert struct {
	*gatedMatrix
	down *matrix
}

type expertsLayer struct {
	router *matrix
	routed []expert
	shared expert
	chosen int
}

// expertsJob is the state of one AddExperts. A visit is one column's use of one
// routed expert. Visits are sorted by expert, so that its weights are read once.
type expertsJob struct {
	*expertsLayer
	x       buffer
	choices []candidate // [columns, chosen]: experts with their weights
	places  []int32     // [columns, chosen]: the visit of each choice
	visits  []int32     // the column of each
	ends    []int32     // of each expert's visits

	scores, hidden       buffer
	routedOut, sharedOut buffer
}

// The phases of a mixture of experts that are not products. A task is a column.
type (
	routePhase   expertsJob
	combinePhase expertsJob
)

// NewExperts implements [backend.Memory].
func (b *Backend) NewExperts(spec backend.ExpertsSpec) (backend.Experts, error) {
	router, err := b.stack(spec.Router)
	if err != nil {
		return nil, fmt.Errorf("router: %w", err)
	}
	if spec.Chosen < 1 || spec.Chosen > len(spec.Routed) || router.rows != len(spec.Routed)+1 {
		return nil, fmt.Errorf("a router of %d rows cannot choose %d of %d experts and weigh a shared one", router.rows, spec.Chosen, len(spec.Routed))
	}
	l := &expertsLayer{router: router, chosen: spec.Chosen, routed: make([]expert, len(spec.Routed))}
	columns := min(b.widestStep(), expertColumns)
	visits := columns * l.chosen
	if l.shared, err = b.newExpert(spec.Shared, router.cols, columns); err != nil {
		return nil, fmt.Errorf("shared expert: %w", err)
	}
	for i, e := range spec.Routed {
		if l.routed[i], err = b.newExpert(e, router.cols, visits); err != nil {
			return nil, fmt.Errorf("expert %d: %w", i, err)
		}
		if got, want := l.routed[i].up.rows, l.routed[0].up.rows; got != want {
			return nil, fmt.Errorf("expert %d has width %d but the first has %d", i, got, want)
		}
	}
	j, a := &b.experts, &b.arena
	return l, errors.Join(
		grow(a, &j.choices, visits), grow(a, &j.places, visits), grow(a, &j.visits, visits), grow(a, &j.ends, len(l.routed)),
		grow(a, &j.scores.values, columns, router.rows),
		grow(a, &j.routedOut.values, visits, router.cols), grow(a, &j.sharedOut.values, columns, router.cols))
}

// newExpert prepares an expert that is given at most so many columns.
func (b *Backend) newExpert(spec backend.Expert, width, columns int) (expert, error) {
	gated, err := b.NewGatedMatrix(spec.Gate, spec.Up)
	if err != nil {
		return expert{}, err
	}
	down, err := b.stack(spec.Down)
	if err != nil {
		return expert{}, fmt.Errorf("down: %w", err)
	}
	e := expert{gated.(*gatedMatrix), down}
	if e.up.cols != width || down.rows != width || down.cols != e.up.rows {
		return expert{}, fmt.Errorf("up is %d x %d and down is %d x %d, which do not fit a stream of width %d", e.up.rows, e.up.cols, down.rows, down.cols, width)
	}
	return e, errors.Join(
		b.reserveInput(e.gate.runs, columns), b.reserveInput(e.up.runs, columns), b.reserveInput(down.runs, columns),
		grow(&b.arena, &b.experts.hidden.values, columns, down.cols))
}

// AddExperts implements [backend.Stages].
func (b *Backend) AddExperts(x backend.Buffer, norm backend.Norm, experts backend.Experts) {
	j, stream := &b.experts, x.(*buffer)
	j.expertsLayer = experts.(*expertsLayer)
	j.scores.width, j.routedOut.width, j.sharedOut.width = j.router.rows, j.router.cols, j.router.cols
	for first, total := 0, b.columnsOf(stream); first < total && b.err == nil; first += expertColumns {
		j.x = buffer{width: stream.width, values: stream.values[first*stream.width:]}
		in := operand{source: &j.x, norm: normOf(norm), columns: min(expertColumns, total-first)}
		b.project(&j.scores, store, in, j.router, nil)
		b.pool.run((*routePhase)(j), in.columns)

		j.hidden.width = j.shared.down.cols
		b.project(&j.hidden, swiGLU, in, j.shared.gate, j.shared.up)
		b.project(&j.sharedOut, store, operand{source: &j.hidden, columns: in.columns}, j.shared.down, nil)

		b.visitExperts(in)
		b.pool.run((*combinePhase)(j), in.columns)
	}
}

// run chooses a column's experts. Scores that are not finite spoil the column.
func (j *routePhase) run(_ *worker, c int) {
	choices := ranking(j.choices[c*j.chosen:][:j.chosen])
	if choices.fill(j.scores.column(c)[:len(j.routed)], nil, &backend.Draw{}) == nil {
		for i := range choices {
			choices[i] = candidate{float32(math.NaN()), int32(i)}
		}
	}
	total := choices.weigh(1)
	for i := range choices {
		choices[i].score /= float32(total)
	}
}

// visitExperts computes routedOut for the choices of in's columns.
func (b *Backend) visitExperts(in operand) {
	j, terms := &b.experts, b.product.terms[:0]
	choices, ends := j.choices[:in.columns*j.chosen], j.ends[:len(j.routed)]
	clear(ends)
	for _, choice := range choices {
		ends[choice.token]++
	}
	next := int32(0)
	for i, n := range ends {
		if n > 0 {
			terms = append(terms, term{j.routed[i].gate, j.routed[i].up, int(next), int(n)})
		}
		ends[i], next = next, next+n
	}
	for i, choice := range choices {
		visit := ends[choice.token]
		j.places[i], j.visits[visit], ends[choice.token] = visit, int32(i/j.chosen), visit+1
	}
	in.columns, in.picks = len(choices), j.visits
	b.product.terms, j.hidden.width = terms, j.routed[0].down.cols
	b.projectTerms(&j.hidden, swiGLU, in)

	at := 0
	for i, end := range ends {
		if at < len(terms) && int(end) > terms[at].column {
			terms[at].weights, terms[at].up = j.routed[i].down, nil
			at++
		}
	}
	b.projectTerms(&j.routedOut, store, operand{source: &j.hidden, columns: in.columns})
}

// run adds up a column's experts, in an order that its own scores fix.
func (j *combinePhase) run(w *worker, c int) {
	sum := j.sharedOut.column(c)
	w.scale(sum, sigmoid(j.scores.column(c)[len(j.routed)]))
	for i := c * j.chosen; i < (c+1)*j.chosen; i++ {
		w.blend(sum, j.routedOut.column(int(j.places[i])), 1, j.choices[i].score)
	}
	w.blend(j.x.column(c)[:len(sum)], sum, 1, 1)
}
