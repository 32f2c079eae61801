package inspect

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"ninferkit/internal/arch"
	"ninferkit/internal/cli"
)

// Write prints the description as tables.
func (d *Description) Write(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, section := range []func(io.Writer){d.writeParameters, d.writeHead, d.writeSizes, d.writeMemory} {
		section(table)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return d.Verdict.Write(w)
}

func summarize(m *arch.Model) string {
	t := &m.Text
	text := fmt.Sprintf("%s, %d layers of width %d", t.Architecture(), len(t.Layers), t.Hidden)
	if t.IsMoE() {
		text += fmt.Sprintf(", %d of %d experts", t.MoE.Chosen, t.MoE.Experts)
	}
	return text + fmt.Sprintf(", context %d", t.MaxPositions)
}

func (d *Description) writeHead(w io.Writer) {
	for _, line := range [][2]string{{"Name", d.Name}, {"Model", d.model}, {"Id", d.ArtifactID}, {"Made by", string(d.Provenance)}} {
		if line[1] != "" && line[1] != "{}" {
			fmt.Fprintf(w, "%s\t%.200s\n", line[0], line[1])
		}
	}
	for _, f := range d.Files {
		fmt.Fprintf(w, "File\t%s (%d bytes)\n", f.Path, f.Bytes)
	}
	fmt.Fprintf(w, "Directory\t%d objects, %d bindings, %d uses\n\n", d.Objects, d.Bindings, d.Uses)
}

func (d *Description) writeSizes(w io.Writer) {
	fmt.Fprintln(w, "COMPONENT\tFORMAT\tOBJECTS\tWEIGHTS\tBITS\tSIZE")
	var total Size
	for _, s := range d.Sizes {
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\n", s.Component, s.Format, s.Objects, weightsAndBits(s), cli.FormatSize(s.Bytes))
		if s.Weights > 0 {
			total.Weights, total.Bytes = total.Weights+s.Weights, total.Bytes+s.Bytes
		}
	}
	fmt.Fprintf(w, "total\t\t%d\t%s\t%s\n\n", d.Objects, weightsAndBits(total), cli.FormatSize(d.Bytes))
}

func weightsAndBits(s Size) string {
	if s.Weights <= 0 {
		return "\t"
	}
	count := fmt.Sprint(s.Weights)
	for i, unit := range []float64{1e3, 1e6, 1e9} {
		if float64(s.Weights) >= unit {
			count = fmt.Sprintf("%.1f %c", float64(s.Weights)/unit, "kMB"[i])
		}
	}
	return fmt.Sprintf("%s\t%.2f", count, 8*float64(s.Bytes)/float64(s.Weights))
}

func (d *Description) writeMemory(w io.Writer) {
	m := d.Memory
	if m == nil {
		return
	}
	fmt.Fprintf(w, "GPU memory, estimated for --max-context %d --kv-capacity %d --kv-dtype %s --max-concurrency %d:\n",
		m.MaxContext, m.KVCapacity, m.KVType, m.MaxConcurrency)
	for _, p := range m.Parts {
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", p.Component, p.Part, cli.FormatSize(p.Bytes), p.Basis)
	}
	fmt.Fprintf(w, "  total\ttext alone\t%s\n", cli.FormatSize(m.TextBytes))
	if m.AllBytes > m.TextBytes {
		fmt.Fprintf(w, "  total\tall at once\t%s\n", cli.FormatSize(m.AllBytes))
	}
	if m.MaxContext > m.ModelContext {
		fmt.Fprintf(w, "  No engine will start with this context, as the model has %d positions.\n", m.ModelContext)
	}
	fmt.Fprintln(w)
}

func (d *Description) writeParameters(w io.Writer) {
	if d.Parameters == nil {
		return
	}
	fmt.Fprintln(w, "PARAMETER\tSHAPE\tFORMAT\tSIZE\tPOLICY\tOBJECT")
	for _, p := range d.Parameters {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", p.Name, join(p.Shape, "x"), p.Format, cli.FormatSize(p.Bytes), join(p.Policies, ","), join(p.Objects, ","))
	}
	fmt.Fprintln(w)
}

func join[T any](items []T, separator string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	return strings.Join(words, separator)
}
