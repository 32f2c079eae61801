package main

import (
	"io"
	"log/slog"
	"strconv"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/chat"
	"ninferkit/internal/cli"
	"ninferkit/internal/server"
	"ninferkit/internal/server/host"
	"ninferkit/runtime/engine"
)

const maxTemplateBytes = 16 << 20

// hostConfig reads the artifact's path and the device, context and answer flags.
// Those that a command lacks read as unset.
func hostConfig(c *urfave.Context) (config host.Config, err error) {
	if c.NArg() != 1 {
		return config, cli.Usagef("give the path of one .ninfer artifact; got %d arguments", c.NArg())
	}
	config.Artifact = c.Args().First()
	if config.Engine, err = engineOptions(c); err != nil {
		return config, err
	}
	if config.Defaults, err = answerDefaults(c); err != nil {
		return config, err
	}
	if path := c.String("chat-template"); path != "" {
		config.Template, err = readFile("chat-template", path, maxTemplateBytes)
	}
	return config, err
}

func engineOptions(c *urfave.Context) (options engine.Options, err error) {
	options = engine.Options{
		Device: c.String("device"), Exact: c.Bool("exact"), Threads: c.Int("threads"), NoCUDAGraph: c.Bool("no-cuda-graph"),
		MaxContext: c.Int("max-context"), PrefillChunk: c.Int("prefill-chunk"),
		KVType: c.String("kv-dtype"), FillKVCapacity: c.String("kv-capacity") == "auto", A8: c.String("a8"),
	}
	if err := readFeatures(c, &options); err != nil {
		return options, err
	}
	if size := c.String("gpu-memory"); size != "" {
		if options.GPUMemory, err = cli.ParseSize(size); err != nil {
			return options, cli.Usagef("--gpu-memory or NINFER_GPU_MEMORY: %w", err)
		}
		if options.GPUMemory == 0 {
			return options, cli.Usagef("--gpu-memory or NINFER_GPU_MEMORY is 0; to use no GPU, pass --device cpu")
		}
	}
	if c.IsSet("kv-capacity") && !options.FillKVCapacity {
		if options.KVCapacity, err = parseKVCapacity(c.String("kv-capacity"), options.MaxContext); err != nil {
			return options, err
		}
	}
	if options.Logger, err = newLogger(c.App.ErrWriter, c.String("log-level")); err == nil {
		logHints(c, options.Logger)
	}
	return options, err
}

func parseKVCapacity(text string, maxContext int) (int, error) {
	tokens, err := strconv.ParseInt(text, 10, 32)
	switch {
	case err != nil || tokens < 1:
		return 0, cli.Usagef("--kv-capacity must be auto or a positive number of tokens, not %q", text)
	case int(tokens) < maxContext:
		return 0, cli.Usagef("--kv-capacity %d is less than --max-context %d", tokens, maxContext)
	}
	return int(tokens), nil
}

func answerDefaults(c *urfave.Context) (server.Defaults, error) {
	defaults := server.Defaults{
		MaxTokens: c.Int("default-max-tokens"), ThinkingBudget: given(c, "default-thinking-budget", c.Int), Greedy: c.Bool("greedy"),
		Chat: chat.Defaults{NoThinking: c.Bool("no-thinking"), PreserveThinking: c.Bool("preserve-thinking")},
		Sampling: server.Sampling{
			Temperature:      given(c, "temperature", c.Float64),
			TopK:             given(c, "top-k", c.Int),
			TopP:             given(c, "top-p", c.Float64),
			MinP:             given(c, "min-p", c.Float64),
			PresencePenalty:  given(c, "presence-penalty", c.Float64),
			FrequencyPenalty: given(c, "frequency-penalty", c.Float64),
		},
	}
	if err := defaults.Sampling.Check(); err != nil {
		// The message begins with the field's name, which is the flag's but for the dashes.
		return defaults, cli.Usagef("--%s", strings.Replace(err.Error(), "_", "-", 1))
	}
	if c.IsSet("seed") {
		seed, err := server.ParseSeed(c.String("seed"))
		if err != nil {
			return defaults, cli.Usagef("--seed must be an integer of at most 64 bits, not %q", c.String("seed"))
		}
		defaults.Sampling.Seed = &seed
	}
	return defaults, nil
}

// given returns a flag's value, or nil if the flag was left out.
func given[T any](c *urfave.Context, name string, value func(string) T) *T {
	if !c.IsSet(name) {
		return nil
	}
	return new(value(name))
}

var logLevels = map[string]slog.Level{
	"trace": slog.LevelDebug - 4, "debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn,
	"error": slog.LevelError, "critical": slog.LevelError + 4, "off": slog.LevelError + 8,
}

func newLogger(w io.Writer, name string) (*slog.Logger, error) {
	level, ok := logLevels[name]
	if !ok {
		return nil, cli.Usagef("--log-level must be trace, debug, info, warning, error, critical or off, not %q", name)
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level})), nil
}
