//go:build !noasm

package quant

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
)

// sweepBF16 gives each finite BF16 magnitude below limit a turn as the peak of
// 64 values, the others being random and up to 256 times smaller.
func sweepBF16(limit int) []byte {
	random := rand.New(rand.NewPCG(2, 3))
	var src []byte
	for peak := range limit {
		at := random.IntN(64)
		for i := range 64 {
			word := peak
			if i != at {
				word = max(0, peak-random.IntN(8<<7))
			}
			src = binary.LittleEndian.AppendUint16(src, uint16(word|random.IntN(2)<<15))
		}
	}
	return src
}

func TestAssemblyMatchesGo(t *testing.T) {
	if !useAVX2 {
		t.Skip("this processor has no AVX2")
	}
	defer func() { useAVX2 = true }()
	tests := []struct {
		name string
		cols int
		src  []byte
	}{
		{"one column", 1, gaussianBF16(3, 1)},
		{"padded rows", 4304, gaussianBF16(2*4304, 0.02)},
		{"several blocks", 17408, gaussianBF16(2*17408, 0.02)},
		{"subnormal scales that clamp", 640, gaussianBF16(4*640, 1e-6)},
		{"every peak up to 2^18", 384, sweepBF16(0x4880)[:0x4880/6*384*2]},
	}
	for _, tt := range tests {
		for _, f := range groupedFormats {
			t.Run(fmt.Sprint(tt.name, "/", f), func(t *testing.T) {
				encode := func(assembly bool) ([]byte, Loss) {
					useAVX2 = assembly
					m, data := newMatrix(t, f, len(tt.src)/2/tt.cols, tt.cols)
					loss, err := m.Encode(tt.src, DTypeBF16)
					if err != nil {
						t.Fatal(err)
					}
					if first := m.Slice(0, 1); assembly && tt.cols <= blockCols &&
						!f.codec().quantizeBlockSIMD(first, tt.src[:2*tt.cols], nil, new(laneSums)) {
						t.Error("the assembly declined good values")
					}
					return data, loss
				}
				want, wantLoss := encode(false)
				got, gotLoss := encode(true)
				if !bytes.Equal(got, want) || gotLoss != wantLoss {
					t.Errorf("same bytes: %v; loss %+v, want %+v", bytes.Equal(got, want), gotLoss, wantLoss)
				}
			})
		}
	}
}

func TestSearchAssemblyMatchesGo(t *testing.T) {
	if !useAVX2 {
		t.Skip("this processor has no AVX2")
	}
	defer func() { useAVX2 = true }()
	const cols = 4304
	weights := make([]float32, cols)
	for i := range weights {
		weights[i] = float32(i%7) / 3
	}
	src := gaussianBF16(cols, 0.02)
	for sweep, at := sweepBF16(0x4880), 0; len(src) < 2*cols*12; at = (at + 128*29) % len(sweep) {
		src = append(src, sweep[at:][:128]...)
	}
	for _, f := range groupedFormats {
		for _, by := range [][]float32{nil, weights} {
			search := func(assembly bool) ([]byte, Loss) {
				useAVX2 = assembly
				m, data := newMatrix(t, f, 12, cols)
				loss, err := m.Search(src[:2*cols*12], DTypeBF16, by)
				if err != nil || m.validate() != nil {
					t.Fatal(err, m.validate())
				}
				return data, loss
			}
			want, wantLoss := search(false)
			if got, gotLoss := search(true); !bytes.Equal(got, want) || gotLoss != wantLoss {
				t.Errorf("%s: same bytes: %v; loss %+v, want %+v", f, bytes.Equal(got, want), gotLoss, wantLoss)
			}
		}
	}
}
