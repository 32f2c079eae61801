package quant_test

import (
	"encoding/binary"
	"fmt"
	"log"

	"ninferkit/format/quant"
)

// This encodes a row in four bits and reads it back. Its largest value, 3.5,
// becomes the highest code, 7, so the step is 0.5.
func Example() {
	src, err := binary.Append(nil, binary.LittleEndian, []float32{3.5, -1, 0.625, 0.25})
	if err != nil {
		log.Fatal(err)
	}
	size, err := quant.Q4.Size([]int64{1, 4})
	if err != nil {
		log.Fatal(err)
	}
	m, err := quant.View(quant.Q4, 1, 4, make([]byte, size))
	if err != nil {
		log.Fatal(err)
	}
	loss, err := m.Encode(src, quant.DTypeF32)
	if err != nil {
		log.Fatal(err)
	}
	row := make([]float32, m.Cols)
	m.DecodeRow(row, 0)
	fmt.Println(row, loss.MaxError)
	// Output: [3.5 -1 0.5 0] 0.25
}
