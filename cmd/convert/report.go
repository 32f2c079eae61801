package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/page"
	"ninferkit/internal/atomicfile"
	"ninferkit/internal/cli"
	"ninferkit/internal/evaluation"
	"ninferkit/internal/pipeline"
	"ninferkit/internal/pipeline/card"
)

// paths is a repeatable flag whose values may hold commas.
type paths []string

func (p *paths) Set(path string) error {
	*p = append(*p, path)
	return nil
}

func (p *paths) String() string { return strings.Join(*p, " ") }

func reportCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "report",
		Usage:     "write a page of an artifact's sizes, errors and evaluations",
		UsageText: "convert report FILE --out PAGE.html [--eval RESULT...] [flags]",
		Description: "The errors come from the conversion's report. The evaluations are those that\n" +
			"serve eval --save left in FILE" + evaluation.Suffix + ", and those named with --eval.",
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "out", Usage: "write the page to `PAGE`"},
			&urfave.GenericFlag{Name: "eval", Value: new(paths), Usage: "also show `RESULT`, which serve eval --json wrote; repeatable"},
			&urfave.StringFlag{Name: "report", DefaultText: "FILE" + pipeline.ReportSuffix + ", if there is one", Usage: "the conversion's `REPORT`"},
			&urfave.BoolFlag{Name: "model-card", DisableDefaultText: true, Usage: "quote the evaluations in the " + card.ReadmeName + " beside FILE"},
		},
		Action: report,
	}
}

func report(c *urfave.Context) error {
	named := *c.Generic("eval").(*paths)
	if len(named) > 0 && c.NArg() > 1 { // as a shell expands --eval *.json
		named = append(named, c.Args().Tail()...)
	} else if err := operands(c, "FILE"); err != nil {
		return err
	}
	if c.String("out") == "" && !c.Bool("model-card") {
		return cli.Usagef("missing --out or --model-card")
	}
	file, err := artifact.Open(c.Args().First())
	if err != nil {
		return err
	}
	defer file.Close()
	results, err := readEvaluations(file, named)
	if err == nil && c.String("out") != "" {
		err = writePage(c, file, results, named)
	}
	if err == nil && c.Bool("model-card") {
		err = requoteCard(c, file, results)
	}
	return err
}

// readEvaluations returns the results beside an artifact, then those in the named files.
func readEvaluations(file *artifact.File, named []string) ([]evaluation.Result, error) {
	id := file.Stored.ID().String()
	results, err := evaluation.Saved(file.Name, id)
	if err != nil {
		return nil, err
	}
	for _, path := range named {
		more, err := evaluation.Read(path)
		if err != nil {
			return nil, fmt.Errorf("--eval: %w", err)
		}
		for _, result := range more {
			if result.Artifact.ID != id {
				return nil, fmt.Errorf("--eval: %s is of the artifact %.32q, and %s is %s; run serve eval on it again", path, result.Artifact.ID, file.Name, id)
			}
			results = evaluation.Add(results, result)
		}
	}
	return results, nil
}

func writePage(c *urfave.Context, file *artifact.File, results []evaluation.Result, named []string) error {
	out, reportPath := c.String("out"), cmp.Or(c.String("report"), file.Name+pipeline.ReportSuffix)
	inputs := slices.Concat(named, []string{file.Name, reportPath, file.Name + evaluation.Suffix})
	for _, part := range file.Files[1:] {
		inputs = append(inputs, filepath.Join(filepath.Dir(file.Name), part.Path))
	}
	if input, ok := atomicfile.Replaces(out, inputs...); ok {
		return cli.Usagef("--out is the input %s; choose another name", input)
	}
	conversion, err := readConversion(reportPath, file)
	if errors.Is(err, fs.ErrNotExist) && !c.IsSet("report") {
		fmt.Fprintf(c.App.ErrWriter, "note: there is no %s, so the page shows no errors\n", reportPath)
	} else if err != nil {
		return err
	}
	described, err := page.Describe(c.Context, file, conversion, results)
	if err == nil {
		err = atomicfile.Write(out, described.Write)
	}
	if err == nil {
		fmt.Fprintln(c.App.Writer, "wrote", out)
	}
	return err
}

func readConversion(path string, file *artifact.File) (*page.Conversion, error) {
	text, err := readReport(path)
	if err != nil {
		return nil, err
	}
	conversion, err := page.ParseConversion(text, file.Stored.ID().String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w; remove it, or name the right one with --report", path, err)
	}
	return conversion, nil
}

func requoteCard(c *urfave.Context, file *artifact.File, results []evaluation.Result) error {
	if len(results) == 0 {
		return fmt.Errorf("--model-card: there is no evaluation of %s to quote; run serve eval --save, or pass --eval", file.Name)
	}
	path := filepath.Join(filepath.Dir(file.Name), card.ReadmeName)
	readme, err := readReport(path)
	if err != nil {
		return fmt.Errorf("--model-card: %w; convert with --model-card first", err)
	}
	if readme, err = card.Requote(readme, file.Stored.ID().String(), results); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	err = atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(readme)
		return err
	})
	if err == nil {
		fmt.Fprintln(c.App.Writer, "wrote", path)
	}
	return err
}
