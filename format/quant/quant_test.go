package quant

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/internal/minifloat"
)

var groupedFormats = []Format{Q4, Q5, Q6, Q8}

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// A vector is one case recorded from NInfer's own codecs.
type vector struct {
	Name, Kind, Layout string
	Format             Format
	Shape              []int64
	InputDType         string   `json:"input_dtype"`
	Input              hexBytes `json:"input_hex"`
	Encoded            hexBytes `json:"encoded_hex"`
	DecodedSHA256      hexBytes `json:"decoded_sha256"`
	Codes              hexBytes `json:"codes_hex"`
	Scales             hexBytes `json:"scales_hex"`
	Divisor            hexBytes `json:"divisor_hex"`
}

func (v vector) dtype() DType { return Format(v.InputDType).dtype() }

// newMatrix returns a matrix and its storage. The planes start dirty, since
// Encode must not rely on zeros.
func newMatrix(t testing.TB, f Format, rows, cols int) (Matrix, []byte) {
	t.Helper()
	size, err := f.Size([]int64{int64(rows), int64(cols)})
	if err != nil {
		t.Fatal(err)
	}
	data := make([]byte, size)
	m, err := View(f, rows, cols, data)
	if err != nil {
		t.Fatal(err)
	}
	for _, plane := range [][]byte{m.Base, m.High, m.Scales} {
		copy(plane, bytes.Repeat([]byte{0xA5}, len(plane)))
	}
	return m, data
}

func decode(m Matrix) []float32 {
	values := make([]float32, m.Rows*m.Cols)
	for row := range m.Rows {
		m.DecodeRow(values[row*m.Cols:], row)
	}
	return values
}

func littleEndian(t testing.TB, values any) []byte {
	t.Helper()
	data, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func gaussianBF16(count int, deviation float64) []byte {
	random := rand.New(rand.NewPCG(1, uint64(count)))
	var src []byte
	for range count {
		src = binary.LittleEndian.AppendUint16(src, minifloat.ToBF16(float32(random.NormFloat64()*deviation)))
	}
	return src
}

func TestVectors(t *testing.T) {
	text, err := os.ReadFile(fixture.Path(t, "codec-vectors.json"))
	if err != nil {
		t.Fatal(err)
	}
	var file struct{ Cases []vector }
	if err := json.Unmarshal(text, &file); err != nil {
		t.Fatal(err)
	}
	for _, v := range file.Cases {
		t.Run(v.Name, func(t *testing.T) { checkVector(t, v) })
	}
}

func checkVector(t *testing.T, v vector) {
	p, err := v.Format.Planes(v.Shape)
	if err != nil || v.Format.Layout() != v.Layout {
		t.Fatalf("layout %q, error %v; want %q", v.Format.Layout(), err, v.Layout)
	}
	m, data := newMatrix(t, v.Format, p.Rows, p.Cols)
	switch {
	case v.Kind == "reject":
		if _, err := m.Encode(v.Input, v.dtype()); !errors.As(err, new(*ValueError)) {
			t.Errorf("got error %v, want a ValueError", err)
		}
		return
	case v.Kind == "encode" && v.Format.GroupSize() == 0:
		checkCasts(t, v)
	case v.Kind == "encode":
		if _, err := m.Encode(v.Input, v.dtype()); err != nil || !bytes.Equal(data, v.Encoded) {
			t.Errorf("error %v\n got %x\nwant %x", err, data, []byte(v.Encoded))
		}
	case v.Codes != nil:
		got, err := Assemble(v.Format, p.Rows, p.Cols, Words{Base: v.Codes, Scales: v.Scales}, float32(DTypeF32.at(v.Divisor, 0)))
		if err != nil || !bytes.Equal(got, v.Encoded) {
			t.Errorf("Assemble gave other bytes, and error %v", err)
		}
	}
	if err := Validate(v.Format, p.Rows, p.Cols, v.Encoded); (err != nil) != (v.Kind == "illegal") {
		t.Errorf("Validate gave %v on a case of kind %s", err, v.Kind)
	}
	if m, err = View(v.Format, p.Rows, p.Cols, v.Encoded); err != nil {
		t.Fatal(err)
	}
	if sum := sha256.Sum256(littleEndian(t, decode(m))); v.DecodedSHA256 != nil && !bytes.Equal(sum[:], v.DecodedSHA256) {
		t.Errorf("decoded to other values: %v", decode(m))
	}
}

// checkCasts goes word by word, because where NInfer stores a NaN or an
// infinity, Encode must refuse.
func checkCasts(t *testing.T, v vector) {
	m, got := newMatrix(t, v.Format, 1, 1)
	for i, src := range slices.Collect(slices.Chunk(v.Input, v.dtype().Size())) {
		want := v.Encoded[i*len(got):][:len(got)]
		x := v.Format.dtype().at(want, 0)
		finite := !math.IsNaN(x) && !math.IsInf(x, 0)
		if _, err := m.Encode(src, v.dtype()); (err == nil) != finite || finite && !bytes.Equal(got, want) {
			t.Errorf("word %d: got %x, %v; NInfer stores %x", i, got, err, []byte(want))
		}
	}
}

func TestSize(t *testing.T) {
	tests := []struct {
		name   string
		format Format
		shape  []int64
		want   int64 // 0 for an error
	}{
		{"scalar", FP32, nil, 4},
		{"rank three", BF16, []int64{2, 3, 4}, 48},
		{"padded columns and planes", Q5, []int64{2, 130}, 528},
		{"Q4", Q4, []int64{7168, 5120}, 19_496_960},
		{"Q5", Q5, []int64{7168, 5120}, 24_084_480},
		{"FP8", FP8, []int64{14336, 5120}, 73_428_992},
		{"NVFP4", NVFP4, []int64{14336, 5120}, 41_287_684},
		{"NVFP4 with part of a tile", NVFP4, []int64{130, 64}, 0},
		{"grouped vector", Q4, []int64{128}, 0},
		{"empty", BF16, []int64{0, 4}, 0},
		{"overflow", BF16, []int64{1 << 32, 1 << 32}, 0},
		{"unknown format", "t5_g128_fp16", []int64{1, 128}, 0},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got, err := tt.format.Size(tt.shape); got != tt.want || (err != nil) != (tt.want == 0) {
				t.Errorf("got %d, %v; want %d", got, err, tt.want)
			}
		})
	}
}

func TestEverySourceType(t *testing.T) {
	want := []float32{7, 0, 2}
	sources := map[DType]any{
		DTypeBF16: []uint16{0x40E0, 0, 0x4000}, DTypeF16: []uint16{0x4700, 0, 0x4000},
		DTypeF32: want, DTypeF64: []float64{7, 0, 2},
		DTypeI8: []int8{7, 0, 2}, DTypeU8: []uint8{7, 0, 2}, DTypeI32: []int32{7, 0, 2}, DTypeI64: []int64{7, 0, 2},
	}
	for dtype, values := range sources {
		for _, f := range []Format{BF16, FP32, Int32, Q4} {
			m, _ := newMatrix(t, f, 1, 3)
			loss, err := m.Encode(littleEndian(t, values), dtype)
			if err != nil || loss != (Loss{SquaredValues: 53}) || !slices.Equal(decode(m), want) {
				t.Errorf("%s to %s: got %v, %+v, %v", dtype, f, decode(m), loss, err)
			}
		}
	}
}

func TestLossMatchesDecodedValues(t *testing.T) {
	const rows, cols = 3, 5000
	src := gaussianBF16(rows*cols, 0.02)
	for _, f := range append([]Format{FP8}, groupedFormats...) {
		m, _ := newMatrix(t, f, rows, cols)
		got, err := m.Encode(src, DTypeBF16)
		if err != nil {
			t.Fatal(err)
		}
		var want Loss
		for i, stored := range decode(m) {
			x := DTypeBF16.at(src, i)
			e := math.Abs(x - float64(stored))
			want.Add(Loss{e * e, x * x, e})
		}
		// A float32 lane makes 256 additions, each within 2^-24.
		near := func(a, b float64) bool { return math.Abs(a-b) <= b*256/(1<<24) }
		if !near(got.SquaredError, want.SquaredError) || !near(got.SquaredValues, want.SquaredValues) || got.MaxError != want.MaxError {
			t.Errorf("%s: got %+v, want %+v", f, got, want)
		}
	}
}

func TestRefusedValueIsLocated(t *testing.T) {
	const rows, cols, row, col = 3, 4500, 2, 4321
	tests := []struct {
		name   string
		format Format
		word   uint16
		want   string
	}{
		{"NaN", Q4, 0xFFC1, "is NaN"},
		{"infinity", Q8, 0xFF80, "is infinite"},
		{"scale overflow", Q5, 0x4980, "is 1.048576e+06, which q5_g64_fp16 cannot hold"},
		{"NaN in a copy", BF16, 0x7FC0, "is NaN"},
		{"infinity in a cast", FP32, 0x7F80, "is infinite"},
		{"fraction as an integer", Int32, 0x3F00, "is 0.5, which int32 cannot hold"},
		{"integer overflow", Int32, 0x4F00, "is 2.147483648e+09, which int32 cannot hold"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			words := make([]uint16, rows*cols)
			words[row*cols+col], words[row*cols+col+1] = tt.word, 0x7FFF
			m, _ := newMatrix(t, tt.format, rows, cols)
			want := "row 2, column 4321 " + tt.want
			if _, err := m.Encode(littleEndian(t, words), DTypeBF16); err == nil || err.Error() != want {
				t.Errorf("got error %v, want %q", err, want)
			}
		})
	}
}

func TestSliceSelectsRows(t *testing.T) {
	const rows, cols = 5, 130
	values := make([]float32, rows*cols)
	DTypeBF16.Widen(values, gaussianBF16(len(values), 1))
	for _, f := range append([]Format{BF16, FP8}, groupedFormats...) {
		m, err := Quantize(f, rows, cols, values)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(decode(m.Slice(1, 4)), decode(m)[cols:4*cols]) {
			t.Errorf("%s: the slice holds other values", f)
		}
	}
}

func TestNVFP4SlicesAtAnyRow(t *testing.T) {
	const rows, cols = 384, 128
	random := rand.New(rand.NewPCG(1, 2))
	w := Words{Base: gaussianBF16(rows*cols/4, 1), Scales: make([]byte, rows*cols/16)}
	for i := range w.Scales {
		w.Scales[i] = byte(random.IntN(0x7F))
	}
	data, err := Assemble(NVFP4, rows, cols, w, 3)
	if err != nil {
		t.Fatal(err)
	}
	m, err := View(NVFP4, rows, cols, data)
	if err != nil {
		t.Fatal(err)
	}
	for i, got := range decode(m.Slice(100, 380).Slice(29, 200)) {
		i += 129 * cols
		if want := e2m1(w.Base[i/2]>>(i%2*4)) * E4M3(w.Scales[i/16]) / 3; got != want {
			t.Fatalf("element %d is %v, want %v", i, got, want)
		}
	}
	w.Scales[200*cols/16] = 0x80
	if _, err := Assemble(NVFP4, rows, cols, w, 3); err == nil || err.Error()[:8] != "row 200:" {
		t.Errorf("a negative scale in row 200 gave %v", err)
	}
}

func TestEncodeDoesNotAllocate(t *testing.T) {
	src := gaussianBF16(2*200, 1)
	for _, f := range []Format{BF16, FP32, Q5, FP8} {
		m, _ := newMatrix(t, f, 2, 200)
		allocations := testing.AllocsPerRun(3, func() {
			if _, err := m.Encode(src, DTypeBF16); err != nil {
				t.Fatal(err)
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations", f, allocations)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	const rows, cols = 12, 5120
	src := gaussianBF16(rows*cols, 0.02)
	for _, f := range append([]Format{BF16, FP8}, groupedFormats...) {
		b.Run(string(f), func(b *testing.B) {
			m, _ := newMatrix(b, f, rows, cols)
			b.SetBytes(int64(len(src)))
			for b.Loop() {
				if _, err := m.Encode(src, DTypeBF16); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
