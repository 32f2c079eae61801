package page

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"ninferkit/internal/artifact"
	"ninferkit/internal/pipeline"
)

const (
	worstShown = 12
	namesShown = 4
)

var (
	inLayer      = regexp.MustCompile(`^([^/]+)/layers/(\d+)/(.+)$`)
	expertNumber = regexp.MustCompile(`/experts/\d+/`)
)

// allExperts gives the same name to a projection of every expert.
func allExperts(parameter string) string {
	return expertNumber.ReplaceAllLiteralString(parameter, "/experts/*/")
}

// A cell is one matrix, or the same matrix of all of a layer's experts.
type cell struct {
	Name           string
	Weights, Bytes int64
	pieces         []artifact.Piece
	squares        float64 // the relative error squared, summed over the weights
}

func (c *cell) add(pieces []artifact.Piece, relative map[string]float64) {
	for _, piece := range pieces {
		weights, err := piece.End-piece.Begin, relative[piece.ID]
		c.Weights, c.Bytes, c.squares = c.Weights+weights, c.Bytes+artifact.StoredBytes(piece), c.squares+float64(weights)*err*err
	}
	c.pieces = append(c.pieces, pieces...)
}

// Relative returns the root mean square of the weights' relative errors.
func (c *cell) Relative() float64 { return math.Sqrt(c.squares / float64(max(c.Weights, 1))) }

// Formats returns the full names of the formats.
func (c *cell) Formats() string { return artifact.Formats(c.pieces) }

// Short returns the formats' first words, such as "q4".
func (c *cell) Short() string {
	words := strings.Split(c.Formats(), "+")
	for i := range words {
		words[i], _, _ = strings.Cut(words[i], "_")
	}
	return strings.Join(words, "+")
}

// A layerMap holds the cells of one component, by layer and projection.
type layerMap struct {
	Component string
	Layers    []string
	Groups    []*group
	cells     map[[2]string]*cell
}

// A group is the projections of one block, such as "attention".
type group struct {
	Name        string
	Projections []string
}

func (m *layerMap) place(layer, projection string, c *cell) {
	if !slices.Contains(m.Layers, layer) {
		m.Layers = append(m.Layers, layer)
	}
	m.cells[[2]string{layer, projection}] = c
	block, name := "", projection
	if cut := strings.LastIndex(projection, "/") + 1; cut > 0 {
		block, name = projection[:cut], projection[cut:]
	}
	// By name, the mixers come before the feed-forward blocks.
	i, found := slices.BinarySearchFunc(m.Groups, block, func(g *group, name string) int { return cmp.Compare(g.Name, name) })
	if !found {
		m.Groups = slices.Insert(m.Groups, i, &group{Name: block})
	}
	if g := m.Groups[i]; !slices.Contains(g.Projections, name) {
		g.Projections = append(g.Projections, name)
	}
}

// Row returns a layer's cells, with nil for the projections that it lacks.
func (m *layerMap) Row(layer string) (row []*cell) {
	for _, g := range m.Groups {
		for _, name := range g.Projections {
			row = append(row, m.cells[[2]string{layer, g.Name + name}])
		}
	}
	return row
}

// Title returns the group's name for a heading.
func (g *group) Title() string { return strings.TrimRight(g.Name, "/*") }

// mapErrors gives each matrix the error of the tensors that store it.
func (p *Page) mapErrors(index *artifact.Index, methods []pipeline.Method) {
	model, _ := artifact.ReadModel(index.Directory) // the engines' verdict has the faults
	if model == nil {
		return
	}
	relative, cells := map[string]float64{}, map[string]*cell{}
	for _, m := range methods {
		relative[m.Object] = m.Error.Relative
	}
	for _, parameter := range model.Parameters() {
		pieces, name := index.Pieces(parameter.Name), allExperts(parameter.Name)
		if pieces == nil || !artifact.IsMatrix(parameter) {
			continue
		}
		if cells[name] == nil {
			cells[name] = &cell{Name: name}
			p.place(cells[name])
		}
		cells[name].add(pieces, relative)
	}
	for _, c := range cells {
		p.Largest = max(p.Largest, c.Relative())
	}
}

func (p *Page) place(c *cell) {
	match := inLayer.FindStringSubmatch(c.Name)
	if match == nil {
		p.Others = append(p.Others, c)
		return
	}
	i := slices.IndexFunc(p.Maps, func(m *layerMap) bool { return m.Component == match[1] })
	if i < 0 {
		i, p.Maps = len(p.Maps), append(p.Maps, &layerMap{Component: match[1], cells: map[[2]string]*cell{}})
	}
	p.Maps[i].place(match[2], match[3], c)
}

// A tensor is a stored object, with a short name for its parameters.
type tensor struct {
	pipeline.Method
	Name string
}

func worstTensors(methods []pipeline.Method) (worst []tensor) {
	lossy := slices.DeleteFunc(slices.Clone(methods), func(m pipeline.Method) bool { return m.Error.Relative <= 0 })
	slices.SortStableFunc(lossy, func(a, b pipeline.Method) int { return cmp.Compare(b.Error.Relative, a.Error.Relative) })
	for _, m := range lossy[:min(len(lossy), worstShown)] {
		worst = append(worst, tensor{m, cmp.Or(nameOf(m.Parameters), m.Object)})
	}
	return worst
}

// nameOf lists parameters without repeating their common folder: "text/layers/0/mlp/gate, up".
func nameOf(parameters []string) string {
	var names []string
	folder := ""
	for i, name := range parameters {
		if len(parameters) > namesShown {
			name = allExperts(name)
		}
		if i == 0 {
			folder = name[:strings.LastIndex(name, "/")+1]
		}
		if name = strings.TrimPrefix(name, folder); !slices.Contains(names, name) {
			if len(names) == namesShown {
				return fmt.Sprintf("%s%s and %d more", folder, strings.Join(names, ", "), len(parameters)-i)
			}
			names = append(names, name)
		}
	}
	return folder + strings.Join(names, ", ")
}
