package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"text/tabwriter"

	"ninferkit/internal/cli"
	"ninferkit/internal/pipeline"
	"ninferkit/internal/pipeline/card"
)

// printSummary prints what was written, by format, how long it took, and which
// engines will run it.
func printSummary(w io.Writer, r *pipeline.Report, options pipeline.Options) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "FORMAT\tOBJECTS\tSIZE\tWORST ERROR")
	var weights, weightBytes int64
	for _, entry := range r.Formats {
		var size int64
		var worst pipeline.Method
		for _, m := range r.Methods {
			if string(m.Format) != entry.Key {
				continue
			}
			size += m.Bytes
			weights += elements(m.Shape)
			if m.Error.Relative > worst.Error.Relative {
				worst = m
			}
		}
		weightBytes += size
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", entry.Key, entry.Value, cli.FormatSize(size), describeError(worst))
	}
	fmt.Fprintln(table)
	for _, file := range r.Files {
		fmt.Fprintf(table, "Wrote\t%s (%s)\n", file.Path, cli.FormatSize(file.Bytes))
	}
	fmt.Fprintf(table, "Report\t%s\n", r.Output+pipeline.ReportSuffix)
	if options.ModelCard {
		fmt.Fprintf(table, "Card\t%s and %s\n", filepath.Join(filepath.Dir(r.Output), card.ReadmeName), card.SumsName)
	}
	if options.Locked {
		fmt.Fprintf(table, "Lock\t%s matches\n", options.Lock)
	} else if options.Lock != "" {
		fmt.Fprintf(table, "Lock\t%s\n", options.Lock)
	}
	for _, source := range r.Sources {
		if unused := source.UnusedTensors; len(unused) > 0 {
			fmt.Fprintf(table, "Unused\t%d of the tensors of %s, such as %s\n", len(unused), source.Location, unused[0])
		}
	}
	fmt.Fprintf(table, "Weights\t%.2f bits each\n", 8*float64(weightBytes)/float64(weights))
	rate := float64(r.SourceBytes) / max(r.Seconds-r.PreparationSeconds, 1e-3) // preparation may be a download
	fmt.Fprintf(table, "Took\t%.1f s, converting %s at %s/s\n", r.Seconds, cli.FormatSize(r.SourceBytes), cli.FormatSize(int64(rate)))
	fmt.Fprintln(table)
	verdict := r.Verdict
	return errors.Join(table.Flush(), verdict.Write(w))
}

func describeError(m pipeline.Method) string {
	if m.Error.Relative == 0 {
		return "exact"
	}
	return fmt.Sprintf("%.2f%% in %s", 100*m.Error.Relative, m.Parameters[0])
}

func elements(shape []int64) int64 {
	count := int64(1)
	for _, dim := range shape {
		count *= dim
	}
	return count
}
