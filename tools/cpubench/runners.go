package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"ninferkit/internal/bench"
	"ninferkit/tools/internal/peer"
)

// A runner is a benchmark command on one model, with what its runs measured.
type runner struct {
	name    string
	model   string
	command []string
	parse   func(r *runner, output []byte) error

	prefill, decode []float64 // tokens per second
	shares          []float64 // of the measured bandwidth in decoding; only ours report it
}

// output runs a command and returns what it printed.
func (s settings) output(ctx context.Context, args ...string) ([]byte, error) {
	output, err := peer.Command(ctx, s.threads, args...).Output()
	if failed := (*exec.ExitError)(nil); errors.As(err, &failed) {
		return nil, fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, failed.Stderr)
	}
	return output, err
}

// ourRunners converts a checkpoint. Its first runner has serve's defaults.
func (s settings) ourRunners(ctx context.Context, checkpoint, work string) ([]*runner, error) {
	recipePath, artifact := filepath.Join(work, "recipe.yaml"), filepath.Join(work, "model.ninfer")
	if err := os.WriteFile(recipePath, []byte(recipe), 0o666); err != nil {
		return nil, err
	}
	command := func(more ...string) []string {
		return append([]string{
			s.serve, "bench", artifact, "--device", "cpu", "--threads", strconv.Itoa(s.threads), "--json", "--repeats", "1",
			"--prompt-tokens", strconv.Itoa(s.prompt), "--decode-tokens", strconv.Itoa(s.decode),
		}, more...)
	}
	_, err := s.output(ctx, s.convert, "--model", checkpoint, "--recipe", recipePath, "--out", artifact)
	return []*runner{
		{name: "serve Q4/Q5", model: artifact, command: command(), parse: parseOurs},
		{name: "serve Q4/Q5 --a8 off", model: artifact, command: command("--a8", "off"), parse: parseOurs},
	}, err
}

func parseOurs(r *runner, output []byte) error {
	var report bench.Report
	if err := json.Unmarshal(output, &report); err != nil {
		return err
	}
	for _, c := range report.Cases {
		r.prefill, r.decode, r.shares = append(r.prefill, c.Prefill.Median), append(r.decode, c.Decode.Median), append(r.shares, c.Decode.Share)
	}
	return nil
}

// theirRunners quantizes a GGUF file as the recipe does, once with each of
// llama.cpp's two families of formats.
func (s settings) theirRunners(ctx context.Context, gguf, work string) ([]*runner, error) {
	var runners []*runner
	for _, family := range []string{"0", "K"} {
		four, five, model := "Q4_"+family, "Q5_"+family, filepath.Join(work, family+".gguf")
		quantize := []string{s.llamaQuantize, "--output-tensor-type", "q8_0", "--token-embedding-type", "q8_0"}
		for _, types := range [][2]string{{"attn_q|attn_k|ffn_gate|ffn_up", four}, {"attn_v|attn_output|ffn_down", five}} {
			quantize = append(quantize, "--tensor-type", types[0]+"="+types[1])
		}
		if _, err := s.output(ctx, append(quantize, gguf, model, four)...); err != nil {
			return nil, err
		}
		runners = append(runners, &runner{name: "llama-bench " + four + "/" + five, model: model, parse: parseTheirs, command: []string{
			s.llamaBench, "--model", model, "--device", "none", "--threads", strconv.Itoa(s.threads), "--output", "json", "--repetitions", "1",
			"--n-prompt", strconv.Itoa(s.prompt), "--n-gen", strconv.Itoa(s.decode),
		}})
	}
	return runners, nil
}

func parseTheirs(r *runner, output []byte) error {
	var tests []struct {
		Prompt int     `json:"n_prompt"`
		Rate   float64 `json:"avg_ts"`
	}
	err := json.Unmarshal(output, &tests)
	for _, test := range tests {
		if test.Prompt > 0 {
			r.prefill = append(r.prefill, test.Rate)
		} else {
			r.decode = append(r.decode, test.Rate)
		}
	}
	return err
}

// measure adds one run's figures to r.
func (s settings) measure(ctx context.Context, r *runner) error {
	runs := len(r.decode) + 1
	output, err := s.output(ctx, r.command...)
	if err != nil {
		return err
	}
	if err := r.parse(r, output); err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	if len(r.prefill) != runs || len(r.decode) != runs {
		return fmt.Errorf("%s did not report one prefill and one decode rate:\n%s", r.name, output)
	}
	fmt.Fprintf(os.Stderr, "run %d: %.1f and %.2f tok/s, %s\n", runs, r.prefill[runs-1], r.decode[runs-1], r.name)
	return nil
}
