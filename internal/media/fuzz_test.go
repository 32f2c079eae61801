package media

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/semaphore"
)

// A TIFF structure with only the orientation 6.
const turnedTIFF = "MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00"

// smallImages returns a file of each format.
func smallImages(t testing.TB) [][]byte {
	var asPNG, asJPEG, asGIF bytes.Buffer
	m := image.NewNRGBA(image.Rect(0, 0, 5, 3))
	if err := errors.Join(png.Encode(&asPNG, m), jpeg.Encode(&asJPEG, m, nil), gif.Encode(&asGIF, m, nil)); err != nil {
		t.Fatal(err)
	}
	turned := slices.Insert(asJPEG.Bytes(), 2, []byte("\xff\xe1\x00\x1e"+exifPrefix+turnedTIFF)...)
	const onePixelWebP = "RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00\x2f\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07\x00"
	return [][]byte{asPNG.Bytes(), turned, asGIF.Bytes(), []byte(onePixelWebP)}
}

// imageProcessor has tokens of 4x4 pixels, at most 16 for an image, and the placeholder 0.
func imageProcessor() *Processor {
	s := &settings{patch: 2, merge: 2, frames: 2, minPixels: 16, maxPixels: 1 << 20, maxTokens: 16}
	return &Processor{settings: map[Kind]*settings{Image: s}, promptTokens: 16, decoding: semaphore.NewWeighted(1), timeout: decodeTimeout}
}

func FuzzImage(f *testing.F) {
	for _, file := range smallImages(f) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if c, err := openImage(file); err == nil && c.width*c.height > 1<<16 {
			return // allowed, but slow
		}
		prompt, err := imageProcessor().Expand(t.Context(), []int32{0}, []Item{{Image, file}})
		if err != nil {
			if !errors.Is(err, ErrInvalid) && !errors.Is(err, ErrBudget) {
				t.Errorf("the error %v is not the request's", err)
			}
			return
		}
		m := prompt.Media[0]
		if patches := m.Rows * m.Columns; patches != 4*len(prompt.Tokens) || len(prompt.Tokens) > 16 || len(m.Patches) != patches*channels*2*2*2 {
			t.Errorf("%d tokens for %dx%d patches of %d values", len(prompt.Tokens), m.Rows, m.Columns, len(m.Patches))
		}
	})
}

func TestDecodingHasATimeLimit(t *testing.T) {
	for _, file := range smallImages(t) {
		p, items := imageProcessor(), []Item{{Image, file}}
		if _, err := p.Expand(t.Context(), []int32{0}, items); err != nil {
			t.Errorf("in time: %v", err)
		}
		p.timeout = 0
		if _, err := p.Expand(t.Context(), []int32{0}, items); !errors.Is(err, ErrBudget) {
			t.Errorf("without time: got error %v, want ErrBudget", err)
		}
		stopped, stop := context.WithCancel(t.Context())
		stop()
		c, _ := openImage(file)
		if err := c.decode(stopped, func(*raster) { t.Error("the decoder ran on") }); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: got error %v", err)
		}
	}
}

// FuzzExif checks that a block means the same in each container, and reads it as a whole file too.
func FuzzExif(f *testing.F) {
	f.Add([]byte(turnedTIFF))
	f.Fuzz(func(t *testing.T, tiff []byte) {
		tiff = tiff[:min(len(tiff), 60_000)]
		block := slices.Concat([]byte(exifPrefix), tiff)
		for format, header := range map[string][]byte{
			"jpeg": binary.BigEndian.AppendUint16([]byte("\xff\xd8\xff\xe0\x00\x02\xff\xff\xe1"), uint16(2+len(block))),
			"png":  append(binary.BigEndian.AppendUint32([]byte("\x89PNG\r\n\x1a\n"), uint32(len(block))), "eXIf"...),
			"webp": binary.LittleEndian.AppendUint32([]byte("RIFF....WEBPICCP\x01\x00\x00\x00..EXIF"), uint32(len(block))),
		} {
			orientationOf(format, tiff)
			if got, want := orientationOf(format, slices.Concat(header, block)), orientations[orientationTag(tiff)]; got != want {
				t.Errorf("in %s the orientation is %+v, want %+v", format, got, want)
			}
		}
	})
}

func FuzzDataURI(f *testing.F) {
	f.Add("image/png;BASE64,AAE%3D\n")
	f.Fuzz(func(t *testing.T, text string) {
		if data, err := decodeDataURI(text); len(data) > len(text) || err != nil && !errors.Is(err, ErrInvalid) {
			t.Errorf("got %d bytes and error %v", len(data), err)
		}
		for _, rest := range []string{";base64," + base64.StdEncoding.EncodeToString([]byte(text)), "," + url.PathEscape(text)} {
			if data, err := decodeDataURI(rest); string(data) != text || err != nil {
				t.Errorf("%q gives %q and error %v", rest, data, err)
			}
		}
	})
}

// FuzzTrack reads ffmpeg's listing of packets, whose numbers are the video's.
func FuzzTrack(f *testing.F) {
	f.Add("#tb 0: 1/25\n#dimensions 0: 64x48\n0, 0, 0, 1, 9, 0x0\n0, 1, -9223372036854775808, 1, 9, 0x0, F=0x0\n0, 2, 2, 1, 9, 0x0, F=0x4\n")
	f.Fuzz(func(t *testing.T, listing string) {
		var video track
		if video.read(bufio.NewReader(strings.NewReader(listing))) != nil || video.frames == 0 || checkSize(video.width, video.height) != nil {
			return
		}
		s := imageProcessor().settings[Image]
		times := sampleTimes(video.frames, video.rate(), s.maxTokens*s.frames)
		if len(times) == 0 || len(times) > video.frames || !slices.IsSorted(times) || math.IsNaN(times[len(times)-1]) {
			t.Fatalf("%d frames are shown at %v", video.frames, times)
		}
		if width, height := s.fit(video.width, video.height, len(times)); s.tokens(width, height, len(times)) > s.maxTokens {
			t.Errorf("%d frames of %dx%d exceed the limit of tokens", len(times), width, height)
		}
	})
}
