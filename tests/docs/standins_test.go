package docs

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ninferkit/internal/checkpoint/hub/hubtest"
	"ninferkit/internal/fixture"
	"ninferkit/tests/internal/program"
)

// shrinkings fit commands for real models and GPUs to tiny models and a CPU.
var shrinkings = []struct{ pattern, replacement string }{
	{`--proposal(\s)`, "--proposal --proposal-rows 1024$1"},
	{`convert( plan)? --recipe`, "convert$1 --proposal-rows 1024 --recipe"}, // the build has a proposal head
	{`--require-engine ninfer(-4090)?(\s)`, "--require-engine ninferkit$2"}, // NInfer runs two geometries only
	{`--device 0`, "--device cpu"},
	{`/dev/shm/| /models/`, " ./"},
	{`testdata/configs/[\w.-]+/`, "MODEL/"},
}

func shrink(text string) string {
	for _, s := range shrinkings {
		text = regexp.MustCompile(s.pattern).ReplaceAllString(text, s.replacement)
	}
	return text
}

const llamaConfig = `{"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 128, "intermediate_size": 128,
	"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 512,
	"max_position_embeddings": 256, "rms_norm_eps": 1e-5, "rope_theta": 10000, "tie_word_embeddings": true}`

// standIns gives the paths of what the docs take for granted, by the names that they use.
type standIns map[string]string

// makeStandIns also fills a mock Hub, which is all that the blocks can reach.
func makeStandIns(t *testing.T, bin string) standIns {
	dir, dense := t.TempDir(), fixture.Path(t, "models", "tiny-dense")
	convert := func(model, line string) {
		program.Run(t, dir, append([]string{filepath.Join(bin, "convert"), "--model", model}, strings.Fields(line)...)...)
	}
	const whole = " --components text,vision,mtp --proposal --proposal-rows 1024"
	const published = "published/qwen3_6_27b_a8_mtpq4q5.ninfer"
	convert(dense, "--recipe qwen3_6_27b_a8_mtp_q4q5 --out "+published+whole)
	convert(dense, "--recipe qwen3_8_27b --out qwen3_8_27b.ninfer"+whole)
	convert(fixture.Path(t, "models", "tiny-moe"), "--recipe qwen3_6_35b_a3b --out moe.ninfer"+whole)
	text := fixture.Path(t, "reference", "tiny-dense", "heldout.txt")
	document, err := json.Marshal(map[string]string{"text": program.Read(t, text)})
	program.Check(t, err)
	for name, content := range map[string]string{
		"llama.json":        llamaConfig,
		"key.txt":           "a-key\n",
		"calibration.jsonl": `{"messages": [{"role": "user", "content": "Count from 1 to 5."}, {"role": "assistant", "content": "1, 2, 3, 4, 5"}]}` + "\n" + string(document),
	} {
		program.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
	program.Run(t, dir, filepath.Join(bin, "convert"), "synth", "--config", "llama.json", "--out", "llama")

	hub := hubtest.Start(t)
	hub.Publish("Qwen/Qwen3.6-27B", "6a9e13bd", dense)
	hub.Publish("example/fine-tune", "0123abc", dense)
	hub.Publish("jgamboa/Qwen3.6-27B-NInfer-4090", "", filepath.Join(dir, "published"))
	hub.Publish("HuggingFaceTB/SmolLM2-135M-Instruct", "", filepath.Join(dir, "llama"))

	return standIns{
		"MODEL": dense, "my-fine-tune": dense, "checkpoint": dense, "FOLDER_WITH_CONFIG": dense,
		"model.ninfer":           filepath.Join(dir, published),
		"qwen3_8_27b.ninfer":     filepath.Join(dir, "qwen3_8_27b.ninfer"),
		"qwen3_6_35b_a3b.ninfer": filepath.Join(dir, "moe.ninfer"),
		"key.txt":                filepath.Join(dir, "key.txt"),
		"calibration.jsonl":      filepath.Join(dir, "calibration.jsonl"),
		"calibration.txt":        text, "heldout.txt": text, "held-out.txt": text,
		"photo.jpg":  fixture.Path(t, "reference", "tiny-dense", "images", "image_describe_1.png"),
		"counts.i64": fixture.Path(t, "tiny-dense.ranking.i64"),
	}
}

// supply copies into dir each stand-in that a page names and does not itself write.
func (s standIns) supply(t *testing.T, p page, dir string) {
	var text string
	for _, b := range p.blocks {
		text += shrink(b.given + b.text)
	}
	for name, path := range s {
		if strings.Contains(text, name) && !strings.Contains(text, "--out "+name) {
			program.Copy(t, path, filepath.Join(dir, name))
		}
	}
}
