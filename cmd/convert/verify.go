package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/verify"
	"ninferkit/internal/cli"
	"ninferkit/internal/pipeline"
)

func verifyCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "verify",
		Usage:     "check every byte of an artifact",
		UsageText: "convert verify FILE [--model CHECKPOINT] [flags]",
		Description: "Checks the structure, the bindings, the resources, every stored word, the artifact id and\n" +
			"the hashes in the report. Exits with 1 if anything is wrong.",
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "report", DefaultText: "FILE" + pipeline.ReportSuffix + ", if there is one", Usage: "the conversion's `REPORT`"},
			&urfave.StringFlag{Name: "model", Usage: "also compare every value with this `CHECKPOINT`"},
			&urfave.GenericFlag{Name: "source", Value: pairs{}, Usage: "a further checkpoint, as `NAME=CHECKPOINT`; repeatable"},
			&urfave.StringFlag{Name: "recipe", Usage: "the `RECIPE`, if it shares weights or takes some from a --source"},
			&urfave.StringFlag{Name: "override", Usage: "the second `RECIPE`, likewise"},
			threadsFlag(),
			jsonFlag("the checks", ""),
		},
		Action: verifyFile,
	}
}

func verifyFile(c *urfave.Context) error {
	if err := cmp.Or(operands(c, "FILE"), checkRange(c, "threads", maxThreads)); err != nil {
		return err
	}
	for _, name := range []string{"source", "recipe", "override"} {
		if c.IsSet(name) && c.String("model") == "" {
			return cli.Usagef("--%s needs --model", name)
		}
	}
	if c.IsSet("override") && !c.IsSet("recipe") {
		return cli.Usagef("--override needs --recipe")
	}
	progress := cli.NewProgress(c.App.ErrWriter)
	result, err := runChecks(c, c.Args().First(), progress)
	progress.Close()
	if err != nil {
		return err
	}
	if err := show(c, result, result.Write); err != nil || result.OK {
		return err
	}
	return fmt.Errorf("%s did not pass", result.File)
}

func runChecks(c *urfave.Context, path string, progress *cli.Progress) (*verify.Result, error) {
	options := verify.Options{Threads: c.Int("threads"), Progress: func(done, total int64) { progress.Update("verifying", done, total) }}
	file, err := artifact.Open(path)
	if err != nil {
		return verify.Unreadable(path, err), nil
	}
	defer file.Close()
	options.Report, err = readReport(cmp.Or(c.String("report"), path+pipeline.ReportSuffix))
	if err != nil && (c.IsSet("report") || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	if c.String("model") != "" {
		weights, err := openSources(c, file, &options, progress)
		if err != nil {
			return nil, err
		}
		defer weights.Close()
	}
	return verify.Run(c.Context, file, options)
}

func readReport(path string) ([]byte, error) {
	file, err := artifact.OpenBlob(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, 0, artifact.MaxReportBytes+1)) // decoding refuses the surplus
}

// openSources gives verifying the source of each component that the flags supply one for.
func openSources(c *urfave.Context, file *artifact.File, verifying *verify.Options, progress *cli.Progress) (*pipeline.Weights, error) {
	options := pipeline.Options{
		Model: c.String("model"), Sources: c.Generic("source").(pairs), Recipe: c.String("recipe"), Override: c.String("override"),
		Progress: progress.Update, Note: notes(progress),
	}
	for _, component := range file.Components {
		if name := component.Name; slices.Contains(arch.DrafterComponents, name) && options.Sources[name] == "" {
			options.Note(fmt.Sprintf("the values of %s are not compared; add --source %[1]s=CHECKPOINT", name))
		} else {
			options.Components = append(options.Components, name)
		}
	}
	ids := verify.ProposalIDs(file)
	weights, err := pipeline.OpenWeights(c.Context, options, ids)
	if err != nil {
		return nil, err
	}
	if verifying.Source, verifying.Sourced = weights, options.Components; ids != nil {
		verifying.Sourced = append(verifying.Sourced, "proposal")
	}
	return weights, nil
}
