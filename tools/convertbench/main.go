// Command convertbench times convert and llama-quantize side by side, on the
// same random BF16 weights at the widths of Qwen3.6-27B. Run it in a checkout:
//
//	make build && go run ./tools/convertbench -threads 2 -dir /dev/shm
//
// Both tools are timed from start to exit, in turns, with their input in the
// page cache. Only convert also hashes its output and syncs it, so on a disk its
// figure includes the disk and llama-quantize's does not.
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
	"strconv"
	"text/tabwriter"
	"time"

	"ninferkit/recipes"
	"ninferkit/tools/internal/peer"
)

type settings struct {
	convert, llamaQuantize, config, recipe, dir string
	method, rival                               string
	threads, runs                               int
}

func main() {
	var s settings
	flag.StringVar(&s.convert, "convert", filepath.Join("bin", "convert"), "the convert `program`")
	flag.StringVar(&s.llamaQuantize, "llama-quantize", "llama-quantize", "llama.cpp's quantizing `program`")
	flag.StringVar(&s.config, "config", "testdata/configs/qwen3.6-27b/config.json", "the `file` that gives the widths")
	flag.StringVar(&s.recipe, "recipe", "qwen3_6_27b_a8_mtp_q4q5", "the `recipe` for convert")
	flag.StringVar(&s.method, "method", "grouped_absmax", "the `method` for convert; race grouped_search with -type Q4_K_M")
	flag.StringVar(&s.rival, "type", "Q4_0", "the `type` for llama-quantize")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "a `folder` with 7 GB free, for inputs and outputs")
	flag.IntVar(&s.threads, "threads", runtime.GOMAXPROCS(0), "threads for each tool")
	flag.IntVar(&s.runs, "runs", 5, "timed runs of each tool, after one to warm up")
	peer.ParseFlags(&s.threads, &s.runs)
	peer.Main("convertbench", s.dir, map[string]string{"convert": s.convert, "llama-quantize": s.llamaQuantize}, s.benchmark)
}

func (s settings) benchmark(ctx context.Context, work string) error {
	model, gguf, out := filepath.Join(work, "model"), filepath.Join(work, "bf16.gguf"), filepath.Join(work, "out", "model")
	weightBytes, err := writeInputs(ctx, s.config, model, gguf)
	if err != nil {
		return err
	}
	threads := strconv.Itoa(s.threads)
	tools := []*tool{
		{name: "convert " + s.recipe + " " + s.method, command: []string{s.convert, "--method", s.method, "--model", model, "--recipe", s.recipe, "--threads", threads, "--out", out}},
		{name: "llama-quantize --pure " + s.rival, command: []string{s.llamaQuantize, "--pure", gguf, out, s.rival, threads}},
	}
	if s.method == string(recipes.GroupedGPTQ) {
		statistics := filepath.Join(work, "statistics")
		if err := writeStatistics(model, statistics); err != nil {
			return err
		}
		tools[0].command = append(tools[0].command, "--source", "calibration="+statistics)
	}
	for run := range 1 + s.runs {
		for _, t := range tools {
			if err := t.run(ctx, out, s.threads); err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "run %d: %.2f s, %s\n", run, t.wall[run], t.name)
		}
	}
	fmt.Printf("%.0f MB of BF16, %d threads, in %s; medians of %d runs\n\n", float64(weightBytes)/1e6, s.threads, s.dir, s.runs)
	return report(os.Stdout, tools[0], tools[1], float64(weightBytes)/1e6)
}

// A tool is a command with the seconds that its runs took, the warm-up first.
type tool struct {
	name        string
	command     []string
	wall, cpu   []float64
	outputBytes int64
}

func (t *tool) run(ctx context.Context, out string, threads int) error {
	if err := os.Mkdir(filepath.Dir(out), 0o777); err != nil {
		return err
	}
	command := peer.Command(ctx, threads, t.command...)
	start := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", t.name, err, output)
	}
	t.wall = append(t.wall, time.Since(start).Seconds())
	t.cpu = append(t.cpu, (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds())
	info, err := os.Stat(out)
	if err != nil {
		return err
	}
	t.outputBytes = info.Size()
	return os.RemoveAll(filepath.Dir(out))
}

func report(w io.Writer, ours, theirs *tool, megabytes float64) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "tool\tMB/s\tslowest\tfastest\tMB/CPU-s\toutput MB")
	for _, t := range []*tool{ours, theirs} {
		wall := t.wall[1:]
		fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\n", t.name, megabytes/peer.Median(wall),
			megabytes/slices.Max(wall), megabytes/slices.Min(wall), megabytes/peer.Median(t.cpu[1:]), float64(t.outputBytes)/1e6)
	}
	fmt.Fprintf(table, "\nratio: %.2f\n", peer.Median(theirs.wall[1:])/peer.Median(ours.wall[1:]))
	return table.Flush()
}
