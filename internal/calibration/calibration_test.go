package calibration

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func store(t testing.TB, all ...*Sums) []byte {
	t.Helper()
	var out bytes.Buffer
	w := NewWriter(&out)
	for _, s := range all {
		if err := w.Write(s); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func small(values ...float32) *Sums {
	s := NewSums("a", 2)
	s.Add(values)
	return s
}

func TestLayout(t *testing.T) {
	sealed := func(data []byte) []byte {
		return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
	}
	sums, _ := binary.Append(nil, binary.LittleEndian, []float32{10, 14, 20})
	const text = `{"activations":[{"name":"a","tokens":2,"width":2,"block":64}]}`
	want := slices.Concat([]byte("NINFSTAT\x01\x00\x00\x00"), sealed(sums), sealed([]byte(text)), []byte{byte(len(text)), 0, 0, 0})
	if got := store(t, small(1, 2, 3, 4), NewSums("unseen", 8)); !bytes.Equal(got, want) {
		t.Errorf("the file is %q, want %q", got, want)
	}
}

func TestSumsOfSeveralBlocks(t *testing.T) {
	const width, tokens = 2100, 300
	random, x := rand.New(rand.NewPCG(1, 2)), make([]float32, width*tokens)
	for i := range x {
		x[i] = float32(random.NormFloat64())
	}
	whole, parts := NewSums("x", width), NewSums("x", width)
	whole.Add(x)
	parts.Add(x[:7*width])
	parts.Add(x[7*width:])
	data := store(t, small(1, 2), whole)
	if !bytes.Equal(data, store(t, small(1, 2), parts)) {
		t.Error("the bytes depend on how tokens are divided among calls")
	}
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	a, _ := f.Activation("x")
	if want := (Activation{"x", tokens, width, 1088}); a != want {
		t.Fatalf("got %v, want %v", a, want)
	}
	for block := range a.Blocks() {
		sums, err := f.Block("x", block)
		if err != nil {
			t.Fatal(err)
		}
		first, n := a.Columns(block)
		for i := n - 1; i >= 0; i -= 13 {
			j, want := random.IntN(i+1), 0.0
			for token := range slices.Chunk(x, width) {
				want += float64(token[first+i]) * float64(token[first+j])
			}
			if got := float64(sums[Triangle(i)+j]); math.Abs(got-want) > 1e-3 {
				t.Fatalf("block %d has %v at (%d, %d), want %v", block, got, i, j, want)
			}
		}
	}
}

func TestEveryDamageIsNoticed(t *testing.T) {
	read := func(data []byte) error {
		f, err := Open(bytes.NewReader(data), int64(len(data)))
		if err == nil {
			_, err = f.Block("a", 0)
		}
		return err
	}
	data := store(t, small(1, 2))
	for i := range data {
		altered := slices.Clone(data)
		altered[i] ^= 0x40
		if err := read(altered); err == nil || i >= headerBytes && !errors.Is(err, ErrDamaged) {
			t.Errorf("altering byte %d gives %v", i, err)
		}
		if read(data[:i]) == nil {
			t.Errorf("the first %d bytes pass for a file", i)
		}
	}
}

func TestOverflowIsRefused(t *testing.T) {
	if err := NewWriter(new(bytes.Buffer)).Write(small(1e30, 1)); err == nil {
		t.Error("an infinite sum was written")
	}
}
