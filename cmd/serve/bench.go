package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/bench"
	"ninferkit/internal/cli"
)

// maxBenchTokens is beyond any model's context, and keeps the sums of the flags from overflowing.
const maxBenchTokens = 1 << 24

func benchCommand() *urfave.Command {
	byDevice := func(gpu, cpu int) string { return fmt.Sprintf("%d on a GPU, %d on a CPU", gpu, cpu) }
	return &urfave.Command{
		Name:      "bench",
		Usage:     "measure prefill and decode speed beside the device's roofline",
		UsageText: "serve bench ARTIFACT [flags]",
		Flags: slices.Concat([]urfave.Flag{
			&urfave.StringFlag{Name: "prompt-tokens", DefaultText: byDevice(bench.GPUPromptTokens, bench.CPUPromptTokens), Usage: "measure at each prompt length in `LIST`, such as 512,4096"},
			unsetIntFlag("", "decode-tokens", byDevice(bench.GPUDecodeTokens, bench.CPUDecodeTokens), 1, maxBenchTokens, "time `N` decoded tokens of each request"),
			intFlag("", "concurrency", 1, 1, maxConcurrency, "run `N` requests at once"),
			unsetIntFlag("", "repeats", fmt.Sprintf("%d, but 1 for a prompt of over %d tokens", bench.DefaultRepeats, bench.LongPrompt), 1, maxCount, "report the median of `N` runs"),
			jsonFlag(),
		}, deviceFlags(), speculationFlags(), refusedFlags()),
		Action: runBench,
	}
}

func runBench(c *urfave.Context) error {
	config, err := hostConfig(c)
	if err != nil {
		return err
	}
	work := bench.Workload{DecodeTokens: c.Int("decode-tokens"), Concurrency: c.Int("concurrency"), Repeats: c.Int("repeats")}
	if c.IsSet("prompt-tokens") {
		if work.PromptTokens, err = parseLengths(c.String("prompt-tokens")); err != nil {
			return err
		}
	}
	report, err := bench.Run(c.Context, config.Artifact, config.Engine, work)
	if err != nil {
		return err
	}
	return show(c, report, printBench)
}

func parseLengths(list string) ([]int, error) {
	var lengths []int
	for item := range strings.SplitSeq(list, ",") {
		length, err := strconv.Atoi(strings.TrimSpace(item))
		if err != nil || length < 1 || length > maxBenchTokens {
			return nil, cli.Usagef("--prompt-tokens must be numbers from 1 to %d with commas between, not %q", maxBenchTokens, list)
		}
		lengths = append(lengths, length)
	}
	return lengths, nil
}

func printBench(w io.Writer, r *bench.Report) {
	fmt.Fprintf(w, "model\t%s, loaded in %.2f s, ready in %.2f s, %s allocated\n", r.Model, r.LoadSeconds, r.ReadySeconds, cli.FormatSize(r.MemoryBytes))
	fmt.Fprintf(w, "device\t%s: %s, measured at %.1f GB/s and %.0f GFLOP/s\n", r.Backend, r.Device, r.BytesPerSecond/1e9, r.FLOPsPerSecond/1e9)
	fmt.Fprintf(w, "engine\t%s\n", describeSetup(r))
	fmt.Fprintf(w, "method\tmedian of %d runs at concurrency %d, %d decoded tokens each\n\n", r.Repeats, r.Concurrency, r.DecodeTokens)
	fmt.Fprintln(w, "phase\tprompt\ttok/s\trange\troofline\tshare")
	row := func(phase string, prompt int, s bench.Speed) {
		fmt.Fprintf(w, "%s\t%d\t%.1f\t%.1f-%.1f\t%.1f\t%.1f%%\n", phase, prompt, s.Median, s.Min, s.Max, s.Roofline, 100*s.Share)
	}
	for _, measured := range r.Cases {
		row("prefill", measured.PromptTokens, measured.Prefill)
		if r.Drafter == "" {
			row("decode", measured.PromptTokens, measured.Decode)
		}
	}
	if r.Drafter != "" {
		fmt.Fprintln(w, "\nphase\tprompt\tms\trange")
		for _, c := range r.Cases {
			fmt.Fprintf(w, "round\t%d\t%.2f\t%.2f-%.2f\n", c.PromptTokens, c.Round.Median, c.Round.Min, c.Round.Max)
		}
	}
}

func describeSetup(r *bench.Report) string {
	setup := r.KVType + " KV"
	if r.A8 {
		setup += ", 8-bit prefill"
	}
	if r.Drafter != "" {
		setup += fmt.Sprintf(", %d %s drafts in a round", r.DraftTokens, r.Drafter)
	}
	return setup
}
