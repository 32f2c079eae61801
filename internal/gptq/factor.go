// Package gptq is the method grouped_gptq: it rounds a row's weights one after
// another, and lets those still to come make up for the error so far.
//
// For a row with errors e, the mean squared error of the output is e H eᵀ, where
// H is the mean of x xᵀ. With H = L D Lᵀ that is the sum over k of
// D[k] * (e[k] + sum over i > k of L[i][k] * e[i])², so going from the last column
// to the first, each can be rounded to make its own term least. Columns are
// ordered so that the most active are rounded first; groups stay where they are,
// with scales that were searched beforehand.
//
// Results have the same bits on every processor, however rows are divided.
package gptq

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ninferkit/internal/calibration"
	"ninferkit/internal/tile"
)

// Factors are the statistics of one activation, prepared for [Factors.Encode].
// They take as much memory as their file does, and are safe for concurrent use.
type Factors struct {
	blocks  []block
	weights []float32 // D, by column, relative to the greatest in its block
}

// A block is the factor L of some adjacent columns.
type block struct {
	first  int
	order  []int         // the columns, counted from first, from the least active
	panels [][]tile.Line // panels[p][i][j] is L[16p+i][16p+j]
}

// Enough reports whether statistics rest on enough tokens to be trusted. With
// fewer than a block has columns, errors would be hidden in directions that
// merely happened not to occur.
func Enough(a calibration.Activation) bool { return a.Tokens >= int64(min(a.Block, a.Width)) }

// Prepare reads and factors the statistics of an activation.
func Prepare(file *calibration.File, a calibration.Activation) (*Factors, error) {
	f := &Factors{weights: make([]float32, a.Width)}
	for i := range a.Blocks() {
		sums, err := file.Block(a.Name, i)
		if err != nil {
			return nil, err
		}
		first, n := a.Columns(i)
		m := newMoments(sums, n, a.Tokens)
		rows, ok := m.factor()
		if !ok {
			return nil, fmt.Errorf("%s holds no sums of products: %w", a.Name, calibration.ErrDamaged)
		}
		for k, col := range m.order {
			root := rows[k/tile.Size][k][k%tile.Size]
			f.weights[first+col] = root * root
		}
		f.blocks = append(f.blocks, block{first, m.order, unitColumns(rows)})
	}
	return f, nil
}

// Damping adds to the diagonal a share of itself, which grows as the sample
// shrinks, and a share of its median. The mean would be ruled by the few huge
// activations that most models have.
const (
	ownDamping    = 0.01
	sampleDamping = 0.25 // times columns over tokens
	floorDamping  = 0.01
	leastFloor    = 1e-12 // of the greatest entry, for blocks that are mostly silent
)

// moments are one block of H: ordered, damped, and scaled so that its greatest entry is 1.
type moments struct {
	sums              []float32
	order             []int
	greatest          float32
	own, floorDamping float32
}

func newMoments(sums []float32, n int, tokens int64) moments {
	m := moments{sums: sums, order: make([]int, n), own: 1 + ownDamping + float32(sampleDamping*float32(n))/float32(tokens)}
	for i := range m.order {
		m.order[i] = i
	}
	energy := func(col int) float32 { return sums[calibration.Triangle(col)+col] }
	slices.SortStableFunc(m.order, func(a, b int) int { return cmp.Compare(energy(a), energy(b)) })
	m.greatest = cmp.Or(energy(m.order[n-1]), 1)
	m.floorDamping = max(floorDamping*(energy(m.order[n/2])/m.greatest), leastFloor)
	return m
}

// at continues the block with the identity, up to whole tiles.
func (m moments) at(i, j int) float32 {
	if max(i, j) >= len(m.order) {
		if i == j {
			return 1
		}
		return 0
	}
	a, b := m.order[i], m.order[j]
	h := m.sums[calibration.Triangle(max(a, b))+min(a, b)] / m.greatest
	if i == j {
		return float32(h*m.own) + m.floorDamping
	}
	return h
}

// factor returns the Cholesky factor G, with G[16p+i][k] at rows[p][k][i]. The
// damping is far above the rounding of true sums, so only false ones fail.
func (m moments) factor() (rows [][]tile.Line, ok bool) {
	rows = make([][]tile.Line, tile.Panels(len(m.order)))
	for p := range rows {
		rows[p] = make([]tile.Line, (p+1)*tile.Size)
		for q := range p + 1 {
			var known tile.Tile
			done := q * tile.Size
			known.AddProduct(rows[q][:done], rows[p])
			for j := range tile.Size {
				k := done + j
				for earlier := done; earlier < k; earlier++ {
					tile.AddScaled(&known[j], rows[q][earlier][j], &rows[p][earlier])
				}
				root, begin := rows[q][k][j], 0
				if p == q {
					root, begin = float32(math.Sqrt(float64(m.at(k, k)-known[j][j]))), j+1
					rows[p][k][j] = root
				}
				if !(root > 0) {
					return nil, false
				}
				for i := begin; i < tile.Size; i++ {
					rows[p][k][i] = (m.at(p*tile.Size+i, k) - known[j][i]) / root
				}
			}
		}
	}
	return rows, true
}

// unitColumns divides each column of G by its diagonal entry, which gives L.
func unitColumns(rows [][]tile.Line) [][]tile.Line {
	panels := make([][]tile.Line, len(rows))
	for q := range panels {
		panels[q] = make([]tile.Line, (len(rows)-q)*tile.Size)
		for p := q; p < len(rows); p++ {
			for j := range tile.Size {
				k := q*tile.Size + j
				for i, g := range &rows[p][k] {
					panels[q][(p-q)*tile.Size+i][j] = g / rows[q][k][j]
				}
			}
		}
	}
	return panels
}
