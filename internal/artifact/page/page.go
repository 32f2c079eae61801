// Package page describes an artifact as one HTML page that needs no other file and
// runs no script: its sizes, where its error lies, and what was measured of it.
//
// The page grows with the number of layers, not with the number of experts.
package page

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"path/filepath"
	"strings"

	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/inspect"
	"ninferkit/internal/cli"
	"ninferkit/internal/evaluation"
	"ninferkit/internal/pipeline"
)

var (
	//go:embed page.html.tmpl
	pageText string
	//go:embed page.css
	styleText string
)

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"size": cli.FormatSize, "base": filepath.Base, "bits": bits, "count": count, "percent": percent, "share": share[int64],
	"words": strings.NewReplacer("_", " ").Replace,
	"style": func() template.CSS { return template.CSS(styleText) }, //nolint:gosec // our own file
}).Parse(pageText))

// A Page is all that is shown.
type Page struct {
	*inspect.Description
	Title       string
	Weights     int64
	WeightBytes int64
	Evaluations []evaluation.Result

	Measured bool    // the conversion's report gave the errors
	Largest  float64 // of the cells' errors
	Maps     []*layerMap
	Others   []*cell // matrices outside the layers
	Worst    []tensor
}

// A Conversion is what a conversion's report says of each tensor.
type Conversion struct {
	ArtifactID string            `json:"artifact_id"`
	Methods    []pipeline.Method `json:"methods"`
}

// ParseConversion reads the report of the artifact that has the given id.
func ParseConversion(report []byte, id string) (*Conversion, error) {
	var c Conversion
	if err := artifact.DecodeReport(report, &c); err != nil {
		return nil, fmt.Errorf("it is not a conversion's report: %w", err)
	}
	if c.ArtifactID != id {
		return nil, fmt.Errorf("it is the report of the artifact %.32q, not of %s", c.ArtifactID, id)
	}
	return &c, nil
}

// Describe gathers the page of an artifact. Without a conversion it shows no errors.
func Describe(ctx context.Context, f *artifact.File, conversion *Conversion, results []evaluation.Result) (*Page, error) {
	description, err := inspect.DescribeFile(ctx, f, inspect.Options{})
	if err != nil {
		return nil, err
	}
	return newPage(description, f.Index, conversion, results), nil
}

func newPage(d *inspect.Description, index *artifact.Index, conversion *Conversion, results []evaluation.Result) *Page {
	p := &Page{Description: d, Title: cmp.Or(d.Name, filepath.Base(d.Files[0].Path)), Evaluations: results, Measured: conversion != nil}
	for _, size := range d.Sizes {
		if size.Weights > 0 {
			p.Weights, p.WeightBytes = p.Weights+size.Weights, p.WeightBytes+size.Bytes
		}
	}
	var methods []pipeline.Method
	if conversion != nil {
		methods = conversion.Methods
	}
	p.mapErrors(index, methods)
	p.Worst = worstTensors(methods)
	return p
}

// Write writes the page.
func (p *Page) Write(w io.Writer) error { return pageTemplate.Execute(w, p) }

// Heat places an error on the page's scale, from 0 to 100.
func (p *Page) Heat(relative float64) float64 { return share(relative, p.Largest) }

// share returns a percentage that is fit for a style.
func share[N int64 | float64](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(int(1000*min(max(float64(part)/float64(whole), 0), 1))) / 10
}

func bits(bytes, weights int64) string {
	if weights == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f", 8*float64(bytes)/float64(weights))
}

func count(n int64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.2f B", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.2f M", float64(n)/1e6)
	}
	return fmt.Sprint(n)
}

func percent(fraction float64) string {
	if fraction == 0 {
		return "0"
	}
	return fmt.Sprintf("%.2f", 100*fraction)
}
