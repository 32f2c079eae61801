package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/atomicfile"
	"ninferkit/internal/calibrate"
	"ninferkit/internal/cli"
)

// maxCalibrationTokens keeps the residual stream of a 27B model, which the host holds, at 20 GiB.
const maxCalibrationTokens = 1 << 20

func calibrateCommand() *urfave.Command {
	device := slices.DeleteFunc(deviceFlags(), func(flag urfave.Flag) bool {
		return slices.Contains([]string{"a8", "kv-dtype", "no-cuda-graph"}, flag.Names()[0])
	})
	return &urfave.Command{
		Name:      "calibrate",
		Usage:     "gather the activation statistics that the method grouped_gptq needs",
		UsageText: "serve calibrate ARTIFACT --text FILE --out STATS [flags]",
		Flags: slices.Concat([]urfave.Flag{
			&urfave.StringFlag{Name: "text", Usage: "read `FILE`: UTF-8 text, or JSON lines that each have messages or text"},
			&urfave.StringFlag{Name: "out", Usage: "write the statistics to `STATS`"},
			&urfave.BoolFlag{Name: "force", DisableDefaultText: true, Usage: "replace STATS if it exists"},
			unsetIntFlag("", "context", fmt.Sprintf("%d, or the model's limit if lower", calibrate.DefaultContext), 1, maxCount, "cut the text into sequences of `N` tokens"),
			intFlag("", "max-tokens", calibrate.DefaultMaxTokens, 1, maxCalibrationTokens, "use at most `N` tokens, evenly spread over the text"),
			jsonFlag(),
		}, device),
		Action: runCalibrate,
	}
}

func runCalibrate(c *urfave.Context) error {
	config, err := hostConfig(c)
	if err != nil {
		return err
	}
	options := calibrate.Options{
		Artifact: config.Artifact, Engine: config.Engine, TextName: c.String("text"), Out: c.String("out"),
		Context: c.Int("context"), MaxTokens: c.Int("max-tokens"),
	}
	if options.Out == "" {
		return cli.Usagef("missing --out")
	}
	if options.Text, err = readText(c); err != nil {
		return err
	}
	if err := checkOut(options.Out, c.Bool("force"), options.Artifact, options.TextName); err != nil {
		return err
	}
	if threads := c.Int("threads"); threads > 0 {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads)) // the sums run on every thread that Go has
	}
	progress := cli.NewCounter(c.App.ErrWriter, "tokens")
	options.Progress = func(done, total int64) { progress.Update("calibrating", done, total) }
	summary, err := calibrate.Run(c.Context, options)
	progress.Close()
	if err != nil {
		return err
	}
	return show(c, summary, func(w io.Writer, s *calibrate.Summary) { printCalibration(w, s, options.Out) })
}

// checkOut refuses to replace a file unless forced, and an input in any case.
func checkOut(out string, force bool, inputs ...string) error {
	if input, ok := atomicfile.Replaces(out, inputs...); ok {
		return cli.Usagef("--out is the input %s; choose another name", input)
	}
	if _, err := os.Lstat(out); err == nil && !force {
		return fmt.Errorf("%s exists; pass --force to replace it", out)
	}
	return nil
}

func printCalibration(w io.Writer, s *calibrate.Summary, out string) {
	fmt.Fprintf(w, "text\t%d of %d tokens, in %d sequences\n", s.Tokens, s.TextTokens, s.Sequences)
	if e := s.Experts; e != nil {
		fmt.Fprintf(w, "experts\t%d, of which %d saw no token; fewest %d, median %d\n", e.Count, e.Unseen, e.FewestTokens, e.MedianTokens)
	}
	fmt.Fprintf(w, "wrote\t%s: %d activations, %s\n", out, s.Activations, cli.FormatSize(s.Bytes))
}
