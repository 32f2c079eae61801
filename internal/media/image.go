package media

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // the formats that image.Decode reads
	_ "image/jpeg"
	_ "image/png"
	"io"

	_ "golang.org/x/image/webp" // and one more
)

// openImage reads the header of a still image. Of an animated GIF the first frame counts.
func openImage(data []byte) (*clip, error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if errors.Is(err, image.ErrFormat) {
		return nil, fmt.Errorf("%w: it is not a PNG, JPEG, WebP or GIF file; convert it to one", ErrInvalid)
	}
	if err != nil {
		return nil, undecodable(format, err)
	}
	if err := checkSize(config.Width, config.Height); err != nil {
		return nil, err
	}
	decode := func(ctx context.Context, visit func(*raster)) error {
		decoded, _, err := image.Decode(interruptible{ctx, bytes.NewReader(data)})
		if err != nil {
			return cmp.Or(ctx.Err(), undecodable(format, err))
		}
		visit(upright(pixelReader(decoded, format), config.Width, config.Height, orientationOf(format, data)))
		return ctx.Err()
	}
	return &clip{width: config.Width, height: config.Height, times: []float64{0}, decode: decode}, nil
}

// interruptible lets a context stop a decoder. A progressive JPEG can go over
// the whole picture again for every few bytes.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

func undecodable(format string, err error) error {
	return fmt.Errorf("%w: the %s file is damaged, or of a variant that cannot be read (%w); save it again as a still PNG or JPEG", ErrInvalid, format, err)
}

// upright copies an image as it is meant to be seen.
func upright(at func(x, y int) color.NRGBA, width, height int, o orientation) *raster {
	out := newRaster(width, height)
	if o.transposed {
		out.width, out.height = height, width
	}
	out.eachRow(func(row int, pixels []byte) {
		for column := range out.width {
			x, y := column, row
			if o.transposed {
				x, y = y, x
			}
			if o.fromRight {
				x = width - 1 - x
			}
			if o.fromBottom {
				y = height - 1 - y
			}
			c := at(x, y)
			pixels[channels*column], pixels[channels*column+1], pixels[channels*column+2] = c.R, c.G, c.B
		}
	})
	return out
}

// pixelReader returns each pixel's colour as it is stored, however transparent.
func pixelReader(m image.Image, format string) func(x, y int) color.NRGBA {
	switch m := m.(type) {
	case *image.NRGBA:
		return m.NRGBAAt
	case *image.RGBA: // the decoders use it for opaque images only
		return func(x, y int) color.NRGBA { return color.NRGBA(m.RGBAAt(x, y)) }
	case *image.NYCbCrA:
		return pixelReader(&m.YCbCr, format)
	case *image.YCbCr:
		if format == "webp" {
			return func(x, y int) color.NRGBA { return fromStudioRange(m.YCbCrAt(x, y)) }
		}
		return func(x, y int) (c color.NRGBA) {
			stored := m.YCbCrAt(x, y)
			c.R, c.G, c.B = color.YCbCrToRGB(stored.Y, stored.Cb, stored.Cr)
			return c
		}
	}
	return func(x, y int) color.NRGBA {
		switch c := m.At(x, y).(type) {
		case color.NRGBA:
			return c
		case color.NRGBA64:
			return color.NRGBA{R: byte(c.R >> 8), G: byte(c.G >> 8), B: byte(c.B >> 8)}
		default:
			r, g, b, _ := c.RGBA()
			return color.NRGBA{R: byte(r >> 8), G: byte(g >> 8), B: byte(b >> 8)}
		}
	}
}

// fromStudioRange converts BT.601 with luma from 16 to 235, which lossy WebP stores.
// The standard library would read it as JPEG's full range, and wash it out.
func fromStudioRange(c color.YCbCr) color.NRGBA {
	y, cb, cr := 76309*(int(c.Y)-16), int(c.Cb)-128, int(c.Cr)-128
	level := func(fixed int) byte { return byte(min(max((fixed+1<<15)>>16, 0), 255)) }
	return color.NRGBA{R: level(y + 104597*cr), G: level(y - 25675*cb - 53279*cr), B: level(y + 132201*cb)}
}
