package arch

import (
	"strings"
	"testing"

	"ninferkit/format"
)

func TestAFullProposalHeadHasNoTokenIDs(t *testing.T) {
	m, err := FromArtifact([]format.Component{{Name: "text", Config: []byte(smolLM2), Proposal: &format.Proposal{}}})
	if err != nil {
		t.Fatal(err)
	}
	parameters := m.Parameters()
	if last := parameters[len(parameters)-1]; last.Name != ProposalHead || last.Shape[0] != 49152 {
		t.Errorf("the last parameter is %s %v, want the head with a row for each token", last.Name, last.Shape)
	}
}

func TestRefusedArtifacts(t *testing.T) {
	text := format.Component{Name: "text", Config: tinyConfig(t)}
	tests := []struct {
		name       string
		components []format.Component
		want       string
	}{
		{"no text", nil, "must include text"},
		{"no object", []format.Component{{Name: "text", Config: []byte("[]")}}, "component text: the config must be a JSON object"},
		{"huge proposal", []format.Component{{Name: "text", Config: text.Config, Proposal: &format.Proposal{Rows: 1 << 40}}}, "more rows"},
		{"empty vision", []format.Component{text, {Name: "vision", Config: []byte("{}")}}, "component vision: depth is missing"},
		{"another MTP", []format.Component{text, {Name: "mtp", Config: []byte(`{"architectures":["Qwen3_5MoeMTP"]}`)}}, "not supported"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := FromArtifact(tt.components); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want %q", err, tt.want)
			}
		})
	}
}
