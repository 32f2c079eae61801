package main

import (
	"fmt"
	"io"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/server/smoke"
)

func smokeCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "smoke",
		Usage:     "check every weight of an artifact, then try each component through the server",
		UsageText: "serve smoke ARTIFACT [flags]",
		Flags: slices.Concat([]urfave.Flag{
			&urfave.BoolFlag{Name: "random-weights", DisableDefaultText: true, Usage: "run every component, but judge neither answers nor draft acceptance"},
			jsonFlag(),
		}, deviceFlags(), contextFlags(), refusedFlags()),
		Action: runSmoke,
	}
}

func runSmoke(c *urfave.Context) error {
	config, err := hostConfig(c)
	if err != nil {
		return err
	}
	report := smoke.Run(c.Context, config, smoke.Options{RandomWeights: c.Bool("random-weights")})
	if err := c.Err(); err != nil {
		return err
	}
	if err := show(c, report, printSmoke); err != nil {
		return err
	}
	if !report.Passed {
		return fmt.Errorf("%s failed the smoke test", config.Artifact)
	}
	return nil
}

func printSmoke(w io.Writer, report *smoke.Report) {
	for _, check := range report.Checks {
		verdict := "ok"
		if !check.Passed {
			verdict = "FAIL"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", verdict, check.Name, check.Detail)
	}
	if len(report.Components) > 0 {
		fmt.Fprintln(w)
	}
	for _, component := range report.Components {
		extent := "checked only, not executed"
		if component.Executed {
			extent = "checked and executed"
		}
		fmt.Fprintf(w, "%s\t%s\n", component.Name, extent)
	}
}
