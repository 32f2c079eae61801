// Package calibrate runs a text through an artifact and stores the statistics of its
// activations, in the file that package calibration defines.
//
// The model is traced a layer at a time, and a layer's sums are written before the
// next is loaded. The same artifact, text and options give the same bytes on the same
// kind of device, whatever the number of threads.
package calibrate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/atomicfile"
	"ninferkit/internal/calibration"
	"ninferkit/internal/chat"
	"ninferkit/runtime/engine"
)

// Defaults for the zero values of [Options].
const (
	DefaultContext   = 2048
	DefaultMaxTokens = 65536
)

// Options describe a calibration.
type Options struct {
	Artifact string
	Text     []byte // plain, or JSON lines
	TextName string
	Out      string

	Context   int // the most tokens in a sequence; if 0, DefaultContext or the model's limit
	MaxTokens int // the most in all
	Engine    engine.Options
	// Progress, if set, is told how much is done, in tokens of the text.
	Progress func(done, total int64)
}

// A Summary describes the statistics that were written.
type Summary struct {
	TextTokens  int   `json:"text_tokens"` // in the whole text
	Tokens      int   `json:"tokens"`      // that were used
	Sequences   int   `json:"sequences"`
	Activations int   `json:"activations"`
	Bytes       int64 `json:"bytes"`
	// Experts is nil for a dense model.
	Experts *Experts `json:"experts,omitempty"`
}

// Experts says how many tokens the routed experts of all layers saw.
type Experts struct {
	Count        int   `json:"count"`
	Unseen       int   `json:"unseen"`
	FewestTokens int64 `json:"fewest_tokens"`
	MedianTokens int64 `json:"median_tokens"`
}

// Run writes the statistics to opts.Out, whole or not at all.
func Run(ctx context.Context, opts Options) (*Summary, error) {
	config, codec, err := describe(opts.Artifact)
	if err != nil {
		return nil, err
	}
	limit := config.Text.MaxPositions
	if opts.Context > limit {
		return nil, fmt.Errorf("--context %d is more than the model's limit of %d", opts.Context, limit)
	}
	documents, err := tokenize(ctx, codec, opts.TextName, opts.Text)
	if err != nil {
		return nil, err
	}
	budget := cmp.Or(opts.MaxTokens, DefaultMaxTokens)
	sequences := choose(documents, min(cmp.Or(opts.Context, DefaultContext), limit, budget), budget)
	summary := &Summary{TextTokens: countTokens(documents), Tokens: countTokens(sequences), Sequences: len(sequences)}

	g := newGatherer(opts.Progress)
	defer g.wait()
	err = atomicfile.Write(opts.Out, func(out io.Writer) error {
		g.out = calibration.NewWriter(counter{out, &summary.Bytes})
		if err := engine.Trace(ctx, opts.Artifact, opts.Engine, sequences, g); err != nil {
			return err
		}
		return g.out.Close()
	})
	if err != nil {
		return nil, err
	}
	summary.Activations, summary.Experts = len(g.written), countExperts(config, g.written)
	return summary, nil
}

// describe reads an artifact's geometry, tokenizer and template.
func describe(path string) (*arch.Model, *chat.Codec, error) {
	file, err := format.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	config, configErr := artifact.ReadText(file.Directory())
	codec, codecErr := chat.Load(func(role string) ([]byte, error) {
		data, err := file.Resource(arch.ComponentText, role)
		return bytes.Clone(data), err // the codec outlives the mapping
	}, nil)
	if err := cmp.Or(configErr, codecErr); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, codec, nil
}

// countExperts sums up the tokens of the text model's routed experts.
func countExperts(config *arch.Model, tokens map[string]int64) *Experts {
	var counts []int64
	for _, p := range config.Parameters() {
		if strings.Contains(p.Name, "/moe/experts/") && strings.HasSuffix(p.Name, "/down") {
			counts = append(counts, tokens[p.Inputs[0]])
		}
	}
	if len(counts) == 0 {
		return nil
	}
	slices.Sort(counts)
	unseen, _ := slices.BinarySearch(counts, 1)
	return &Experts{Count: len(counts), Unseen: unseen, FewestTokens: counts[0], MedianTokens: counts[len(counts)/2]}
}

// A counter adds up the bytes that pass through it.
type counter struct {
	io.Writer
	bytes *int64
}

func (c counter) Write(data []byte) (int, error) {
	*c.bytes += int64(len(data))
	return c.Writer.Write(data)
}
