package repair

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"ninferkit/internal/arch"
	"ninferkit/internal/ordered"
)

// A setting is an optional member that has only one value in the engine.
type setting struct {
	key   string
	value any // a bool or a float64
}

var (
	imageSettings = []setting{
		{"resample", 3.0}, {"rescale_factor", 1.0 / 255},
		{"do_resize", true}, {"do_rescale", true}, {"do_normalize", true}, {"do_convert_rgb", true},
	}
	videoSettings = append([]setting{{"fps", 2.0}, {"min_frames", 4.0}, {"max_frames", 768.0}}, imageSettings...)
)

func (c *checker) checkPreprocessor(role string, vision *arch.Vision) {
	c.edit(role, func(config *ordered.Object) {
		c.checkPatches(role, *config, vision)
		for _, key := range []string{"image_mean", "image_std"} {
			values, _ := member(*config, key).([]any)
			if len(values) != 3 || slices.ContainsFunc(values, func(value any) bool { return !equal(value, 0.5) }) {
				c.refuse(role, key, member(*config, key), "[0.5, 0.5, 0.5]")
			}
		}
		c.checkSize(role, config)
		settings := imageSettings
		if role == Videos {
			settings = videoSettings
		}
		for _, want := range settings {
			switch got, present := config.Get(want.key); {
			case !present || equal(got, want.value):
			case got == nil:
				*config = slices.DeleteFunc(*config, func(m ordered.Member) bool { return m.Key == want.key })
				c.changef(role, "removed %s, which was null", want.key)
			default:
				c.refuse(role, want.key, got, fmt.Sprint(want.value))
			}
		}
	})
}

// equal compares a parsed value with a bool or a float64, however it is spelled.
func equal(value, want any) bool {
	number, isNumber := value.(json.Number)
	wantNumber, wantsNumber := want.(float64)
	if !isNumber || !wantsNumber {
		return value == want
	}
	got, err := number.Float64()
	return err == nil && math.Abs(got-wantNumber) <= 1e-12
}

func (c *checker) checkPatches(role string, config ordered.Object, vision *arch.Vision) {
	for _, size := range []struct {
		key           string
		model, engine int
	}{{"patch_size", vision.Patch, 16}, {"temporal_patch_size", vision.TemporalPatch, 2}, {"merge_size", vision.Merge, 2}} {
		switch got, _ := integer(member(config, size.key)); {
		case got != int64(size.model):
			c.refuse(role, size.key, member(config, size.key), fmt.Sprintf("%d, as in the model's vision_config", size.model))
		case size.model != size.engine:
			c.faults = append(c.faults, fmt.Errorf("%s: %s is %d, and the engine takes only %d; drop vision from --components",
				c.files[role].Origin, size.key, got, size.engine))
		}
	}
}

// checkSize checks the bounds on a picture's pixels, which older files give as
// min_pixels and max_pixels.
func (c *checker) checkSize(role string, config *ordered.Object) {
	size, _ := member(*config, "size").(ordered.Object)
	var bounds []int64
	for _, bound := range []struct{ key, older string }{{"shortest_edge", "min_pixels"}, {"longest_edge", "max_pixels"}} {
		if older := member(*config, bound.older); member(size, bound.key) == nil && older != nil {
			size.Set(bound.key, older)
			config.Set("size", size)
			c.changef(role, "set size.%s from %s", bound.key, bound.older)
		}
		if pixels, ok := integer(member(size, bound.key)); ok && pixels > 0 {
			bounds = append(bounds, pixels)
		} else {
			c.refuse(role, "size."+bound.key, member(size, bound.key), "a number of pixels")
		}
	}
	if !slices.IsSorted(bounds) {
		c.faultf(role, "size.shortest_edge is above size.longest_edge")
	}
}
