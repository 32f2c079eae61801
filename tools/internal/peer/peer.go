// Package peer holds what the benchmarks against llama.cpp share: the same random
// weights in both projects' formats, and the way a comparison is run.
package peer

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"

	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/synth"
)

// Main runs a benchmark in a temporary folder under dir, and exits if it fails.
// programs maps the flag that names each program to its value.
func Main(name, dir string, programs map[string]string, benchmark func(ctx context.Context, work string) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := inFolder(ctx, name, dir, programs, benchmark)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

func inFolder(ctx context.Context, name, dir string, programs map[string]string, benchmark func(context.Context, string) error) error {
	for flagName, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w; give its path with -%s", err, flagName)
		}
	}
	work, err := os.MkdirTemp(dir, name)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "writing the inputs in", work)
	return errors.Join(benchmark(ctx, work), os.RemoveAll(work))
}

// ParseFlags parses the command line, and exits unless all counts are positive.
func ParseFlags(counts ...*int) {
	flag.Parse()
	if flag.NArg() > 0 || slices.ContainsFunc(counts, func(n *int) bool { return *n < 1 }) {
		flag.Usage()
		os.Exit(2)
	}
}

// Command returns a command that holds all of a Go program to so many threads.
func Command(ctx context.Context, threads int, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env = append(os.Environ(), "GOMAXPROCS="+strconv.Itoa(threads))
	return command
}

// WriteModel stores random BF16 weights for a config as a checkpoint in the folder
// model, and passes them to use under their names there.
func WriteModel(ctx context.Context, config []byte, model string, use func([]Tensor) error) error {
	if err := os.WriteFile(model+".json", config, 0o666); err != nil {
		return err
	}
	random, err := synth.Open(model+".json", 0)
	if err != nil {
		return err
	}
	if err := random.Write(ctx, model, nil); err != nil {
		return err
	}
	stored, err := checkpoint.Open(model)
	if err != nil {
		return err
	}
	defer stored.Close()
	if _, err := stored.Load(ctx, nil); err != nil {
		return err
	}
	var tensors []Tensor
	for _, name := range stored.TensorNames() {
		t, err := stored.Tensor(name)
		if err != nil {
			return err
		}
		tensors = append(tensors, Tensor{Name: name, Shape: t.Shape, Data: t.Data})
	}
	return use(tensors)
}

// Median returns the median of at least one value.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
