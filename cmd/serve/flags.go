package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/cli"
	"ninferkit/internal/kvtype"
	"ninferkit/internal/server"
	"ninferkit/runtime/engine"
)

const (
	maxCount          = math.MaxInt32
	maxConcurrency    = 64
	defaultMaxPending = engine.DefaultMaxPending
	defaultPendingMS  = int(engine.DefaultPendingTimeout / time.Millisecond)
)

func milliseconds(n int) time.Duration { return time.Duration(n) * time.Millisecond }

// deviceFlags are those of every command.
func deviceFlags() []urfave.Flag {
	const category = "Device"
	return []urfave.Flag{
		&urfave.StringFlag{Name: "device", Category: category, Value: "auto", Usage: "run on `DEVICE`: auto, cpu, cuda or the number of a GPU", Action: checkDevice},
		&urfave.StringFlag{Name: "gpu-memory", Category: category, EnvVars: []string{"NINFER_GPU_MEMORY"}, Usage: "use at most `SIZE` of GPU memory, such as 20GiB"},
		&urfave.BoolFlag{Name: "exact", Category: category, DisableDefaultText: true, Usage: "keep activations and the KV cache in FP32, on the CPU"},
		&urfave.BoolFlag{Name: "no-cuda-graph", Category: category, DisableDefaultText: true, Usage: "launch each kernel by itself, which is only slower"},
		&urfave.StringFlag{Name: "kv-dtype", Category: category, Value: "bf16", Usage: "store the KV cache as `TYPE`: " + strings.Join(kvtype.Supported, ", "), Action: checkKVType},
		choiceFlag(category, "a8", "auto", "round prefill's inputs to 8 bits where the artifact allows it, by `MODE`", "auto", "on", "off"),
		unsetIntFlag(category, "threads", "all", 1, 4096, "use `N` CPU threads"),
		intFlag(category, "prefill-chunk", engine.DefaultPrefillChunk, 1, maxCount, "read at most `N` prompt tokens in one step"),
		&urfave.StringFlag{Name: "log-level", Value: "info", Usage: "log from `LEVEL` up: trace, debug, info, warning, error, critical or off"},
	}
}

// contextFlags are those of the commands that do not size the context themselves.
func contextFlags() []urfave.Flag {
	const category = "Context"
	byDefault := fmt.Sprintf("%d, or the model's limit if lower", engine.DefaultMaxContext)
	return []urfave.Flag{
		unsetIntFlag(category, "max-context", byDefault, 1, maxCount, "allow `N` tokens of prompt and output in a request"),
		&urfave.StringFlag{Name: "kv-capacity", Category: category, DefaultText: "a context for each concurrent request, as far as that fits", Usage: "keep `N` tokens in the KV pool that all requests share; auto takes what fits"},
		&urfave.StringFlag{Name: "chat-template", Category: category, Usage: "use the Jinja template in `FILE` instead of the artifact's", Action: notEmpty("chat-template")},
	}
}

// answerFlags give what a request leaves unsaid.
func answerFlags() []urfave.Flag {
	const category = "Answers"
	number := func(name, usage string) urfave.Flag {
		return &urfave.Float64Flag{Name: name, Category: category, DefaultText: "preset", Usage: usage}
	}
	toggle := func(name, usage string) urfave.Flag {
		return &urfave.BoolFlag{Name: name, Category: category, DisableDefaultText: true, Usage: usage}
	}
	return []urfave.Flag{
		intFlag(category, "default-max-tokens", server.DefaultMaxTokens, 1, maxCount, "end an output after `N` tokens"),
		unsetIntFlag(category, "default-thinking-budget", "none", 0, maxCount, "close the reasoning after `N` tokens"),
		toggle("no-thinking", "answer without reasoning first"),
		toggle("preserve-thinking", "keep the reasoning of earlier turns in the prompt"),
		toggle("greedy", "always take the likeliest token, whatever a request asks"),
		&urfave.StringFlag{Name: "seed", Category: category, DefaultText: "random for each request", Usage: "seed the sampler with the 64-bit integer `N`"},
		number("temperature", "divide the logits by `X`, from 0 to 2"),
		unsetIntFlag(category, "top-k", "20", 0, maxCount, "keep the `N` likeliest tokens; 0 means 20"),
		number("top-p", "keep the fewest tokens that hold the share `X`, from 0 to 1"),
		number("min-p", "drop tokens less than `X` times as likely as the likeliest, from 0 to 1"),
		number("presence-penalty", "subtract `X` from the logit of a token already generated, from -2 to 2"),
		number("frequency-penalty", "subtract `X` for each time that it was generated, from -2 to 2"),
	}
}

func jsonFlag() urfave.Flag {
	return &urfave.BoolFlag{Name: "json", DisableDefaultText: true, Usage: "print JSON"}
}

func intFlag(category, name string, value, low, high int, usage string) *urfave.IntFlag {
	return &urfave.IntFlag{Name: name, Category: category, Value: value, Usage: usage, Action: func(_ *urfave.Context, n int) error {
		if n < low || n > high {
			return cli.Usagef("--%s must be from %d to %d, not %d", name, low, high, n)
		}
		return nil
	}}
}

// unsetIntFlag is 0 unless given, which leaves the choice that byDefault describes to others.
func unsetIntFlag(category, name, byDefault string, low, high int, usage string) urfave.Flag {
	flag := intFlag(category, name, 0, low, high, usage)
	flag.DefaultText = byDefault
	return flag
}

func notEmpty(name string) func(*urfave.Context, string) error {
	return func(_ *urfave.Context, value string) error {
		if value == "" {
			return cli.Usagef("--%s may not be empty", name)
		}
		return nil
	}
}

func checkDevice(c *urfave.Context, device string) error {
	_, err := strconv.ParseUint(device, 10, 16)
	switch {
	case device == "auto", device == "cpu":
	case device != "cuda" && err != nil:
		return cli.Usagef("--device must be auto, cpu, cuda or the number of a GPU, not %q", device)
	case c.Bool("exact"):
		return cli.Usagef("--exact runs only on the CPU, not with --device %s", device)
	}
	return nil
}

func checkKVType(_ *urfave.Context, name string) error {
	if err := kvtype.Check(name); err != nil {
		return cli.Usagef("--kv-dtype: %w", err)
	}
	return nil
}
