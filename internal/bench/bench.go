// Package bench measures how fast an engine reads prompts and writes tokens,
// and how close that comes to what its device can do.
//
// Prompts are random token ids and nothing stops a request early, so the
// figures do not depend on what the weights say. For the same reason speculation
// is measured in time per round: how many tokens a round yields depends on the text.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"ninferkit/internal/chat"
	"ninferkit/runtime/engine"
)

// The default workload. A CPU gets a smaller one, so that a large model still
// finishes in minutes there.
const (
	GPUPromptTokens = 512
	GPUDecodeTokens = 128
	CPUPromptTokens = 128
	CPUDecodeTokens = 32
	DefaultRepeats  = 3

	// LongPrompt is the most tokens of a prompt that is repeated by default.
	LongPrompt = 32768

	// A warm-up only has to touch the weights and each kernel.
	warmUpPrompt = 2048
	warmUpTokens = 4
)

// Workload says what to measure. Zero values take the defaults.
type Workload struct {
	PromptTokens []int // one case for each
	DecodeTokens int   // timed tokens per request, after its first
	Concurrency  int
	Repeats      int
}

// Report is the outcome of [Run].
type Report struct {
	Model        string  `json:"model"`
	Backend      string  `json:"backend"`
	Device       string  `json:"device"`
	MemoryBytes  int64   `json:"memory_bytes"`
	LoadSeconds  float64 `json:"load_seconds"`
	ReadySeconds float64 `json:"ready_seconds"` // the load, then the tokenizer and the template

	KVType      string `json:"kv_dtype"`
	A8          bool   `json:"a8"`
	Drafter     string `json:"spec,omitempty"`
	DraftTokens int    `json:"draft_tokens,omitempty"`

	BytesPerSecond float64 `json:"device_bytes_per_second"`
	FLOPsPerSecond float64 `json:"device_flops_per_second"`

	DecodeTokens int    `json:"decode_tokens"`
	Concurrency  int    `json:"concurrency"`
	Repeats      int    `json:"repeats"`
	Cases        []Case `json:"cases"`
}

// Case holds the speeds at one prompt length.
type Case struct {
	PromptTokens int     `json:"prompt_tokens"`
	Prefill      Speed   `json:"prefill"`
	Decode       Speed   `json:"decode,omitzero"` // without speculation
	Round        Latency `json:"round,omitzero"`  // with it
}

// Latency is the time of one round of speculation: drafting and verifying for all requests.
type Latency struct {
	Median float64 `json:"milliseconds"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

// Speed is a rate in tokens per second, summed over concurrent requests.
type Speed struct {
	Median   float64 `json:"tokens_per_second"`
	Min      float64 `json:"min"`
	Max      float64 `json:"max"`
	Roofline float64 `json:"roofline"`
	Share    float64 `json:"roofline_share"`
}

// Run opens the artifact with a context that just holds the workload, and measures it.
func Run(ctx context.Context, path string, options engine.Options, work Workload) (*Report, error) {
	// What "auto" means is not known until the engine is open, so it gets room for the GPU's defaults.
	largest := work.withDefaults(options.Device)
	options.MaxContext = slices.Max(largest.PromptTokens) + largest.DecodeTokens + 1
	options.MaxConcurrency = largest.Concurrency
	options.MaxPending = largest.Concurrency
	options.KVCapacity = largest.Concurrency * wholePages(options.MaxContext)
	options.PendingTimeout = 24 * time.Hour
	options.NoPrefixReuse = true

	began := time.Now()
	e, err := engine.Open(ctx, path, options)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	loaded := time.Since(began)
	if _, err := chat.Load(e.Resource, nil); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	ready := time.Since(began)

	roof, err := e.Roofline()
	if err != nil {
		return nil, fmt.Errorf("measuring the device: %w", err)
	}
	info := e.Info()
	work = work.withDefaults(info.Backend)
	report := &Report{
		Model: cmp.Or(info.Name, info.Architecture), Backend: info.Backend, Device: info.Device, MemoryBytes: info.MemoryBytes,
		LoadSeconds: loaded.Seconds(), ReadySeconds: ready.Seconds(), BytesPerSecond: roof.BytesPerSecond, FLOPsPerSecond: roof.FLOPsPerSecond,
		KVType: info.KVType, A8: info.A8, Drafter: info.Drafter, DraftTokens: info.DraftTokens,
		DecodeTokens: work.DecodeTokens, Concurrency: work.Concurrency, Repeats: work.Repeats,
	}
	for _, prompt := range work.PromptTokens {
		shape := round{prompt: prompt, decode: work.DecodeTokens, requests: work.Concurrency}
		runs, err := measure(ctx, e, shape, work.Repeats)
		if err != nil {
			return nil, fmt.Errorf("prompts of %d tokens: %w", prompt, err)
		}
		prefillRoof, decodeRoof := rooflines(e, roof, shape)
		c := Case{PromptTokens: prompt, Prefill: summarize(runs.prefill, prefillRoof)}
		if info.Drafter == "" {
			c.Decode = summarize(runs.decode, decodeRoof)
		} else {
			c.Round = spread(runs.roundMilliseconds)
		}
		report.Cases = append(report.Cases, c)
	}
	return report, nil
}

func (w Workload) withDefaults(device string) Workload {
	prompt, decode := GPUPromptTokens, GPUDecodeTokens
	if device == "cpu" {
		prompt, decode = CPUPromptTokens, CPUDecodeTokens
	}
	if len(w.PromptTokens) == 0 {
		w.PromptTokens = []int{prompt}
	}
	w.DecodeTokens = cmp.Or(w.DecodeTokens, decode)
	w.Concurrency = cmp.Or(w.Concurrency, 1)
	if slices.Max(w.PromptTokens) > LongPrompt {
		w.Repeats = cmp.Or(w.Repeats, 1)
	}
	w.Repeats = cmp.Or(w.Repeats, DefaultRepeats)
	return w
}

// wholePages rounds tokens up to a multiple of any KV page size, because
// requests do not share a page.
func wholePages(tokens int) int {
	const page = 256
	return (tokens + page - 1) / page * page
}

// costs is the work that a model needs.
type costs interface {
	DecodeBytes(context int) float64
	PrefillFLOPs(tokens int) float64
}

// rooflines returns the rates at which the device's memory or its arithmetic,
// whichever is slower, would be busy all the time.
func rooflines(model costs, roof engine.Roofline, r round) (prefill, decode float64) {
	seconds := func(bytes, flops float64) float64 {
		return max(bytes/roof.BytesPerSecond, flops/roof.FLOPsPerSecond)
	}
	prefill = float64(r.prompt) / seconds(model.DecodeBytes(0), model.PrefillFLOPs(r.prompt))
	// A step reads the weights once and the KV of every request.
	cached := r.requests * (r.prompt + r.decode/2)
	decode = float64(r.requests) / seconds(model.DecodeBytes(cached), model.PrefillFLOPs(r.requests))
	return prefill, decode
}

func summarize(rates []float64, roofline float64) Speed {
	s := spread(rates)
	return Speed{Median: s.Median, Min: s.Min, Max: s.Max, Roofline: roofline, Share: s.Median / roofline}
}

func spread(values []float64) Latency {
	slices.Sort(values)
	n := len(values)
	return Latency{Median: (values[(n-1)/2] + values[n/2]) / 2, Min: values[0], Max: values[n-1]}
}
