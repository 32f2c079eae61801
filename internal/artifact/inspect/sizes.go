package inspect

import (
	"cmp"
	"slices"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/artifact"
)

// owners gives each object to the first component that refers to it.
type owners struct {
	byObject map[string]string
	rank     map[string]int // of each component, by first appearance
}

func (o *owners) claim(object, parameter string) {
	component, _, _ := strings.Cut(parameter, "/")
	if _, ok := o.rank[component]; !ok {
		o.rank[component] = len(o.rank)
	}
	o.byObject[object] = cmp.Or(o.byObject[object], component)
}

func findOwners(x *artifact.Index) *owners {
	o := &owners{map[string]string{}, map[string]int{}}
	for _, c := range x.Components {
		o.rank[c.Name] = len(o.rank)
		for _, r := range c.Resources {
			o.claim(r.Object, c.Name)
		}
	}
	for _, b := range x.Bindings {
		for _, piece := range x.Resolve(b) {
			o.claim(piece.ID, b.Name)
		}
	}
	for _, use := range x.Uses {
		for _, a := range use.Auxiliaries {
			for _, piece := range x.Resolve(a) {
				o.claim(piece.ID, use.Parameter)
			}
		}
	}
	return o
}

// sizes counts each object once. A component's formats come largest first.
func sizes(x *artifact.Index) []Size {
	owners := findOwners(x)
	var list []Size
	rows := map[[2]string]int{}
	for _, o := range x.Objects {
		owners.claim(o.ID, unusedComponent)
		key, weights := [2]string{owners.byObject[o.ID], resourceFormat}, int64(0)
		if o.Kind == format.KindTensor {
			key[1], weights = string(o.Format), o.Elements()
		}
		if _, ok := rows[key]; !ok {
			rows[key], list = len(list), append(list, Size{Component: key[0], Format: key[1]})
		}
		row := &list[rows[key]]
		row.Objects, row.Weights, row.Bytes = row.Objects+1, row.Weights+weights, row.Bytes+o.Bytes
	}
	slices.SortStableFunc(list, func(a, b Size) int {
		return cmp.Or(cmp.Compare(owners.rank[a.Component], owners.rank[b.Component]), cmp.Compare(b.Bytes, a.Bytes))
	})
	return list
}
