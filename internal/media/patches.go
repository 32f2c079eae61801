package media

import (
	"fmt"
	"math"

	"ninferkit/runtime/engine"
)

const (
	maxSourcePixels = 1 << 26 // of an image or a frame, before scaling
	maxAspect       = 200
)

// checkSize refuses a picture by its header.
func checkSize(width, height int) error {
	long, short := int64(max(width, height)), int64(min(width, height))
	switch {
	case short < 1:
		return fmt.Errorf("%w: it has no pixels", ErrInvalid)
	case long > maxSourcePixels/short:
		return fmt.Errorf("%w: it has %dx%d pixels and the most is %d; scale it down", ErrBudget, width, height, maxSourcePixels)
	case long > maxAspect*short:
		return fmt.Errorf("%w: at %dx%d pixels, one side is more than %d times the other; crop it", ErrInvalid, width, height, maxAspect)
	}
	return nil
}

// groups returns the number of patches deep that so many frames are.
func (s *settings) groups(frames int) int { return (frames + s.frames - 1) / s.frames }

// tokens counts the placeholders of frames whose size has been fitted.
func (s *settings) tokens(width, height, frames int) int {
	side := s.patch * s.merge
	return s.groups(frames) * (width / side) * (height / side)
}

// fit returns the size in whole tokens to which frames are scaled: the nearest
// one, or one of the same shape within the model's pixel range and the token limit.
func (s *settings) fit(width, height, frames int) (int, int) {
	side := s.patch * s.merge
	scaled := func(factor float64, round func(float64) float64) (int, int) {
		return side * int(round(float64(width)/factor/float64(side))), side * int(round(float64(height)/factor/float64(side)))
	}
	// A video counts the frames that fill its last group, and an image does not.
	counted := frames
	if frames > 1 {
		counted = s.groups(frames) * s.frames
	}
	most := min(s.maxPixels, s.maxTokens*side*side*min(counted, s.frames))
	least := min(s.minPixels, most)
	pixels := float64(frames) * float64(width) * float64(height)

	w, h := scaled(1, math.RoundToEven)
	if counted*w*h > most {
		w, h = scaled(math.Sqrt(pixels/float64(most)), math.Floor)
	} else if counted*w*h < least {
		grow := math.Sqrt(float64(least) / pixels)
		w, h = side*int(math.Ceil(float64(width)*grow/float64(side))), side*int(math.Ceil(float64(height)*grow/float64(side)))
	}
	w, h = max(w, side), max(h, side)
	// Rounding can overshoot the pixel range, which is only a wish. The token limit is not.
	for s.tokens(w, h, frames) > s.maxTokens && max(w, h) > side {
		if w > h {
			w -= side
		} else {
			h -= side
		}
	}
	return w, h
}

// cut makes the patches of one group of frames. The last frame stands in for any that the group lacks.
func (s *settings) cut(frames []*raster) engine.Media {
	rows, columns := frames[0].height/s.patch, frames[0].width/s.patch
	values := make([]float32, 0, rows*columns*channels*s.frames*s.patch*s.patch)
	for top := 0; top < rows; top += s.merge {
		for left := 0; left < columns; left += s.merge {
			for i := range s.merge * s.merge {
				values = s.appendPatch(values, frames, (left+i%s.merge)*s.patch, (top+i/s.merge)*s.patch)
			}
		}
	}
	return engine.Media{Rows: rows, Columns: columns, Patches: values}
}

func (s *settings) appendPatch(values []float32, frames []*raster, left, top int) []float32 {
	for c := range channels {
		for f := range s.frames {
			frame := frames[min(f, len(frames)-1)]
			for y := top; y < top+s.patch; y++ {
				row := frame.row(y)
				for x := left; x < left+s.patch; x++ {
					values = append(values, s.levels[c][row[channels*x+c]])
				}
			}
		}
	}
	return values
}
