package tile

import (
	"math/rand/v2"
	"testing"
)

func TestAddProduct(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, depth := range []int{0, 1, 128, 301} {
		a, b := make([]Line, depth), make([]Line, depth)
		start := Tile{3: {5: 7}}
		want, fast, plain := start, start, start
		for k := range a {
			for i := range Size {
				a[k][i], b[k][i] = float32(random.NormFloat64()), float32(random.NormFloat64())
			}
			for i := range Size {
				AddScaled(&want[i], a[k][i], &b[k])
			}
		}
		fast.AddProduct(a, b)
		plain.addProduct(a, b)
		if fast != want || plain != want {
			t.Errorf("depth %d: got %v and, in plain Go, %v; want %v", depth, fast[0], plain[0], want[0])
		}
	}
}
