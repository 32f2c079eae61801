package media_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"math"
	"slices"
	"testing"

	"ninferkit/internal/media"
	"ninferkit/internal/media/mediatest"
	"ninferkit/runtime/engine"
)

var (
	red    = color.NRGBA{R: 230, G: 20, B: 20, A: 255}
	green  = color.NRGBA{R: 20, G: 230, B: 20, A: 255}
	blue   = color.NRGBA{R: 20, G: 20, B: 230, A: 255}
	white  = color.NRGBA{R: 255, G: 255, B: 255, A: 255}
	colors = map[byte]color.NRGBA{'r': red, 'g': green, 'b': blue, 'w': white}
)

// quarters is 128x64 pixels: red and green above blue and white.
func quarters() *image.NRGBA {
	return picture(128, 64, func(x, y int) color.NRGBA { return colors["rgbw"[y/32*2+x/64]] })
}

// checkCorners compares a pixel near each corner, row by row, with the colours that want names.
func checkCorners(t *testing.T, m engine.Media, want string) {
	t.Helper()
	for i := range want {
		c := colors[want[i]]
		if got := colorOf(m, i/2*(m.Rows-1), i%2*(m.Columns-1), 0); !near(got, c) {
			t.Errorf("corner %d is %v, want %v", i, got, c)
		}
	}
}

// colorOf returns the middle pixel of a patch in one of its frames.
func colorOf(m engine.Media, row, column, frame int) color.NRGBA {
	patch := m.Patches[1536*((row/2*m.Columns/2+column/2)*4+row%2*2+column%2):]
	level := func(channel int) uint8 { return uint8(math.Round(float64(patch[512*channel+256*frame+136]+1) * 127.5)) }
	return color.NRGBA{R: level(0), G: level(1), B: level(2), A: 255}
}

func near(a, b color.NRGBA) bool {
	distance := func(x, y uint8) uint8 { return max(x, y) - min(x, y) }
	return max(distance(a.R, b.R), distance(a.G, b.G), distance(a.B, b.B)) <= 4
}

func only(t *testing.T, item media.Item) engine.Media {
	t.Helper()
	prompt, _, err := expand(t, media.Limits{}, item)
	if err != nil {
		t.Fatal(err)
	}
	return prompt.Media[0]
}

func encodeJPEG(t *testing.T) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := jpeg.Encode(&file, quarters(), &jpeg.Options{Quality: 95}); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func encodeWebP(t *testing.T, lossless string) []byte {
	t.Helper()
	return mediatest.FFmpeg(t, encodePNG(t, quarters()), "still.webp", "-i", "pipe:0", "-c:v", "libwebp", "-quality", "95", "-lossless", lossless)
}

func TestFormatsGiveTheSameColours(t *testing.T) {
	for name, encode := range map[string]func(*testing.T) []byte{
		"JPEG":          encodeJPEG,
		"lossless WebP": func(t *testing.T) []byte { t.Helper(); return encodeWebP(t, "1") },
		"lossy WebP":    func(t *testing.T) []byte { t.Helper(); return encodeWebP(t, "0") },
		"transparent PNG": func(t *testing.T) []byte {
			t.Helper()
			m := quarters()
			for i := 3; i < len(m.Pix); i += 4 {
				m.Pix[i] = 0
			}
			return encodePNG(t, m)
		},
		"animated GIF": func(t *testing.T) []byte {
			t.Helper()
			palette, m := color.Palette{red, green, blue, white}, quarters()
			first := image.NewPaletted(m.Rect, palette)
			for i := range first.Pix {
				first.Set(i%128, i/128, m.At(i%128, i/128))
			}
			var file bytes.Buffer
			if err := gif.EncodeAll(&file, &gif.GIF{Image: []*image.Paletted{first, image.NewPaletted(m.Rect, palette)}, Delay: []int{1, 1}}); err != nil {
				t.Fatal(err)
			}
			return file.Bytes()
		},
	} {
		t.Run(name, func(t *testing.T) { checkCorners(t, only(t, still(encode(t))), "rgbw") })
	}
}

// exif has a width and then an orientation.
func exif(order binary.AppendByteOrder, orientation uint16) []byte {
	tiff := []byte("MM")
	if order == binary.LittleEndian {
		tiff = []byte("II")
	}
	tiff = order.AppendUint16(order.AppendUint32(order.AppendUint16(tiff, 42), 8), 2)
	for _, entry := range [][2]uint16{{0x100, 128}, {0x112, orientation}} {
		tiff = order.AppendUint32(order.AppendUint16(order.AppendUint16(tiff, entry[0]), 3), 1)
		tiff = append(order.AppendUint16(tiff, entry[1]), 0, 0)
	}
	return order.AppendUint32(tiff, 0)
}

func withExif(file, tiff []byte) []byte {
	return slices.Concat(file[:2], []byte{0xff, 0xe1, 0, byte(8 + len(tiff))}, []byte("Exif\x00\x00"), tiff, file[2:])
}

func TestExifTurnsAnImageUpright(t *testing.T) {
	photo, drawing := encodeJPEG(t), encodePNG(t, quarters())
	for i, want := range []string{"rgbw", "grwb", "wbgr", "bwrg", "rbgw", "brwg", "wgbr", "gwrb", "rgbw"} {
		orientation := uint16(i + 1)
		t.Run(fmt.Sprint("orientation ", orientation), func(t *testing.T) {
			for _, file := range [][]byte{
				withExif(photo, exif(binary.LittleEndian, orientation)),
				slices.Concat(drawing[:33], pngChunk("eXIf", exif(binary.BigEndian, orientation)), drawing[33:]),
			} {
				m := only(t, still(file))
				checkCorners(t, m, want)
				if tall := orientation >= 5 && orientation <= 8; tall != (m.Rows > m.Columns) {
					t.Errorf("the grid is %dx%d", m.Rows, m.Columns)
				}
			}
		})
	}
	t.Run("WebP", func(t *testing.T) {
		tiff := exif(binary.LittleEndian, 6)
		body := slices.Concat([]byte("WEBPVP8X\x0a\x00\x00\x00\x08\x00\x00\x00\x7f\x00\x00\x3f\x00\x00"), encodeWebP(t, "1")[12:],
			[]byte("EXIF"), []byte{byte(len(tiff)), 0, 0, 0}, tiff)
		checkCorners(t, only(t, still(append(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(body))), body...))), "brwg")
	})
	t.Run("a block that is cut short is ignored", func(t *testing.T) {
		for _, length := range []int{0, 7, 9, 21, 33} {
			checkCorners(t, only(t, still(withExif(photo, exif(binary.BigEndian, 3)[:length]))), "rgbw")
		}
	})
}
