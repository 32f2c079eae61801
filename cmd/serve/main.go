// Serve runs a .ninfer artifact behind an HTTP server for OpenAI and Anthropic clients, and
// checks it, chats with it, times it and measures its quality. See docs/serve.md.
package main

import (
	"io"
	"net"
	"os"
	"slices"
	"strconv"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/arch"
	"ninferkit/internal/cli"
	"ninferkit/internal/kvtype"
	"ninferkit/internal/server"
	"ninferkit/internal/server/host"
	"ninferkit/internal/server/responses"
)

func main() { cli.Main(newApp(os.Stdin, os.Stdout, os.Stderr)) }

func newApp(stdin io.Reader, stdout, stderr io.Writer) *urfave.App {
	return &urfave.App{
		Name:      "serve",
		Usage:     "run a .ninfer artifact on a GPU or a CPU",
		UsageText: "serve ARTIFACT [flags]\nserve smoke|chat|bench|eval|calibrate ARTIFACT [flags]",
		Flags:     slices.Concat(httpFlags(), operationsFlags(), deviceFlags(), contextFlags(), conversationFlags(), answerFlags(), refusedFlags()),
		Action:    serve,
		Commands:  []*urfave.Command{smokeCommand(), chatCommand(), benchCommand(), evalCommand(), calibrateCommand(), completionCommand()},
		Reader:    stdin,
		Writer:    stdout,
		ErrWriter: stderr,
	}
}

func completionCommand() *urfave.Command {
	return cli.CompletionCommand(map[string][]string{
		"device":   {"auto", "cpu", "cuda"},
		"kv-dtype": kvtype.Supported,
		"spec":     {arch.ComponentMTP, arch.ComponentDFlash, arch.ComponentDFlash2},
	})
}

func httpFlags() []urfave.Flag {
	const category = "Server"
	return []urfave.Flag{
		&urfave.StringFlag{Name: "host", Category: category, Value: "127.0.0.1", Usage: "listen on `ADDRESS`", Action: notEmpty("host")},
		&urfave.StringFlag{Name: "model-id", Category: category, Usage: "the model's public `NAME`", DefaultText: "the artifact's name", Action: notEmpty("model-id")},
		intFlag(category, "port", 8080, 0, 65535, "listen on port `N`; 0 takes a free one"),
		intFlag(category, "max-request-mib", server.DefaultMaxRequestBytes>>20, 1, 1<<20, "refuse a body of more than `N` MiB"),
		intFlag(category, "max-concurrency", 1, 1, maxConcurrency, "run `N` requests at once"),
		intFlag(category, "max-pending-requests", defaultMaxPending, 1, maxCount, "let `N` more requests wait"),
		intFlag(category, "pending-timeout-ms", defaultPendingMS, 1, maxCount, "let a request wait `N` milliseconds"),
		intFlag(category, "response-store-max-records", responses.DefaultMaxRecords, 1, maxCount, "keep at most `N` responses for later requests to continue"),
		intFlag(category, "response-store-max-mib", responses.DefaultMaxBytes>>20, 1, 1<<20, "keep at most `N` MiB of responses"),
	}
}

func serve(c *urfave.Context) error {
	config, err := hostConfig(c)
	if err != nil {
		return err
	}
	if config.Operations, err = readOperations(c); err != nil {
		return err
	}
	config.Address = net.JoinHostPort(c.String("host"), strconv.Itoa(c.Int("port")))
	config.ModelID = c.String("model-id")
	config.Server = server.Config{MaxRequestBytes: int64(c.Int("max-request-mib")) << 20, Logger: config.Engine.Logger}
	config.Responses = responses.Limits{MaxRecords: c.Int("response-store-max-records"), MaxBytes: int64(c.Int("response-store-max-mib")) << 20}
	config.Engine.MaxConcurrency = c.Int("max-concurrency")
	config.Engine.MaxPending = c.Int("max-pending-requests")
	config.Engine.PendingTimeout = milliseconds(c.Int("pending-timeout-ms"))
	return host.Run(c.Context, config)
}
