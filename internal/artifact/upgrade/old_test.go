package upgrade

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"path"
	"regexp"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/artifact/artifacttest"
)

// This file makes old files from version 3 directories. It goes the other way
// than the upgrader, and shares none of its tables.

var oldSpellings = strings.NewReplacer(
	`"bf16"`, `"BF16"`, `"fp32"`, `"FP32"`, `"int32"`, `"I32"`, "q4_g64_fp16", "Q4G64_F16S", "q5_g64_fp16", "Q5G64_F16S",
	"q6_g64_fp16", "Q6G64_F16S", "q8_g32_fp16", "W8G32_F16S", `"format":"nvfp4"`, `"format":"NVFP4"`, "fp8_e4m3fn_row_bf16", "FP8_E4M3FN_ROW_BF16S",
	"contiguous_le_v1", "contiguous-le-v1", "row_split_k128_v1", "row-split-k128-v1", "row_scale_v1", "row-scale-v1",
	"block_scale_k16_m128x4_v1", "blockscale-k16-m128x4-v1", "raw_bytes_v1", "raw-bytes-v1",
)

var oldNames = strings.NewReplacer(
	"proposal/head", "text/draft_head", "proposal/token_ids", "text/draft_head_token_ids", "mtp/layers/0/", "mtp/layer/",
	"shared/gate_up", "shared_gate_up", "shared/down", "shared_down", "router_shared_score", "router_shared_gate",
	"a_projection_b_projection", "a_b_projection", "query_bias_key_bias_value_bias", "qkv_bias",
	"norm1_", "norm1/", "norm2_", "norm2/", "merger/norm_", "merger/norm/",
)

// oldName names an object after the parameters that it holds.
func oldName(parameters []string) string {
	first := parameters[0]
	if prefix, rest, ok := strings.Cut(first, "experts/0/"); ok {
		return oldNames.Replace(prefix + map[string]string{"gate": "routed_gate_up", "down": "routed_down"}[rest])
	}
	members := map[string]bool{}
	for _, p := range parameters {
		members[path.Base(p)] = true
	}
	if members["gate"] && members["key"] { // the table of parameters has the gate first
		parameters = []string{"query", "key", "gate", "value"}
	}
	var last []string
	for _, p := range parameters {
		if len(parameters) == 1 || !strings.Contains(p, "/context_") {
			last = append(last, path.Base(p))
		}
	}
	name := oldNames.Replace(path.Dir(first) + "/" + strings.Join(last, "_"))
	return regexp.MustCompile(`^(vision/.*)query_key_value$`).ReplaceAllString(name, "${1}qkv")
}

func divisorName(parameter string) string {
	operation := map[string]string{"output": "output", "gate": "gate_up", "up": "gate_up", "down": "down"}[path.Base(parameter)]
	if operation == "" || strings.HasSuffix(parameter, "attention/gate") {
		operation = "input"
	}
	return path.Dir(parameter) + "/" + operation + "_projection/input_scale_divisor"
}

// oldIDs gives each object of d its old name. The members of an operand had one divisor, so several share a name.
func oldIDs(d *format.Directory) map[string]string {
	held, names := map[string][]string{}, map[string]string{}
	for _, b := range d.Bindings {
		id := b.Object
		if id == "" {
			id = b.Parts[0].Object
		}
		held[id] = append(held[id], b.Name)
	}
	for id, parameters := range held {
		names[id] = oldName(parameters)
	}
	for _, c := range d.Components {
		for _, r := range c.Resources {
			names[r.Object] = "frontend/" + r.Role
		}
	}
	for _, use := range d.Uses {
		for _, a := range use.Auxiliaries {
			names[a.Object] = divisorName(use.Parameter)
		}
	}
	return names
}

// oldText returns the directory of an old file that has d's objects at their offsets.
func oldText(d *format.Directory, id Identity) string {
	var objects []map[string]any
	names, seen := oldIDs(d), map[string]bool{}
	for _, o := range d.Objects {
		record := map[string]any{"name": names[o.ID], "kind": o.Kind, "offset": o.Offset, "bytes": o.Bytes, "encoding": o.Encoding}
		if o.Kind == format.KindTensor {
			delete(record, "encoding")
			record["shape"], record["format"], record["layout"] = o.Shape, o.Format, o.Layout
		}
		if !seen[names[o.ID]] {
			objects, seen[names[o.ID]] = append(objects, record), true
		}
	}
	root := map[string]any{"model_id": id.ModelID, "objects": objects}
	if id.Version == 2 {
		root = map[string]any{"identity": map[string]string{"model_id": id.ModelID, "weights_id": id.WeightsID}, "objects": objects}
	}

	return oldSpellings.Replace(string(artifacttest.Must(json.Marshal(root))))
}

// oldFront returns all that precedes the payload.
func oldFront(version int, text string) []byte {
	front := append(binary.LittleEndian.AppendUint64(append([]byte("NINFER\x00"), byte(version)), uint64(len(text))), text...)
	return append(front, make([]byte, -len(front)&4095)...)
}

// A hollowFile has a real front, and then the FP32 number 1 over and over.
type hollowFile []byte

func (f hollowFile) ReadAt(p []byte, offset int64) (int, error) {
	for i := range p {
		p[i] = byte(math.Float32bits(1) >> (8 * ((offset + int64(i)) % 4)))
	}
	_, _ = bytes.NewReader(f).ReadAt(p, offset)
	return len(p), nil
}

func hollow(version int, text string, payload int64) *io.SectionReader {
	front := oldFront(version, text)
	return io.NewSectionReader(hollowFile(front), 0, int64(len(front))+payload)
}
