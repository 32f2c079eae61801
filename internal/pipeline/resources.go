package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/internal/arch"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/checkpoint/hub"
	"ninferkit/internal/pipeline/repair"
	"ninferkit/internal/suggest"
	"ninferkit/internal/tokenizer"
)

// The roles of resources, which are also their file names in a checkpoint.
const (
	roleTokenizer       = repair.Tokenizer
	roleTokenizerConfig = repair.TokenizerConfig
	roleTemplate        = repair.Template
	roleGeneration      = repair.Generation
	roleImages          = repair.Images
	roleVideos          = repair.Videos
)

const (
	builtinPrefix   = "builtin:" // before the name of a built-in template
	generatedOrigin = "generated"
)

var byteOrderMark = []byte("\ufeff")

// A resource is a text file that goes into the artifact.
type resource struct {
	data   []byte
	origin string // where it came from, for messages and the report

	read []byte        // the data before any repair, which is what pins and locks describe
	hub  *hub.Snapshot // of a resource that was named by its place on the Hub
}

// roles lists the resources of the selected components.
func (c *conversion) roles() (roles []string) {
	for _, component := range c.model.Components() {
		roles = append(roles, component.Resources...)
	}
	return roles
}

func (c *conversion) repairf(role, format string, args ...any) {
	action := fmt.Sprintf(format, args...)
	c.repairs = append(c.repairs, Repair{Resource: role, Action: action})
	c.Note(role + ": " + action)
}

// loadText reads, checks and mends the resources, and chooses what follows from
// the tokenizer. It reports all their faults together.
func (c *conversion) loadText(ctx context.Context) error {
	loadErr := c.loadResources(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	domain, err := c.checkResources(ctx)
	errs := []error{loadErr, err}
	switch drafter := c.model.DFlash2; {
	case domain == nil:
	case drafter != nil && drafter.SelectorTopK > domain.Count():
		errs = append(errs, fmt.Errorf("%s: selector_top_k is %d, but the tokenizer has only %d tokens",
			c.Sources[drafter.Component], drafter.SelectorTopK, domain.Count()))
	case domain.Count() > c.model.Text.Vocab:
		errs = append(errs, fmt.Errorf("%s has %d tokens but the model's vocab_size is %d; is it this model's tokenizer?",
			c.resources[roleTokenizer].origin, domain.Count(), c.model.Text.Vocab))
	case c.Proposal:
		c.proposalIDs, err = c.chooseProposal(ctx, domain)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// loadResources keeps those resources that are text of the right kind.
func (c *conversion) loadResources(ctx context.Context) error {
	roles := c.roles()
	var errs []error
	for _, role := range slices.Sorted(maps.Keys(c.Resources)) {
		if !slices.Contains(roles, role) {
			errs = append(errs, fmt.Errorf("--resource %s: the selected components have only %s%s",
				role, strings.Join(roles, ", "), suggest.Hint(role, roles)))
		}
	}
	for _, role := range roles {
		r, err := c.findResource(ctx, role)
		r.read = r.data
		if text, marked := bytes.CutPrefix(r.data, byteOrderMark); marked {
			r.data = text
			c.repairf(role, "removed the byte order mark")
		}
		if err == nil {
			err = checkText(role, r)
		}
		if errs = append(errs, err); err == nil {
			c.resources[role] = r
		}
	}
	return errors.Join(errs...)
}

// checkResources holds the resources to their engine's demands. It returns the
// tokenizer's ids if it could read them, whatever other faults there are.
func (c *conversion) checkResources(ctx context.Context) (*tokenizer.Domain, error) {
	if c.model.Text.Family != arch.Qwen35 {
		return c.loadDomain()
	}
	c.compareTemplates(ctx)
	files := map[string]repair.File{}
	for role, r := range c.resources {
		files[role] = repair.File{Data: r.data, Origin: r.origin}
	}
	result, err := repair.Qwen35(files, c.model.Vision)
	for role, r := range c.resources {
		r.data = files[role].Data
		c.resources[role] = r
	}
	for _, change := range result.Changes {
		c.repairf(change.Role, "%s", change.Action)
	}
	for _, warning := range result.Warnings {
		c.notef("%s", warning)
	}
	c.sampleChat = result.SampleChat
	return result.Domain, err
}

// loadDomain gives neither ids nor an error if a file that they need was refused.
func (c *conversion) loadDomain() (domain *tokenizer.Domain, err error) {
	file, config := c.resources[roleTokenizer], c.resources[roleTokenizerConfig]
	if file.data != nil && config.data != nil {
		if domain, err = tokenizer.LoadDomain(file.data, config.data); err != nil {
			err = fmt.Errorf("the tokenizer from %s: %w", file.origin, err)
		}
	}
	return domain, err
}

func (c *conversion) findResource(ctx context.Context, role string) (resource, error) {
	if r, ok, err := c.adoptedResource(role); ok {
		return r, err
	}
	if location, ok := c.Resources[role]; ok {
		r, err := c.givenResource(ctx, role, location)
		if err != nil {
			err = fmt.Errorf("--resource %s: %w", role, err)
		}
		return r, err
	}
	data, err := c.base.ReadFile(ctx, role, maxBytesOf(role))
	if !errors.Is(err, fs.ErrNotExist) {
		return resource{data: data, origin: c.base.Path(role)}, err
	}
	if r, recoverErr := c.recoverResource(ctx, role); r.data != nil || recoverErr != nil {
		return r, recoverErr
	}
	if role == roleTemplate && c.model.Text.Family == arch.Qwen35 {
		return resource{}, fmt.Errorf("%w; supply it with --resource %s=PATH, where PATH may be %s%s",
			err, role, builtinPrefix, strings.Join(chattemplates.Names(), " or "+builtinPrefix))
	}
	return resource{}, fmt.Errorf("%w; supply it with --resource %s=PATH", err, role)
}

// givenResource reads a resource that the user named. The built-in templates
// also answer to their paths in the source tree, which an installed program lacks.
func (c *conversion) givenResource(ctx context.Context, role, location string) (resource, error) {
	name, builtin := strings.CutPrefix(location, builtinPrefix)
	if !builtin || role != roleTemplate {
		data, err := checkpoint.ReadText(location, maxBytesOf(role))
		if !errors.Is(err, fs.ErrNotExist) {
			return resource{data: data, origin: location}, err
		}
		name = strings.TrimSuffix(strings.TrimPrefix(path.Clean(strings.ReplaceAll(location, `\`, "/")), "chat_templates/"), ".jinja")
		if role != roleTemplate || !slices.Contains(chattemplates.Names(), name) {
			return c.hubResource(ctx, role, location, err)
		}
		c.notef("there is no file %s, so the built-in template %s is used", location, name)
	}
	data, err := chattemplates.Builtin(name)
	return resource{data: data, origin: builtinPrefix + name}, err
}

func (c *conversion) hubResource(ctx context.Context, role, location string, notLocal error) (resource, error) {
	found, err := c.finder.OnHub(ctx, location, notLocal)
	if err != nil {
		return resource{}, err
	}
	data, err := checkpoint.OpenRemote(found.Hub.ID().String(), found.Hub).ReadFile(ctx, found.Name, maxBytesOf(role))
	return resource{data: data, origin: location, hub: found.Hub}, err
}

func maxBytesOf(role string) int64 {
	if role == roleTokenizer {
		return checkpoint.MaxTokenizerBytes
	}
	return checkpoint.MaxTextBytes
}

func checkText(role string, r resource) error {
	fault := ""
	switch {
	case len(r.data) == 0:
		fault = "is empty"
	case !utf8.Valid(r.data):
		fault = "is not UTF-8 text"
	case role == roleTemplate, role == roleTokenizer: // the second is large, and is parsed for its ids anyway
		return nil
	default:
		var members map[string]json.RawMessage
		if err := json.Unmarshal(r.data, &members); err == nil && members != nil {
			return nil
		}
		fault = "is not a JSON object"
	}
	return fmt.Errorf("%s %s; fix it, or replace it with --resource %s=PATH", r.origin, fault, role)
}
