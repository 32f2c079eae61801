package minifloat

import (
	"math"
	"testing"
)

func TestBF16(t *testing.T) {
	for _, tt := range []struct {
		name string
		bits uint32
		want uint16
	}{
		{"exact", 0x3F800000, 0x3F80},
		{"a tie rounds down to even", 0x3F808000, 0x3F80},
		{"a tie rounds up to even", 0x3F818000, 0x3F82},
		{"above a tie", 0xBF808001, 0xBF81},
		{"the largest float32 overflows", 0x7F7FFFFF, 0x7F80},
		{"a NaN of all ones stays one", 0xFFFFFFFF, 0x7FC0},
	} {
		if got := ToBF16(math.Float32frombits(tt.bits)); got != tt.want {
			t.Errorf("%s: %#x becomes %#x, want %#x", tt.name, tt.bits, got, tt.want)
		}
	}
	if got := FromBF16(0xC049); got != -3.140625 {
		t.Errorf("0xC049 is %v, want -3.140625", got)
	}
}

func TestE4M3Values(t *testing.T) {
	for word, want := range map[byte]float32{0x01: 0x1p-9, 0x07: 0.875 * 0x1p-6, 0x08: 0x1p-6, 0x38: 1, 0xB9: -1.125, 0x7E: 448} {
		if got := FromE4M3(word); got != want {
			t.Errorf("%#x is %v, want %v", word, got, want)
		}
	}
	if got := FromE4M3(0xFF); !math.IsNaN(float64(got)) {
		t.Errorf("0xFF is %v, want NaN", got)
	}
}

func TestToE4M3TakesTheNearestWord(t *testing.T) {
	for word := range byte(0x7E) {
		low, high := FromE4M3(word), FromE4M3(word+1)
		tie := (low + high) / 2
		for value, want := range map[float32]byte{
			math.Nextafter32(tie, low): word, tie: word + word&1, math.Nextafter32(tie, high): word + 1, -high: 0x80 | (word + 1), 1e9: 0x7E,
		} {
			if got := ToE4M3(value); got != want {
				t.Errorf("%v becomes %#x, want %#x", value, got, want)
			}
		}
	}
}
