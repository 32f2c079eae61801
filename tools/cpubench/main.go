// Command cpubench runs "serve bench" and llama.cpp's llama-bench in turns on the
// CPU, with the same random weights in 4 and 5 bits and the same threads. Run it in
// a checkout:
//
//	make build && go run ./tools/cpubench -threads 2
//
// llama.cpp spends a quarter of a bit more on each weight, and decodes from an
// empty cache where serve decodes after the prompt. Build it for the processor at
// hand (cmake -DGGML_NATIVE=ON): a packaged build may lack AVX2, and is then no peer.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"text/tabwriter"

	"ninferkit/tools/internal/peer"
)

type settings struct {
	convert, serve, llamaQuantize, llamaBench, shape, dir string
	threads, runs, prompt, decode                         int
}

func main() {
	var s settings
	flag.StringVar(&s.convert, "convert", filepath.Join("bin", "convert"), "the convert `program`")
	flag.StringVar(&s.serve, "serve", filepath.Join("bin", "serve"), "the serve `program`")
	flag.StringVar(&s.llamaQuantize, "llama-quantize", "llama-quantize", "llama.cpp's quantizing `program`")
	flag.StringVar(&s.llamaBench, "llama-bench", "llama-bench", "llama.cpp's benchmark `program`")
	flag.StringVar(&s.shape, "shape", "wide", "the model's `widths`: wide (a 27B's) or narrow (a 0.8B's)")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "a `folder` with 7 GB free")
	flag.IntVar(&s.threads, "threads", runtime.GOMAXPROCS(0), "threads for each program")
	flag.IntVar(&s.runs, "runs", 5, "runs of each program")
	flag.IntVar(&s.prompt, "prompt-tokens", 256, "the length of the prompt")
	flag.IntVar(&s.decode, "decode-tokens", 32, "tokens to decode")
	peer.ParseFlags(&s.threads, &s.runs, &s.prompt, &s.decode)
	programs := map[string]string{"convert": s.convert, "serve": s.serve, "llama-quantize": s.llamaQuantize, "llama-bench": s.llamaBench}
	peer.Main("cpubench", s.dir, programs, s.benchmark)
}

func (s settings) benchmark(ctx context.Context, work string) error {
	shape, ok := geometries[s.shape]
	if !ok {
		return fmt.Errorf("unknown shape %q; use wide or narrow", s.shape)
	}
	model, gguf := filepath.Join(work, "model"), filepath.Join(work, "bf16.gguf")
	if err := shape.writeInputs(ctx, model, gguf); err != nil {
		return err
	}
	ours, err := s.ourRunners(ctx, model, work)
	if err != nil {
		return err
	}
	theirs, err := s.theirRunners(ctx, gguf, work)
	if err != nil {
		return err
	}
	for range s.runs {
		for _, r := range slices.Concat(ours, theirs) {
			if err := s.measure(ctx, r); err != nil {
				return err
			}
		}
	}
	fmt.Printf("%s model, %d threads, %d tokens of prompt and %d decoded; tok/s, medians of %d runs\n\n", s.shape, s.threads, s.prompt, s.decode, s.runs)
	return report(os.Stdout, ours, theirs)
}

// report compares our first runner with the best of theirs.
func report(w io.Writer, ours, theirs []*runner) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "program\tMB\tprefill\trange\tdecode\trange")
	for _, r := range slices.Concat(ours, theirs) {
		file, err := os.Stat(r.model)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", r.name, file.Size()/1e6, summary(r.prefill), summary(r.decode))
	}
	var prefill, decode float64
	for _, r := range theirs {
		prefill, decode = max(prefill, peer.Median(r.prefill)), max(decode, peer.Median(r.decode))
	}
	us := ours[0]
	fmt.Fprintf(table, "\nratios: %.2f in prefill, %.2f in decode, which takes %.0f%% of the measured bandwidth\n",
		peer.Median(us.prefill)/prefill, peer.Median(us.decode)/decode, 100*peer.Median(us.shares))
	return table.Flush()
}

func summary(rates []float64) string {
	return fmt.Sprintf("%.1f\t%.1f-%.1f", peer.Median(rates), slices.Min(rates), slices.Max(rates))
}
