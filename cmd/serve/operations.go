package main

import (
	"strings"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/cli"
	"ninferkit/internal/server/host"
)

const defaultStatsMS = 5000

func operationsFlags() []urfave.Flag {
	const category = "Operations"
	return []urfave.Flag{
		&urfave.StringFlag{Name: "api-key", Category: category, EnvVars: []string{"NINFER_API_KEY"}, DefaultText: "none", Usage: "refuse requests that lack `KEY`"},
		&urfave.BoolFlag{Name: "cors", Category: category, DisableDefaultText: true, Usage: "let web pages of any origin call the server"},
		&urfave.StringFlag{Name: "request-log-jsonl", Category: category, Usage: "append a line of JSON for each event to `FILE`", Action: notEmpty("request-log-jsonl")},
		intFlag(category, "log-stats-interval-ms", defaultStatsMS, 0, maxCount, "log the throughput every `N` milliseconds; 0 never does"),
	}
}

// readOperations refuses an empty key, which is more likely a missing secret than a wish for none.
func readOperations(c *urfave.Context) (host.Operations, error) {
	key := c.String("api-key")
	if c.IsSet("api-key") && (key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' })) {
		return host.Operations{}, cli.Usagef("--api-key or NINFER_API_KEY must be printable ASCII without spaces, and not empty; for no key, set neither")
	}
	return host.Operations{
		APIKey: key, CORS: c.Bool("cors"), RequestLog: c.String("request-log-jsonl"),
		StatsInterval: milliseconds(c.Int("log-stats-interval-ms")),
	}, nil
}
