package format_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"ninferkit/format"
	"ninferkit/format/quant"
)

// This lists an artifact's objects and decodes two of its parameters.
func ExampleOpen() {
	f, err := format.Open("testdata/example.ninfer")
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()

	fmt.Println(f.Directory().Name())
	for _, o := range f.Directory().Objects {
		fmt.Println(o.ID, o.Format, o.Shape, o.Bytes)
	}

	// Values decodes all of a parameter.
	gate, err := f.Values("mlp/gate")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(gate)

	// Rows gives views of the stored bytes, without a copy.
	views, err := f.Rows("mlp/up", 1, 4)
	if err != nil {
		log.Fatal(err)
	}
	row := make([]float32, 4)
	views[0].DecodeRow(row, 0)
	fmt.Println(row)
	// Output:
	// example
	// gate_up q4_g64_fp16 [2 4] 264
	// [7 -3 0 1]
	// [3.5 0.5 -1 2]
}

// This writes an artifact in which two parameters share one quantized tensor.
func ExampleCreate() {
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	object, err := format.NewTensor("gate_up", quant.Q4, []int64{2, 4})
	if err != nil {
		log.Fatal(err)
	}
	m, err := quant.Quantize(quant.Q4, 2, 4, []float32{7, -3, 0, 1, 3.5, 0.5, -1, 2})
	if err != nil {
		log.Fatal(err)
	}
	stored, err := quant.Assemble(quant.Q4, 2, 4, quant.Words{Base: m.Base, Scales: m.Scales}, 0)
	if err != nil {
		log.Fatal(err)
	}

	w, err := format.Create(filepath.Join(folder, "example.ninfer"), format.Directory{
		Components: []format.Component{{Name: "text"}},
		Objects:    []format.Object{object},
		Bindings: []format.Binding{
			{Name: "mlp/gate", Parts: []format.Part{{Object: "gate_up", Begin: 0, End: 4}}},
			{Name: "mlp/up", Parts: []format.Part{{Object: "gate_up", Begin: 4, End: 8}}},
		},
		Metadata: []byte(`{"name": "example"}`),
	}, format.WriteOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = w.Abort() }() // it does nothing after Commit

	if _, err := w.WriteAt(stored, w.Layout().Directory.Objects[0].Offset); err != nil {
		log.Fatal(err)
	}
	summary, err := w.Seal(context.Background(), []format.Digest{sha256.Sum256(stored)}, nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := w.Commit(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(filepath.Base(summary.Files[0].Path), summary.Files[0].Bytes)
	// Output: example.ninfer 4360
}

// This finds the files of a 40 GB artifact without writing any.
func ExampleArrange() {
	object, err := format.NewTensor("weights", quant.BF16, []int64{200_000, 100_000})
	if err != nil {
		log.Fatal(err)
	}
	layout, err := format.Arrange(format.Directory{
		Components: []format.Component{{Name: "text"}},
		Objects:    []format.Object{object},
	}, "large.ninfer", format.DefaultMaxFileBytes)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(layout.FileBytes(), layout.Directory.Files[1].Path)
	// Output: [32000000000 8000008192] large.ninfer.part-0001
}
