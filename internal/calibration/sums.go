// Package calibration gathers and stores the statistics of a model's
// activations: for each input of a projection, the sum of x xᵀ over all tokens.
//
// Only square blocks along the diagonal are kept, so size and work grow with an
// activation's width and not with its square. [Sums] gathers them, a [Writer]
// stores them and [Open] reads them back. The same values in the same order
// give the same file on any processor and with any number of threads.
//
// A damaged file gives an error, never a panic. docs/quality.md has its layout.
package calibration

import (
	"runtime"
	"sync"
	"sync/atomic"

	"ninferkit/internal/tile"
)

const (
	// usualBlock keeps the statistics of a 27B model near 8 GB, and those of
	// small models whole.
	usualBlock = 2048
	// blockMultiple divides the width of every block but an activation's last,
	// so that no group of weights lies in two.
	blockMultiple = 64
	batchTokens   = 256
)

// An Activation describes the statistics of one input.
type Activation struct {
	Name   string `json:"name"`   // as in the input of an artifact's uses
	Tokens int64  `json:"tokens"` // how many were summed
	Width  int    `json:"width"`
	Block  int    `json:"block"` // the width of each block; the last has what is left
}

// Blocks returns the number of blocks.
func (a Activation) Blocks() int { return (a.Width + a.Block - 1) / a.Block }

// Columns returns where a block begins, and its width.
func (a Activation) Columns(block int) (first, n int) {
	return block * a.Block, min(a.Block, a.Width-block*a.Block)
}

// Triangle returns how many entries of an n by n matrix lie on or below its
// diagonal. Entry (i, j) of a block, with j <= i, is at Triangle(i) + j.
func Triangle(n int) int { return n * (n + 1) / 2 }

// Sums are the statistics of one activation while they are gathered. They are
// not safe for concurrent use.
type Sums struct {
	Activation
	tiles [][]tile.Tile // a triangle of them for each block
}

// NewSums returns empty sums for an activation of a positive width. They take
// their memory, at most 4 KiB for each column, when the first token is added.
func NewSums(name string, width int) *Sums {
	blocks := (width + usualBlock - 1) / usualBlock
	multiples := (width + blocks*blockMultiple - 1) / (blocks * blockMultiple)
	return &Sums{Activation: Activation{Name: name, Width: width, Block: multiples * blockMultiple}, tiles: make([][]tile.Tile, blocks)}
}

var scratch = sync.Pool{New: func() any { return new([usualBlock / tile.Size * batchTokens]tile.Line) }}

// Add includes the tokens in x, each Width values, on all cores. How tokens are
// divided among calls changes no bit, but a few hundred at a time are fastest.
func (s *Sums) Add(x []float32) {
	lines := scratch.Get().(*[usualBlock / tile.Size * batchTokens]tile.Line)
	defer scratch.Put(lines)
	for len(x) >= s.Width {
		tokens := min(len(x)/s.Width, batchTokens)
		for block := range s.Blocks() {
			s.addToBlock(block, x, tokens, lines[:])
		}
		s.Tokens += int64(tokens)
		x = x[tokens*s.Width:]
	}
}

func (s *Sums) addToBlock(block int, x []float32, tokens int, lines []tile.Line) {
	first, n := s.Columns(block)
	panels := tile.Panels(n)
	if s.tiles[block] == nil {
		s.tiles[block] = make([]tile.Tile, Triangle(panels))
	}
	panel := func(i int) []tile.Line { return lines[i*tokens:][:tokens] }
	for i := range panels {
		for t := range tokens {
			line := &panel(i)[t]
			clear(line[copy(line[:], x[t*s.Width+first:][i*tile.Size:n]):])
		}
	}
	var left atomic.Int64 // the longest rows of tiles go first
	left.Store(int64(panels))
	work := func() {
		for i := int(left.Add(-1)); i >= 0; i = int(left.Add(-1)) {
			for j := range i + 1 {
				s.tiles[block][Triangle(i)+j].AddProduct(panel(i), panel(j))
			}
		}
	}
	const linesWorthAThread = 8192
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, Triangle(panels)*tokens/linesWorthAThread) {
		others.Go(work)
	}
	work()
	others.Wait()
}

// at returns entry (i, j) of a block, with j <= i.
func (s *Sums) at(block, i, j int) float32 {
	return s.tiles[block][Triangle(i/tile.Size)+j/tile.Size][i%tile.Size][j%tile.Size]
}
