package format_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"ninferkit/format"
	"ninferkit/format/quant"
)

func Example() {
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "m.ninfer")
	if err := write(path); err != nil {
		fmt.Println(err)
		return
	}

	f, err := format.Open(path)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer f.Close()
	fmt.Println(f.Values("text/final_norm"))
	// Output: [1 0.5 -2] <nil>
}

func write(path string) (err error) {
	object, err := format.NewTensor("norm", quant.BF16, []int64{3})
	if err != nil {
		return err
	}
	w, err := format.Create(path, format.Directory{
		Components: []format.Component{{Name: "text"}},
		Objects:    []format.Object{object},
		Bindings:   []format.Binding{{Name: "text/final_norm", Object: "norm"}},
	}, format.WriteOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Abort()) }()

	m, err := quant.Quantize(quant.BF16, 1, 3, []float32{1, 0.5, -2})
	if err != nil {
		return err
	}
	if _, err := w.WriteAt(m.Base, w.Layout().Directory.Objects[0].Offset); err != nil {
		return err
	}
	if _, err := w.Seal(context.Background(), []format.Digest{sha256.Sum256(m.Base)}, nil); err != nil {
		return err
	}
	return w.Commit()
}
