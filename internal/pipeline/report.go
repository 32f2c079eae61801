package pipeline

import (
	"encoding/json"
	"math"
	"time"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/cli"
	"ninferkit/internal/ordered"
	"ninferkit/internal/pipeline/encode"
	"ninferkit/internal/pipeline/plan"
	"ninferkit/recipes"
)

// reportVersion changes only when a member is removed or changes its meaning.
const reportVersion = 1

// A Report records a conversion. Its members are described in
// docs/conversion.schema.json; those that NInfer's report also has keep their
// names and meanings.
type Report struct {
	Version          int    `json:"report_version"`
	ConverterVersion string `json:"converter_version"`

	Components         json.RawMessage `json:"components"`
	Name               *string         `json:"name"`
	Output             string          `json:"output"`
	Device             string          `json:"device"`
	Threads            int             `json:"threads"`
	Provenance         json.RawMessage `json:"provenance"`
	PreparationSeconds float64         `json:"preparation_seconds"`
	Parameters         int             `json:"parameters"`
	Uses               int             `json:"uses"`
	Objects            int             `json:"objects"`
	Formats            ordered.Object  `json:"formats"`
	Methods            []Method        `json:"methods"`
	ArtifactID         string          `json:"artifact_id"`
	Files              []File          `json:"files"`
	PayloadBytes       int64           `json:"payload_bytes"`
	Seconds            float64         `json:"seconds"`

	SourceBytes int64           `json:"source_bytes"`
	Sources     []Source        `json:"sources"`
	Resources   []Resource      `json:"resources"`
	Auxiliaries []Auxiliary     `json:"auxiliaries"`
	Policies    []Policy        `json:"activation_policies"`
	Repairs     []Repair        `json:"repairs"`
	SampleChat  string          `json:"sample_chat,omitempty"`
	Notes       []string        `json:"notes"`
	Recipe      *recipes.Recipe `json:"recipe"`
	Override    *recipes.Recipe `json:"override"`

	compat.Verdict
}

// A Method records how one weight object was made.
type Method struct {
	Object           string         `json:"object"`
	Parameters       []string       `json:"parameters"`
	Sources          []string       `json:"sources"`
	Method           recipes.Method `json:"method"`
	MethodParameters struct{}       `json:"method_parameters"`
	Fallbacks        []Fallback     `json:"fallbacks,omitempty"`
	Format           quant.Format   `json:"format"`
	Layout           string         `json:"layout"`
	Shape            []int64        `json:"shape"`
	Bytes            int64          `json:"bytes"`
	SHA256           string         `json:"sha256"`
	Error            Error          `json:"error"`
}

// Error measures how far an object's stored values are from its source's.
type Error struct {
	Relative float64 `json:"relative"`
	RMS      float64 `json:"rms"`
	Max      float64 `json:"max"`
}

// A File is one file of the artifact.
type File struct {
	Path         string `json:"path"`
	PayloadBytes int64  `json:"payload_bytes"`
	Bytes        int64  `json:"bytes"`
	SHA256       string `json:"sha256"`
}

// A Source is a checkpoint that was opened.
type Source struct {
	Name          string   `json:"name"`
	Location      string   `json:"location"`
	Commit        string   `json:"commit,omitempty"`
	UnusedTensors []string `json:"unused_tensors"`
}

// A Resource is a text file in the artifact.
type Resource struct {
	Object string `json:"object"`
	Origin string `json:"origin"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

// An Auxiliary is an object that holds one number.
type Auxiliary struct {
	Object string  `json:"object"`
	Value  float32 `json:"value"`
	SHA256 string  `json:"sha256"`
}

// A Policy says how far the activations of one use may be quantized.
type Policy struct {
	Parameter string        `json:"parameter"`
	Input     string        `json:"input"`
	Policy    format.Policy `json:"policy"`
}

// A Repair is a way in which a resource differs from the checkpoint's file.
type Repair struct {
	Resource string `json:"resource"`
	Action   string `json:"action"`
}

func (c *conversion) report(layout *format.Layout, result encode.Result) (*Report, error) {
	var stored struct{ Components json.RawMessage }
	if err := json.Unmarshal(layout.Text, &stored); err != nil {
		return nil, err
	}
	directory := &layout.Directory
	r := &Report{
		Version: reportVersion, ConverterVersion: cli.Version(),
		Components: stored.Components, Provenance: directory.Provenance,
		Output: c.Out, Device: "cpu", Threads: c.Threads, ArtifactID: result.ID.String(),
		Parameters: len(directory.Bindings), Uses: len(directory.Uses), Objects: len(directory.Objects),
		SourceBytes: encode.SourceBytes(c.jobs), Recipe: c.recipe, Override: c.override, SampleChat: c.sampleChat, Verdict: c.verdict,
		// Empty lists are to be written as [], not as null.
		Auxiliaries: []Auxiliary{}, Repairs: append([]Repair{}, c.repairs...), Notes: append([]string{}, c.notes...),
	}
	if c.Name != "" {
		r.Name = &c.Name
	}
	for i, file := range result.Files {
		payload := directory.Files[i].PayloadBytes
		r.Files = append(r.Files, File{file.Path, payload, file.Bytes, file.SHA256.String()})
		r.PayloadBytes += payload
	}
	for _, s := range c.sources {
		r.Sources = append(r.Sources, Source{s.name, s.location, hubInput(s.hub, nil).Commit, s.unused()})
	}
	if s := c.statistics; s != nil {
		r.Sources = append(r.Sources, Source{CalibrationSource, s.location, hubInput(s.found.Hub, nil).Commit, []string{}})
	}
	for _, use := range directory.Uses {
		r.Policies = append(r.Policies, Policy{use.Parameter, use.Input, use.Policy})
	}
	c.reportObjects(r, result.Objects)
	r.PreparationSeconds, r.Seconds = c.preparation.Seconds(), time.Since(c.started).Seconds()
	return r, nil
}

func (c *conversion) reportObjects(r *Report, objects []encode.ObjectResult) {
	results := make(map[string]encode.ObjectResult, len(objects))
	for _, result := range objects {
		results[result.ID] = result
	}
	for _, object := range c.plan.Resources {
		r.Resources = append(r.Resources, Resource{object.ID, c.resources[object.Role].origin, object.Bytes, results[object.ID].SHA256.String()})
	}
	counts := map[quant.Format]int{}
	for _, weight := range c.plan.Weights {
		method := describeWeight(weight, c.labels[weight.ID], results[weight.ID])
		method.Fallbacks = c.fallbacks[weight.ID]
		r.Methods = append(r.Methods, method)
		counts[weight.Format]++
		r.Formats.Set(string(weight.Format), counts[weight.Format])
	}
	for _, object := range c.plan.Auxiliaries {
		r.Auxiliaries = append(r.Auxiliaries, Auxiliary{object.ID, object.Value, results[object.ID].SHA256.String()})
	}
}

func describeWeight(weight plan.Weight, labels []string, result encode.ObjectResult) Method {
	loss := result.Loss
	m := Method{
		Object: weight.ID, Sources: labels, Method: weight.Method,
		Format: weight.Format, Layout: weight.Layout, Shape: weight.Shape,
		Bytes: weight.Bytes, SHA256: result.SHA256.String(),
		Error: Error{RMS: math.Sqrt(loss.SquaredError / float64(weight.Elements())), Max: loss.MaxError},
	}
	if loss.SquaredValues > 0 {
		m.Error.Relative = math.Sqrt(loss.SquaredError / loss.SquaredValues)
	}
	for _, member := range weight.Members {
		m.Parameters = append(m.Parameters, member.Parameter.Name)
	}
	return m
}
