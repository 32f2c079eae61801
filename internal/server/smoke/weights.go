package smoke

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
)

// checkWeights opens the artifact and records a check for each component.
func (r *Report) checkWeights(ctx context.Context, path string) {
	file, err := format.Open(path)
	if err != nil {
		r.record("directory", "", err)
		return
	}
	defer file.Close()
	directory := file.Directory()
	model, err := arch.FromArtifact(directory.Components)
	if !r.record("directory", fmt.Sprintf("%d objects, %d bindings", len(directory.Objects), len(directory.Bindings)), err) {
		return
	}

	parameters := model.Parameters()
	faults := newInspector(file, model).checkAll(ctx, parameters)
	byPart := map[string][]error{}
	var parts []string
	for i, p := range parameters {
		part, _, _ := strings.Cut(p.Name, "/")
		if byPart[part] == nil {
			parts = append(parts, part)
		}
		byPart[part] = append(byPart[part], faults[i])
	}
	for _, part := range parts {
		count := len(byPart[part])
		r.Components = append(r.Components, Component{Name: part, Parameters: count})
		detail := fmt.Sprintf("%d parameters have the right shapes and legal, finite values", count)
		r.record(part+" weights", detail, summarize(byPart[part]))
	}
	r.checkResources(file)
}

func (r *Report) checkResources(file *format.File) {
	var faults []error
	for _, component := range file.Directory().Components {
		for _, resource := range component.Resources {
			_, err := file.Resource(component.Name, resource.Role)
			faults = append(faults, err)
		}
	}
	r.record("resources", fmt.Sprintf("%d files are readable", len(faults)), summarize(faults))
}

// summarize returns the first of the errors that are not nil, and counts the others.
func summarize(results []error) error {
	switch faults := slices.DeleteFunc(results, func(err error) bool { return err == nil }); len(faults) {
	case 0:
		return nil
	case 1:
		return faults[0]
	default:
		return fmt.Errorf("%w (and %d more)", faults[0], len(faults)-1)
	}
}

// inspector checks parameters against the bytes of an artifact.
type inspector struct {
	file     *format.File
	vocab    int
	bindings map[string]format.Binding
	objects  map[string]func() error // each checks one object, once however many parameters share it
}

func newInspector(file *format.File, model *arch.Model) *inspector {
	in := &inspector{file: file, vocab: model.Text.Vocab, bindings: map[string]format.Binding{}, objects: map[string]func() error{}}
	for _, binding := range file.Directory().Bindings {
		in.bindings[binding.Name] = binding
	}
	for _, object := range file.Directory().Objects {
		in.objects[object.ID] = sync.OnceValue(func() error { return in.checkObject(object) })
	}
	return in
}

// checkAll returns an error or nil for each parameter.
func (in *inspector) checkAll(ctx context.Context, parameters []arch.Parameter) []error {
	faults := make([]error, len(parameters))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, p := range parameters {
		group.Go(func() error {
			if faults[i] = ctx.Err(); faults[i] == nil {
				faults[i] = in.check(p)
			}
			return nil
		})
	}
	_ = group.Wait() // the faults are in the slice
	return faults
}

func (in *inspector) check(p arch.Parameter) error {
	rows, cols := asMatrix(p.Shape)
	views, err := in.file.Rows(p.Name, rows, cols)
	if err != nil {
		return err
	}
	binding := in.bindings[p.Name]
	objects := []string{binding.Object}
	if binding.Object == "" {
		objects = nil
		for _, part := range binding.Parts {
			objects = append(objects, part.Object)
		}
	}
	for _, id := range objects {
		if err := in.objects[id](); err != nil {
			return fmt.Errorf("parameter %q, in object %q: %w", p.Name, id, err)
		}
	}
	for _, view := range views {
		if (view.Format == quant.Int32) != (p.Direct == quant.Int32) {
			return fmt.Errorf("parameter %q cannot be stored as %s", p.Name, view.Format)
		}
	}
	if p.Name == arch.ProposalTokenIDs {
		return in.checkTokenIDs()
	}
	return nil
}

// checkObject reads every word of a tensor.
func (in *inspector) checkObject(object format.Object) error {
	data, err := in.file.Bytes(object.ID)
	if err != nil {
		return err
	}
	rows, cols := asMatrix(object.Shape)
	if object.Format.GroupSize() > 0 {
		return quant.Validate(object.Format, rows, cols, data) // legal scales and codes make finite values
	}
	matrix, err := quant.View(object.Format, rows, cols, data)
	if err != nil {
		return err
	}
	values := make([]float32, cols)
	for row := range rows {
		matrix.DecodeRow(values, row)
		if col := slices.IndexFunc(values, notFinite); col >= 0 {
			return fmt.Errorf("row %d, column %d is %v", row, col, values[col])
		}
	}
	return nil
}

func (in *inspector) checkTokenIDs() error {
	ids, err := in.file.Values(arch.ProposalTokenIDs)
	if err != nil {
		return err
	}
	if row := slices.IndexFunc(ids, func(id float32) bool { return id < 0 || id >= float32(in.vocab) }); row >= 0 {
		return fmt.Errorf("parameter %q: entry %d is %.0f, outside the vocabulary of %d", arch.ProposalTokenIDs, row, ids[row], in.vocab)
	}
	return nil
}

func notFinite(value float32) bool {
	return math.IsNaN(float64(value)) || math.IsInf(float64(value), 0)
}

// asMatrix counts all dimensions but the last as rows.
func asMatrix(shape []int64) (rows, cols int) {
	rows, cols = 1, 1
	for _, size := range shape {
		rows, cols = rows*cols, int(size)
	}
	return rows, cols
}
