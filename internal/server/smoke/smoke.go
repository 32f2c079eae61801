// Package smoke tells whether an artifact is whole and can be served.
//
// It reads every weight of every component, then starts the real server on a
// loopback port and questions it as a client would. It does not judge what the
// model says, so an artifact of random weights passes.
package smoke

import (
	"context"
	"fmt"
	"slices"

	"ninferkit/internal/arch"
	"ninferkit/internal/cli"
	"ninferkit/internal/server/client"
	"ninferkit/internal/server/host"
)

// Report is the outcome of [Run].
type Report struct {
	Artifact   string      `json:"artifact"`
	Passed     bool        `json:"passed"`
	Checks     []Check     `json:"checks"`
	Components []Component `json:"components"`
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

// Run checks the artifact that config names. It starts no server on damaged weights.
func Run(ctx context.Context, config host.Config) *Report {
	report := &Report{Artifact: config.Artifact, Passed: true, Components: []Component{}}
	report.checkWeights(ctx, config.Artifact)
	if report.Passed {
		report.checkServer(ctx, config)
	}
	return report
}

// record adds a check, with err in place of the detail if it failed.
func (r *Report) record(name, detail string, err error) (passed bool) {
	if err != nil {
		r.Passed, detail = false, err.Error()
	}
	r.Checks = append(r.Checks, Check{Name: name, Passed: err == nil, Detail: detail})
	return err == nil
}

func (r *Report) checkServer(ctx context.Context, config host.Config) {
	h, err := host.Start(ctx, config)
	if err != nil {
		r.record("load", "", err)
		return
	}
	info := h.Info()
	r.record("load", fmt.Sprintf("%s: %s, %s allocated", info.Backend, info.Device, cli.FormatSize(info.MemoryBytes)), nil)
	if r.question(ctx, client.New(h.URL())) {
		text := slices.IndexFunc(r.Components, func(c Component) bool { return c.Name == arch.ComponentText })
		r.Components[text].Executed = true
	}
	r.record("shutdown", "the port and the device are free", h.Close())
}
