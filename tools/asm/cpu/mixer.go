package main

// mixCounts is the most weighted sums that fit the registers at once.
const mixCounts = 6

// element is a type in which the rows of a mixture are stored.
type element struct {
	name, goType string
	size         int
	load         func(memory) vector
}

func mixerKernels() {
	mixKernels()
	rankOne()
}

func mixKernels() {
	// signed returns a loader of the given bits of bytes, from the highest on.
	signed := func(highest, bits int) func(memory) vector {
		return func(from memory) vector {
			v := into(asm.VPMOVSXBD, from)
			if highest < 7 {
				asm.VPSLLD(imm(31-highest), v, v)
				asm.VPSRAD(imm(32-bits), v, v)
			} else if bits < 8 {
				asm.VPSRAD(imm(8-bits), v, v)
			}
			return into(asm.VCVTDQ2PS, v)
		}
	}
	for _, e := range []element{
		{"Floats", "float32", 4, load}, {"BF16", "uint16", 2, loadBF16}, {"E4M3", "byte", 1, loadE4M3},
		{"Bytes", "byte", 1, signed(7, 8)}, {"Low", "byte", 1, signed(3, 4)}, {"High", "byte", 1, signed(7, 4)},
	} {
		for count := 1; count <= mixCounts; count++ {
			mix(e, count)
		}
	}
}

func mix(e element, count int) {
	name := named("mix%sBy%d", e.name, count)
	function(name, "(sums, weights *float32, rows, next *"+e.goType+", sumStride, weightStride, depth, width int)",
		name+" computes a mixture of a fixed count, one strip of the width at a time.")
	lanes, vectorSize, strip := target.lanes, 4*target.lanes, 2 // a strip is of vectors, and at most 32 values
	if count <= mixCounts/2 && lanes == avx2.lanes {
		strip = 4
	}
	sums, rows, next := argument("sums"), argument("rows"), argument("next")
	sumStride, weightStride, rowStride := argument("sumStride"), argument("weightStride"), argument("width")
	asm.SHLQ(imm(2), sumStride)
	asm.SHLQ(imm(2), weightStride)
	asm.SHLQ(imm(e.size/2), rowStride)
	repeat("strip", argument("width"), strip*lanes, func() {
		stored := everyThird(sums, sumStride, count)
		place := func(i int) memory { return rowOf(stored, sumStride, i/strip).Offset(i % strip * vectorSize) }
		tile := vectors(count*strip, func(i int) vector { return load(place(i)) })
		weights, row := everyThird(argument("weights"), weightStride, count), clone(rows)
		repeat("row", argument("depth"), 1, func() {
			prefetchNext(next, strip*lanes*e.size)
			outerProduct(tile, count, strip,
				func(q int) vector { return into(asm.VBROADCASTSS, rowOf(weights, weightStride, q)) },
				func(v int) vector { return e.load(at(row, v*lanes*e.size)) })
			for _, pointer := range weights {
				advance(pointer, 4)
			}
			asm.ADDQ(rowStride, row)
		})
		for i, sum := range tile {
			asm.VMOVUPS(sum, place(i))
		}
		advance(sums, strip*vectorSize)
		advance(rows, strip*lanes*e.size)
	})
	finish()
}

// outerProduct adds left(i) * right(j) to tile[i*n+j]. It holds the shorter side
// in registers, which leaves room for a tile of twelve.
func outerProduct(tile []vector, m, n int, left, right func(int) vector) {
	place := func(held, passing int) int { return held*n + passing }
	heldCount, passingCount := m, n
	if n < m {
		left, right, heldCount, passingCount = right, left, n, m
		place = func(held, passing int) int { return passing*n + held }
	}
	held := vectors(heldCount, left)
	for p := range passingCount {
		passing := right(p)
		for h := range held {
			asm.VFMADD231PS(held[h], passing, tile[place(h, p)])
		}
	}
}

func rankOne() {
	const strip = 4
	function("rankOneAVX2", "(state, left, right []float32, decay float32)", "rankOneAVX2 is rankOne.")
	state, left, decay := start("state"), start("left"), spread("decay")
	repeat("row", length("left"), 1, func() {
		weight, right := into(asm.VBROADCASTSS, at(left, 0)), start("right")
		repeat("strip", length("right"), strip*lanes, func() {
			for v := range strip {
				value := into(asm.VMULPS, at(state, v*vectorSize), decay)
				asm.VFMADD231PS(at(right, v*vectorSize), weight, value)
				asm.VMOVUPS(value, at(state, v*vectorSize))
			}
			advance(state, strip*vectorSize)
			advance(right, strip*vectorSize)
		})
		advance(left, 4)
	})
	finish()
}
