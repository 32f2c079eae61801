// Package diff compares two artifacts by what they mean to an engine.
//
// Parameters are matched by name and compared as decoded values, so packing,
// object names, splitting, the id and the provenance make no difference.
package diff

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"ninferkit/internal/artifact"
)

// Options adjust [Compare].
type Options struct {
	Threads  int // one for each core if 0
	Progress func(done, total int64)
}

// A Result lists the differences between artifacts A and B.
type Result struct {
	A               string      `json:"a"`
	B               string      `json:"b"`
	Equal           bool        `json:"equal"`
	EqualParameters int         `json:"equal_parameters"`
	Parameters      []Parameter `json:"parameters"` // those in both whose formats or values differ, in A's order
	OnlyInA         []string    `json:"only_in_a"`
	OnlyInB         []string    `json:"only_in_b"`
	Settings        []Setting   `json:"settings"`
}

// A Parameter measures how far B's values are from A's.
type Parameter struct {
	Name     string  `json:"name"`
	FormatA  string  `json:"format_a"`
	FormatB  string  `json:"format_b"`
	Elements int64   `json:"elements"`
	Changed  int64   `json:"changed"`
	Relative float64 `json:"relative"` // the norm of the difference over that of the larger side
	Max      float64 `json:"max"`
}

// A Setting is any other difference. A side that lacks it has "".
type Setting struct {
	Kind string `json:"kind"` // name, component, config, resource, size or use
	Name string `json:"name"`
	A    string `json:"a"`
	B    string `json:"b"`
}

// Compare reads both artifacts on all cores, in a few megabytes for each.
func Compare(ctx context.Context, a, b *artifact.File, options Options) (*Result, error) {
	r := &Result{A: a.Name, B: b.Name, Parameters: []Parameter{}, OnlyInA: missingFrom(b, a), OnlyInB: missingFrom(a, b)}
	var err error
	if r.Settings, err = compareSettings(a, b); err != nil {
		return nil, err
	}
	meter, unread := &artifact.Meter{Report: options.Progress}, allowance(a, b)
	var pairs []*pair
	for _, binding := range a.Bindings {
		p := &pair{name: binding.Name, files: [2]*artifact.File{a, b}, pieces: [2][]artifact.Piece{a.Resolve(binding), b.Pieces(binding.Name)}}
		switch countA, countB := artifact.Elements(p.pieces[0]), artifact.Elements(p.pieces[1]); {
		case countB == 0:
		case countA != countB:
			r.Settings = append(r.Settings, Setting{"size", p.name, fmt.Sprint(countA, " values"), fmt.Sprint(countB, " values")})
		default:
			p.bytes, p.unread = artifact.StoredBytes(p.pieces[0]...), unread
			pairs, meter.Total = append(pairs, p), meter.Total+p.bytes
		}
	}
	if err := measureAll(ctx, pairs, options.Threads, meter); err != nil {
		return nil, err
	}
	for _, p := range pairs {
		if p.result.Changed > 0 || p.result.FormatA != p.result.FormatB {
			r.Parameters = append(r.Parameters, p.result)
		}
	}
	r.EqualParameters = len(pairs) - len(r.Parameters)
	r.Equal = len(r.Parameters)+len(r.OnlyInA)+len(r.OnlyInB)+len(r.Settings) == 0
	return r, nil
}

// missingFrom lists the parameters of other that f lacks.
func missingFrom(f, other *artifact.File) []string {
	names := []string{}
	for _, b := range other.Bindings {
		if !f.Has(b.Name) {
			names = append(names, b.Name)
		}
	}
	return names
}

// Write prints at most limit lines of each kind, the largest changes first. A limit of 0 prints all.
func (r *Result) Write(w io.Writer, limit int) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	worstFirst := slices.SortedStableFunc(slices.Values(r.Parameters), func(a, b Parameter) int { return cmp.Compare(b.Relative, a.Relative) })
	writeList(table, "PARAMETER\tA\tB\tCHANGED\tRELATIVE\tMAX", worstFirst, limit, func(p Parameter) string {
		return fmt.Sprintf("%s\t%s\t%s\t%d of %d\t%.3g%%\t%.3g", p.Name, p.FormatA, p.FormatB, p.Changed, p.Elements, 100*p.Relative, p.Max)
	})
	writeList(table, "ONLY IN A", r.OnlyInA, limit, func(name string) string { return name })
	writeList(table, "ONLY IN B", r.OnlyInB, limit, func(name string) string { return name })
	writeList(table, "SETTING\tA\tB", r.Settings, limit, func(s Setting) string {
		return fmt.Sprintf("%s %s\t%.60s\t%.60s", s.Kind, s.Name, cmp.Or(s.A, "(absent)"), cmp.Or(s.B, "(absent)"))
	})
	fmt.Fprintf(table, "Parameters: %d equal, %d different, %d only in A, %d only in B. Other differences: %d.\n",
		r.EqualParameters, len(r.Parameters), len(r.OnlyInA), len(r.OnlyInB), len(r.Settings))
	return table.Flush()
}

func writeList[T any](w io.Writer, heading string, items []T, limit int, line func(T) string) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintln(w, heading)
	for i, item := range items {
		if i == limit && limit > 0 {
			fmt.Fprintf(w, "and %d more; --all lists them\n", len(items)-limit)
			break
		}
		fmt.Fprintln(w, line(item))
	}
	fmt.Fprintln(w)
}
