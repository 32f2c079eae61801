package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/tokenizer"
	"ninferkit/runtime/internal/backend"
	"ninferkit/runtime/internal/model"
)

// Open loads the text model of an artifact, and the drafter and the vision tower
// if the options ask for them. ctx bounds the loading only.
func Open(ctx context.Context, path string, opts Options) (*Engine, error) {
	file, err := format.Open(path)
	if err != nil {
		return nil, err
	}
	e := &Engine{file: file}
	if err := e.load(ctx, path, opts); err != nil {
		return nil, errors.Join(err, e.release())
	}
	return e, nil
}

func (e *Engine) load(ctx context.Context, path string, opts Options) error {
	components, err := selectComponents(e.file.Directory(), opts)
	if err != nil {
		return err
	}
	config, err := arch.FromArtifact(components)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	set, err := resolve(opts, &config.Text)
	if err != nil {
		return err
	}
	if err := e.describe(config, components); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if err := e.loadText(ctx, config, set); err != nil {
		return err
	}
	e.scheduler = newScheduler(set, runner{e.model, e.backends[0]}, &config.Text, e.info.Tokens)
	e.scheduler.a8 = e.model.A8
	if set.Vision {
		if e.scheduler.tower, err = e.loadVision(ctx, config, set); err != nil {
			return err
		}
	}
	pages, err := e.sizePool(set)
	if err != nil {
		return err
	}
	e.recordSettings(set, pages)
	e.scheduler.start(pages)
	return nil
}

// runner joins a model and its backend into a [stepper].
type runner struct {
	*model.Model
	backend.Memory
}

// selectComponents returns the components that the options ask for. The text
// component announces its proposal head only if that is asked for too.
func selectComponents(directory *format.Directory, opts Options) ([]format.Component, error) {
	names := []string{arch.ComponentText}
	if opts.Drafter != "" {
		if _, known := drafters[opts.Drafter]; !known {
			return nil, fmt.Errorf("unknown drafter %q; use mtp, dflash or dflash2", opts.Drafter)
		}
		names = append(names, opts.Drafter)
	}
	if opts.Vision {
		names = append(names, arch.ComponentVision)
	}
	var components []format.Component
	for _, name := range names {
		component, ok := directory.Component(name)
		if !ok {
			return nil, fmt.Errorf("the artifact has no component %s; leave out --spec or --vision, or convert the model with --components %s",
				name, strings.Join(names, ","))
		}
		components = append(components, component)
	}
	if text := &components[0]; !opts.ProposalHead {
		text.Proposal = nil
	} else if text.Proposal == nil {
		return nil, errors.New("the artifact has no proposal head; run without --lm-head-draft, or convert the model with --proposal")
	}
	return components, nil
}

// describe fills in what the artifact says of itself.
func (e *Engine) describe(config *arch.Model, components []format.Component) error {
	e.info.Name, e.info.Architecture, e.info.MoE = e.file.Directory().Name(), config.Text.Architecture(), config.Text.IsMoE()
	if err := e.copyResources(components); err != nil {
		return err
	}
	vocabulary, vocabularyErr := e.Resource("tokenizer.json")
	settings, settingsErr := e.Resource("tokenizer_config.json")
	if err := errors.Join(vocabularyErr, settingsErr); err != nil {
		return err
	}
	domain, err := tokenizer.LoadDomain(vocabulary, settings)
	if err != nil {
		return err
	}
	if e.info.Tokens = domain.Count(); e.info.Tokens > config.Text.Vocab {
		return fmt.Errorf("the tokenizer has %d tokens but the model only %d rows; convert it with its own tokenizer",
			e.info.Tokens, config.Text.Vocab)
	}
	return nil
}

// copyResources makes them outlive the mapping. Text comes last, and so wins a role
// that two components fill.
func (e *Engine) copyResources(components []format.Component) error {
	e.resources = map[string][]byte{}
	copies := map[string][]byte{} // by object, since any number of roles may name one
	for _, component := range slices.Backward(components) {
		for _, resource := range component.Resources {
			if _, copied := copies[resource.Object]; !copied {
				data, err := e.file.Bytes(resource.Object)
				if err != nil {
					return err
				}
				copies[resource.Object] = bytes.Clone(data)
			}
			e.resources[resource.Role] = copies[resource.Object]
		}
	}
	return nil
}

func (e *Engine) loadText(ctx context.Context, config *arch.Model, set settings) error {
	device, err := openBackend(set.Options, set.limits())
	if err != nil {
		return err
	}
	e.backends = append(e.backends, device)
	about := device.Device()
	if err := checkWeightsFit(about, model.WeightBytes(e.file.Directory(), config)); err != nil {
		return err
	}
	e.model, err = model.Load(ctx, e.file, config, model.Options{
		Tokens: e.info.Tokens, Cache: set.cache, DraftTokens: set.DraftTokens,
		A8: set.A8 == "on" || set.A8 == "auto" && about.PrefersA8,
	}, device)
	if err == nil && set.A8 == "on" && !e.model.A8 {
		set.Logger.Info("8-bit activations have no effect: the artifact allows them for no Q4 or Q5 matrix")
	}
	return err
}

// loadVision gives the tower a backend of its own on the same device, since its
// steps are far wider than the text's. It gets what the text left of the cap.
func (e *Engine) loadVision(ctx context.Context, config *arch.Model, set settings) (*model.Vision, error) {
	opts, text := set.Options, e.backends[0].Device()
	if opts.Device == "auto" {
		opts.Device = text.Kind
	}
	if opts.GPUMemory > 0 {
		opts.GPUMemory = max(opts.GPUMemory-text.Allocated, 1)
	}
	device, err := openBackend(opts, model.VisionLimits(config, set.VisionTokens))
	if err != nil {
		return nil, fmt.Errorf("the vision tower: %w", err)
	}
	e.backends, e.vision = append(e.backends, device), config.Vision
	tower, err := model.LoadVision(ctx, e.file, config, device)
	if err != nil {
		return nil, fmt.Errorf("the vision tower: %w", err)
	}
	return tower, nil
}

func (e *Engine) recordSettings(set settings, pages int) {
	info, device := &e.info, e.backends[0].Device()
	info.Backend, info.Device = device.Kind, device.Name
	info.MemoryBytes, _ = e.memory()
	info.MaxContext, info.MaxConcurrency = set.MaxContext, set.MaxConcurrency
	info.KVType, info.KVCapacity = set.KVType, pages*backend.PageTokens
	info.Drafter, info.DraftTokens, info.A8 = set.Drafter, set.DraftTokens, e.model.A8
	if set.Vision {
		info.Vision, info.VisionTokens = true, set.VisionTokens
	}
}
