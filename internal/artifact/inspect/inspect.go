// Package inspect describes an artifact from its directory: what it holds, how
// much GPU memory it needs, and which engines will run it. A plan and a
// finished file get the same description.
package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"

	"ninferkit/format"
	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/compat"
)

// Options adjust [Describe].
type Options struct {
	Serving    Serving
	Parameters bool // list every parameter
}

// A Description is what `plan` and `inspect` print.
type Description struct {
	Name       string          `json:"name"`
	ArtifactID string          `json:"artifact_id,omitempty"`
	Provenance json.RawMessage `json:"provenance"`
	Files      []File          `json:"files"`
	Bytes      int64           `json:"bytes"`
	Objects    int             `json:"objects"`
	Bindings   int             `json:"bindings"`
	Uses       int             `json:"uses"`
	Components []Component     `json:"components"`
	Sizes      []Size          `json:"sizes"`
	Memory     *Memory         `json:"gpu_memory"` // nil if the architecture is unknown
	compat.Verdict
	Parameters []Parameter `json:"parameters,omitempty"`

	model string // the geometry in a few words
}

// A File is the entry or a part.
type File struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
}

// A Component has its config as stored, and the lengths of its resources by role.
type Component struct {
	Name      string           `json:"name"`
	Config    json.RawMessage  `json:"config"`
	Resources map[string]int64 `json:"resources"`
}

// A Size adds up the objects of one component in one format.
type Size struct {
	Component string `json:"component"`
	Format    string `json:"format"`
	Objects   int    `json:"objects"`
	Weights   int64  `json:"weights"`
	Bytes     int64  `json:"bytes"`
}

// What a Size has in place of a component or a format.
const (
	unusedComponent = "unused"
	resourceFormat  = "resource"
)

// A Parameter says how one logical weight is stored.
type Parameter struct {
	Name     string          `json:"name"`
	Shape    []int64         `json:"shape"` // its element count alone, if the architecture does not know it
	Format   string          `json:"format"`
	Bytes    int64           `json:"bytes"`
	Objects  []string        `json:"objects"`
	Policies []format.Policy `json:"activation_policies"`
}

// DescribeFile describes an artifact. Of the payload it reads only the activation divisors.
func DescribeFile(ctx context.Context, f *artifact.File, options Options) (*Description, error) {
	divisors, err := readDivisors(ctx, f)
	if err != nil {
		return nil, err
	}
	d := Describe(f.Name, f.Stored.Layout(), compat.Check(f.Directory, divisors), options)
	d.ArtifactID = f.Stored.ID().String()
	return d, nil
}

// readDivisors leaves out those that cannot be read, as when a part is absent.
func readDivisors(ctx context.Context, f *artifact.File) (map[string]float32, error) {
	const parallelReads = 32 // on the Hub each is a request
	var mu sync.Mutex
	values, asked := map[string]float32{}, map[string]bool{}
	var divisors []format.Binding
	for _, use := range f.Uses {
		for _, a := range use.Auxiliaries {
			if a.Name == artifact.InputDivisor && a.Object != "" && !asked[a.Object] {
				divisors, asked[a.Object] = append(divisors, a), true
			}
		}
	}
	return values, artifact.ForEach(ctx, parallelReads, divisors, func(_ *struct{}, a format.Binding) {
		if value, err := f.Scalar(f.Resolve(a)); err == nil {
			mu.Lock()
			defer mu.Unlock()
			values[a.Object] = value
		}
	})
}

// Describe describes the artifact whose entry file is, or is to be, path.
func Describe(path string, layout *format.Layout, verdict compat.Verdict, options Options) *Description {
	x := artifact.NewIndex(&layout.Directory)
	d := &Description{
		Name: x.Name(), Provenance: x.Provenance, Objects: len(x.Objects), Bindings: len(x.Bindings), Uses: len(x.Uses),
		Sizes: sizes(x), Verdict: verdict,
	}
	for i, bytes := range layout.FileBytes() {
		d.Files, d.Bytes = append(d.Files, File{cmp.Or(x.Files[i].Path, path), bytes}), d.Bytes+bytes
	}
	for _, c := range x.Components {
		resources := map[string]int64{}
		for _, r := range c.Resources {
			resources[r.Role] = x.Object(r.Object).Bytes
		}
		d.Components = append(d.Components, Component{c.Name, c.Config, resources})
	}
	model, _ := artifact.ReadModel(x.Directory) // the verdict has the faults
	if model != nil {
		d.Memory, d.model = estimate(model, d.Sizes, options.Serving), summarize(model)
	}
	if options.Parameters {
		shapes := map[string][]int64{}
		if model != nil {
			for _, p := range model.Parameters() {
				shapes[p.Name] = p.Shape
			}
		}
		for _, b := range x.Bindings {
			d.Parameters = append(d.Parameters, describeParameter(x, b, shapes[b.Name]))
		}
	}
	return d
}

func describeParameter(x *artifact.Index, b format.Binding, shape []int64) Parameter {
	pieces := x.Resolve(b)
	p := Parameter{Name: b.Name, Shape: shape, Format: artifact.Formats(pieces), Bytes: artifact.StoredBytes(pieces...), Policies: []format.Policy{}}
	if shape == nil {
		p.Shape = []int64{artifact.Elements(pieces)}
	}
	for _, piece := range pieces {
		p.Objects = append(p.Objects, piece.ID)
	}
	for _, use := range x.UsesOf(b.Name) {
		if use.Policy != "" && !slices.Contains(p.Policies, use.Policy) {
			p.Policies = append(p.Policies, use.Policy)
		}
	}
	return p
}
