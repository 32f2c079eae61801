// Package upgrade brings artifacts of container versions 1 and 2 to version 3.
//
// Those files hold objects and the name of a model, but no config, bindings or
// uses. The package supplies them for the models that were published, and copies
// every tensor unchanged to the same offset. The old file is only read.
package upgrade

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/format"
	"ninferkit/internal/artifact"
	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/atomicfile"
)

const (
	templateObject    = resourcePrefix + "chat_template.jinja"
	templateAlignment = 256
)

// Options adjust [Run].
type Options struct {
	format.WriteOptions
	KeepTemplate bool // otherwise the built-in chat template replaces the file's
	Progress     func(stage string, done, total int64)
}

// A Result describes the new artifact.
type Result struct {
	From       Identity `json:"upgraded_from"`
	ArtifactID string   `json:"artifact_id"`
	Files      []File   `json:"files"`
	Objects    int      `json:"objects"`
	Bindings   int      `json:"bindings"`
	Uses       int      `json:"uses"`
	Template   string   `json:"template"` // the built-in one's name, or "" if the file's was kept
	compat.Verdict
}

// A File is the entry or a part.
type File struct {
	Path   string `json:"path"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

// Run writes the version 3 form of the file at from. It appears whole or not at all.
func Run(ctx context.Context, from, to string, options Options) (*Result, error) {
	return run(ctx, models, from, to, options)
}

func run(ctx context.Context, known []model, from, to string, options Options) (*Result, error) {
	file, err := artifact.OpenBlob(from)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, ok := atomicfile.Replaces(to, from); ok {
		return nil, fmt.Errorf("%s cannot be upgraded in place; write another file, and delete the old one once the new one works", from)
	}
	p, err := prepare(known, io.NewSectionReader(file, 0, file.Size()), options.KeepTemplate)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	summary, err := p.write(ctx, to, options)
	if err != nil {
		return nil, err
	}
	d := &p.directory
	r := &Result{
		From: p.old.Identity, ArtifactID: summary.ID.String(), Template: p.templateName,
		Objects: len(d.Objects), Bindings: len(d.Bindings), Uses: len(d.Uses), Verdict: compat.Check(d, nil),
	}
	for _, f := range summary.Files {
		r.Files = append(r.Files, File{f.Path, f.Bytes, f.SHA256.String()})
	}
	return r, nil
}

// A plan is the new artifact but for the copying.
type plan struct {
	old          *oldFile
	directory    format.Directory
	templateName string
	template     []byte // nil if the old one is kept
}

func prepare(known []model, file *io.SectionReader, keepTemplate bool) (*plan, error) {
	old, err := readOld(file)
	if err != nil {
		return nil, err
	}
	m, err := findModel(known, old.Identity)
	if err != nil {
		return nil, err
	}
	p := &plan{old: old}
	if p.directory, err = bind(m, old.objects); err != nil {
		return nil, err
	}
	if err := old.checkDivisors(); err != nil {
		return nil, err
	}
	var metadataErr, provenanceErr error
	p.directory.Metadata, metadataErr = json.Marshal(map[string]string{"name": m.id})
	p.directory.Provenance, provenanceErr = json.Marshal(map[string]any{"converter": "ninferkit", "upgraded_from": old.Identity})
	if err := errors.Join(metadataErr, provenanceErr); err != nil || keepTemplate {
		return p, err
	}
	return p, p.replaceTemplate(m.template)
}

func (f *oldFile) checkDivisors() error {
	for _, o := range f.objects {
		if !strings.HasSuffix(o.ID, divisorSuffix) {
			continue
		}
		var value float32
		if err := binary.Read(io.NewSectionReader(f.payload, o.Offset, o.Bytes), binary.LittleEndian, &value); err != nil {
			return fmt.Errorf("object %q: %w", o.ID, err)
		}
		if !(value > 0 && value <= math.MaxFloat32) {
			return fmt.Errorf("object %q is %v, not a finite number above 0; download the file again", o.ID, value)
		}
	}
	return nil
}

// replaceTemplate puts the new one after the old payload, so that no tensor moves.
func (p *plan) replaceTemplate(name string) (err error) {
	if p.template, err = chattemplates.Builtin(name); err != nil {
		return err
	}
	object := format.NewResource(templateObject, int64(len(p.template)))
	object.Offset = roundUp(p.old.payload.Size(), templateAlignment)
	others := slices.DeleteFunc(slices.Clone(p.directory.Objects), func(o format.Object) bool { return o.ID == templateObject })
	p.directory.Objects, p.templateName = append(others, object), name
	return nil
}
