package pipeline

import (
	"encoding/json"
	"os"
	"testing"

	"ninferkit/internal/fixture"
)

func TestFitKeepsToTheEngine(t *testing.T) {
	var config map[string]any
	if err := json.Unmarshal(must(os.ReadFile(fixture.Path(t, "configs", "qwen3.6-27b", "config.json"))), &config); err != nil {
		t.Fatal(err)
	}
	text := config["text_config"].(map[string]any)
	text["layer_types"], text["num_hidden_layers"] = []string{"linear_attention", "full_attention"}, 2
	options := Options{Model: synthPrefix + writeTemp(t, "config.json", string(must(json.Marshal(config)))), Out: "fit.yaml", RequireEngine: "ninfer"}
	const size = 2700 << 20
	fitted, err := Fit(t.Context(), options, size)
	if err != nil {
		t.Fatal(err)
	}
	options.Recipe, options.Out = writeTemp(t, "fit.yaml", string(fitted.Recipe)), ""
	preview, err := Plan(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	if got := preview.Layout.FileBytes()[0]; got != fitted.Bytes || got > size || got < size*95/100 {
		t.Errorf("the artifact takes %d bytes, said to be %d, of %d", got, fitted.Bytes, int64(size))
	}
}
