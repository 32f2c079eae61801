// Package smoke tells whether an artifact is whole and can be served.
//
// It reads every weight, then starts the real server on a loopback port and
// questions it as a client would: first with the text model and the vision tower,
// then with each drafter, and last with the proposal head. Only one server holds
// the device at a time. The questions are so easy that any chat model gets them
// right, so a failure means damage and a pass says nothing of quality.
package smoke

import (
	"context"
	"fmt"
	"slices"

	"ninferkit/internal/arch"
	"ninferkit/internal/artifact/verify"
	"ninferkit/internal/cli"
	"ninferkit/internal/server/client"
	"ninferkit/internal/server/host"
)

// Options adjust [Run].
type Options struct {
	// RandomWeights runs everything, but judges neither answers nor acceptance.
	RandomWeights bool
}

// Report is the outcome of [Run].
type Report struct {
	Artifact   string      `json:"artifact"`
	Passed     bool        `json:"passed"`
	Checks     []Check     `json:"checks"`
	Components []Component `json:"components"`
	Drafts     []Drafts    `json:"drafts"`
}

// Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail"`
}

// Component is a part of the artifact whose weights were read.
type Component struct {
	Name       string `json:"name"`
	Parameters int    `json:"parameters"`
	Executed   bool   `json:"executed"` // the server computed an answer with it
}

// Drafts counts what one way of drafting achieved.
type Drafts struct {
	Drafter      string `json:"spec"`
	ProposalHead bool   `json:"lm_head_draft"`
	Drafted      int    `json:"drafted"`
	Accepted     int    `json:"accepted"`
}

const proposal = "proposal" // the name under which the proposal head counts as a component

// A trial is one run of the checks.
type trial struct {
	*Report
	Options
	config host.Config
	plain  client.Answer // the answer to the drafters' question, without a drafter
}

// Run checks the artifact that config names. It starts no server on damaged weights.
func Run(ctx context.Context, config host.Config, options Options) *Report {
	// A reused prefix moves the ends of prefill's chunks, and with them the last bits of an answer that is compared.
	config.Engine.NoPrefixReuse = true
	t := &trial{Options: options, config: config}
	t.Report = &Report{Artifact: config.Artifact, Passed: true, Components: []Component{}, Drafts: []Drafts{}}
	if t.checkFile(ctx); t.Passed && t.checkModel(ctx) {
		t.checkDrafters(ctx)
	}
	return t.Report
}

// record adds a check, with err in place of the detail if it failed.
func (r *Report) record(name, detail string, err error) (passed bool) {
	if err != nil {
		r.Passed, detail = false, err.Error()
	}
	r.Checks = append(r.Checks, Check{Name: name, Passed: err == nil, Detail: detail})
	return err == nil
}

// component returns nil if the artifact has none of that name.
func (r *Report) component(name string) *Component {
	if i := slices.IndexFunc(r.Components, func(c Component) bool { return c.Name == name }); i >= 0 {
		return &r.Components[i]
	}
	return nil
}

func (t *trial) checkFile(ctx context.Context) {
	result, err := verify.Path(ctx, t.Artifact, verify.Options{NoHashes: true})
	if err != nil {
		t.record("file", "", err)
		return
	}
	for _, check := range result.Checks {
		t.record(check.Name, check.Detail, check.Err())
	}
	for _, c := range result.Components {
		t.Components = append(t.Components, Component{Name: c.Name, Parameters: c.Parameters})
	}
}

// checkModel tries the server without speculation, and reports whether the text model is sound.
func (t *trial) checkModel(ctx context.Context) (sound bool) {
	config := t.config
	if config.Engine.Vision = t.component(arch.ComponentVision) != nil; config.Engine.Vision {
		config.Engine.VisionTokens = pictureTokens
	}
	h, err := host.Start(ctx, config)
	if err != nil {
		return t.record("load", "", err)
	}
	info := h.Info()
	t.record("load", fmt.Sprintf("%s: %s, %s allocated", info.Backend, info.Device, cli.FormatSize(info.MemoryBytes)), nil)
	server := client.New(h.URL())
	if model, answered := t.question(ctx, server); answered {
		t.component(arch.ComponentText).Executed = true
		// The other components are judged by what the text model makes of them.
		if sound = t.checkText(ctx, server, model); sound && config.Engine.Vision {
			t.checkVision(ctx, server, model)
		}
	}
	t.record("shutdown", "the port and the device are free", h.Close())
	return sound
}
