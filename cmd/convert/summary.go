package main

import (
	"fmt"
	"io"
	"text/tabwriter"

	"ninferkit/internal/cli"
	"ninferkit/internal/pipeline"
)

// printSummary prints what was written, by format, and how long it took.
func printSummary(w io.Writer, r *pipeline.Report) error {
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
	for _, source := range r.Sources {
		if unused := source.UnusedTensors; len(unused) > 0 {
			fmt.Fprintf(table, "Unused\t%d of the tensors of %s, such as %s\n", len(unused), source.Location, unused[0])
		}
	}
	fmt.Fprintf(table, "Weights\t%.2f bits each\n", 8*float64(weightBytes)/float64(weights))
	rate := float64(r.SourceBytes) / max(r.Seconds-r.PreparationSeconds, 1e-3) // preparation may be a download
	fmt.Fprintf(table, "Took\t%.1f s, converting %s at %s/s\n", r.Seconds, cli.FormatSize(r.SourceBytes), cli.FormatSize(int64(rate)))
	return table.Flush()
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
