package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	chattemplates "ninferkit/chat_templates"
	"ninferkit/internal/checkpoint"
	"ninferkit/internal/suggest"
)

// The roles of resources, which are also their file names in a checkpoint.
const (
	roleTokenizer       = "tokenizer.json"
	roleTokenizerConfig = "tokenizer_config.json"
	roleTemplate        = "chat_template.jinja"
	roleGeneration      = "generation_config.json"
	roleImages          = "preprocessor_config.json"
	roleVideos          = "video_preprocessor_config.json"
)

// A resource is a text file that goes into the artifact.
type resource struct {
	data   []byte
	origin string // where it came from, for messages and the report
}

// roles lists the resources of the selected components.
func (c *conversion) roles() (roles []string) {
	for _, component := range c.model.Components() {
		roles = append(roles, component.Resources...)
	}
	return roles
}

// loadResources reads the resources of the selected components and reports all
// their faults together.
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
		if err == nil {
			err = checkText(role, r)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		c.resources[role], errs = r, append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *conversion) findResource(ctx context.Context, role string) (resource, error) {
	if path, ok := c.Resources[role]; ok {
		return c.givenResource(role, path)
	}
	data, err := c.base.ReadFile(ctx, role)
	if !errors.Is(err, fs.ErrNotExist) {
		return resource{data, c.base.Path(role)}, err
	}
	if r, recoverErr := c.recoverResource(ctx, role); r.data != nil || recoverErr != nil {
		return r, recoverErr
	}
	return resource{}, fmt.Errorf("%w; supply it with --resource %s=PATH", err, role)
}

// givenResource reads a resource that the user named. The built-in templates
// answer to their paths in the source tree, which an installed program lacks.
func (c *conversion) givenResource(role, path string) (resource, error) {
	data, err := checkpoint.ReadText(path)
	name := strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(filepath.Clean(path)), "chat_templates/"), ".jinja")
	if errors.Is(err, fs.ErrNotExist) && role == roleTemplate && slices.Contains(chattemplates.Names(), name) {
		c.notef("there is no file %s, so the built-in template %s is used", path, name)
		data, err = chattemplates.Builtin(name)
		return resource{data, "builtin:" + name}, err
	}
	if err != nil {
		return resource{}, fmt.Errorf("--resource %s: %w", role, err)
	}
	return resource{data, path}, nil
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

// checkPreprocessors holds both preprocessor files to the vision tower's geometry.
func (c *conversion) checkPreprocessors() error {
	vision := c.model.Vision
	if vision == nil {
		return nil
	}
	var errs []error
	for _, role := range []string{roleImages, roleVideos} {
		r := c.resources[role]
		var members map[string]json.RawMessage
		errs = append(errs, json.Unmarshal(r.data, &members))
		need := func(key string, want int) {
			if string(members[key]) != fmt.Sprint(want) {
				errs = append(errs, fmt.Errorf("%s: %s must be %d, as in the model's vision_config; fix it, or replace it with --resource %s=PATH",
					r.origin, key, want, role))
			}
		}
		need("patch_size", vision.Patch)
		need("temporal_patch_size", vision.TemporalPatch)
		need("merge_size", vision.Merge)
	}
	return errors.Join(errs...)
}
