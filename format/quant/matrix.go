package quant

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/x448/float16"
)

// A Matrix is a view of encoded rows. Each plane holds exactly Rows rows,
// except that NVFP4 scales come in whole tiles; see [Matrix.BlockScale].
type Matrix struct {
	Format     Format
	Rows, Cols int
	Base       []byte // direct words, 8-bit codes, or the low four bits of other codes
	High       []byte // the remaining bits of Q5 and Q6 codes
	Scales     []byte // an FP16 word for each group; BF16 for FP8, E4M3FN for NVFP4

	Divisor    float32 // divides every NVFP4 value
	TileOffset int     // rows of the first NVFP4 tile that precede the view
}

// View returns the matrix stored in data, which it does not copy.
func View(f Format, rows, cols int, data []byte) (Matrix, error) {
	p, err := f.Planes([]int64{int64(rows), int64(cols)})
	if err != nil {
		return Matrix{}, err
	}
	if int64(len(data)) != p.Size {
		return Matrix{}, fmt.Errorf("a %s matrix of %d by %d takes %d bytes, not %d", f, rows, cols, p.Size, len(data))
	}
	plane := func(p Plane) []byte {
		if p.RowBytes == 0 {
			return nil
		}
		return data[p.Offset : p.Offset+int64(rows)*p.RowBytes]
	}
	m := Matrix{Format: f, Rows: rows, Cols: cols, Base: plane(p.Base), High: plane(p.High), Scales: plane(p.Scales)}
	if f == NVFP4 {
		m.Divisor = math.Float32frombits(binary.LittleEndian.Uint32(data[p.Size-divisorBytes:]))
	}
	return m, nil
}

// PaddedCols returns the number of columns stored in each row.
func (m Matrix) PaddedCols() int {
	if m.Format.codec().high == 0 { // no integer codes
		return m.Cols
	}
	return roundUp(m.Cols, columnMultiple)
}

// Slice returns a view of the rows from begin up to, but excluding, end.
func (m Matrix) Slice(begin, end int) Matrix {
	base, high, scales := m.Format.codec().rowBytes(m.Cols)
	m.Rows = end - begin
	m.Base = m.Base[begin*base : end*base]
	m.High = m.High[begin*high : end*high]
	if m.Format == NVFP4 {
		begin, end = begin+m.TileOffset, roundUp(end+m.TileOffset, TileRows)
		m.TileOffset = begin % TileRows
		begin -= m.TileOffset
	}
	m.Scales = m.Scales[begin*scales : end*scales]
	return m
}

// DecodeRow writes the values of one row to dst[:m.Cols].
func (m Matrix) DecodeRow(dst []float32, row int) {
	m, dst = m.Slice(row, row+1), dst[:m.Cols]
	switch c := m.Format.codec(); {
	case c.group == 0:
		m.Format.dtype().Widen(dst, m.Base)
	case m.Format == FP8:
		m.decodeFP8(dst)
	case m.Format == NVFP4:
		m.decodeNVFP4(dst)
	default:
		c.decodeGroups(dst, m)
	}
}

func (c codec) decodeGroups(dst []float32, m Matrix) {
	var codes [maxGroupSize]int8
	for g := 0; g*c.group < len(dst); g++ {
		c.unpack(&codes, m, g)
		scale := float16.Frombits(m.scaleWord(g)).Float32()
		values := dst[g*c.group : min((g+1)*c.group, len(dst))]
		for i := range values {
			values[i] = float32(codes[i]) * scale
		}
	}
}

func (m Matrix) scaleWord(group int) uint16 { return binary.LittleEndian.Uint16(m.Scales[2*group:]) }

// unpack reads the codes of one group of m; groups count through all rows.
func (c codec) unpack(codes *[maxGroupSize]int8, m Matrix, group int) {
	base := m.Base[group*groupBaseBytes:][:groupBaseBytes]
	if c.bits == 8 {
		for i, b := range base {
			codes[i] = int8(b)
		}
		return
	}
	high := m.High[group*c.highBits*maxGroupSize/8:]
	spare := uint(8 - c.bits) // shifting up and down by this extends the sign
	for i, b := range base {
		even, odd := b&15, b>>4
		if bit := 2 * i * c.highBits; c.highBits > 0 {
			pair := high[bit>>3] >> (bit & 7)
			even, odd = even|pair<<4, odd|pair>>c.highBits<<4
		}
		codes[2*i], codes[2*i+1] = int8(even<<spare)>>spare, int8(odd<<spare)>>spare
	}
}

// pack is the inverse of unpack.
func (c codec) pack(m Matrix, group int, codes *[maxGroupSize]int8) {
	base := m.Base[group*groupBaseBytes:][:groupBaseBytes]
	if c.bits == 8 {
		for i := range base {
			base[i] = byte(codes[i])
		}
		return
	}
	for i := range base {
		base[i] = byte(codes[2*i])&15 | byte(codes[2*i+1])<<4
	}
	high := m.High[group*c.highBits*maxGroupSize/8:][:c.highBits*maxGroupSize/8]
	for i := range high {
		if c.highBits == 1 {
			q := (*[8]int8)(codes[8*i:])
			high[i] = byte(q[0]>>4&1 | q[1]>>3&2 | q[2]>>2&4 | q[3]>>1&8 | q[4]&16 | q[5]&16<<1 | q[6]&16<<2 | q[7]&16<<3)
		} else {
			q := (*[4]int8)(codes[4*i:])
			high[i] = byte(q[0]>>4&3 | q[1]>>2&12 | q[2]&48 | q[3]&48<<2)
		}
	}
}

// Quantize encodes rows*cols values, given row after row, into a new matrix.
func Quantize(f Format, rows, cols int, values []float32) (Matrix, error) {
	size, err := f.Size([]int64{int64(rows), int64(cols)})
	if err != nil {
		return Matrix{}, err
	}
	if len(values) != rows*cols {
		return Matrix{}, fmt.Errorf("a matrix of %d by %d cannot hold %d values", rows, cols, len(values))
	}
	m, err := View(f, rows, cols, make([]byte, size))
	if err != nil {
		return Matrix{}, err
	}
	src := make([]byte, 4*len(values))
	for i, v := range values {
		binary.LittleEndian.PutUint32(src[4*i:], math.Float32bits(v))
	}
	_, err = m.Encode(src, DTypeF32)
	return m, err
}
