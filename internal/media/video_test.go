package media_test

import (
	"errors"
	"image/color"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/media"
	"ninferkit/internal/media/mediatest"
)

func video(data []byte) media.Item { return media.Item{Kind: media.Video, Data: data} }

func grey(frame int) color.NRGBA {
	level := uint8(20 * frame)
	return color.NRGBA{R: level, G: level, B: level, A: 255}
}

// fade has 11 frames at 4 a second, each lighter than the last.
func fade(t *testing.T, name string, options ...string) []byte {
	t.Helper()
	var frames []byte
	for i := range 11 {
		frames = append(frames, encodePNG(t, plain(64, grey(i)))...)
	}
	return mediatest.FFmpeg(t, frames, name, append([]string{"-f", "image2pipe", "-framerate", "4", "-i", "pipe:0"}, options...)...)
}

func TestVideoIsSampledAndStamped(t *testing.T) {
	for name, options := range map[string][]string{
		"reordered.mp4": {"-c:v", "mpeg4", "-bf", "2", "-q:v", "1"},
		"lossless.mkv":  {"-c:v", "ffv1"},
		"old.avi":       {"-c:v", "mjpeg", "-q:v", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			prompt, text, err := expand(t, media.Limits{}, video(fade(t, name, options...)))
			if err != nil {
				t.Fatal(err)
			}
			stamps := regexp.MustCompile(`<([0-9.]+) seconds><\|vision_start\|>(<\|video_pad\|>){4}<\|vision_end\|>`).ReplaceAllString(text, "$1 ")
			if want := "0.2 1.6 2.5 ."; stamps != want {
				t.Fatalf("the stamps are %q, want %q", stamps, want)
			}
			for i, frame := range []int{0, 2, 5, 8, 10, 10} {
				if got := colorOf(prompt.Media[i/2], 0, 0, i%2); !near(got, grey(frame)) {
					t.Errorf("sample %d is %v, want frame %d, %v", i, got, frame, grey(frame))
				}
			}
		})
	}
}

func TestLargeVideoWithItsIndexLastStaysWithinItsTokens(t *testing.T) {
	file := mediatest.FFmpeg(t, nil, "noise.mov", "-f", "lavfi", "-i", "testsrc=size=320x240:rate=5:duration=6", "-c:v", "rawvideo", "-pix_fmt", "rgb24")
	prompt, text, err := expand(t, media.Limits{VisionTokens: 3}, video(file))
	if err != nil {
		t.Fatal(err)
	}
	if tokens := strings.Count(text, "<|video_pad|>"); tokens != 3 || len(prompt.Media) != 3 || !strings.Contains(text, "<5.2 seconds>") {
		t.Errorf("got %s, want three pairs of one token that reach to the end", text)
	}
}

func TestContainerTurnsAVideoUpright(t *testing.T) {
	file := mediatest.FFmpeg(t, encodePNG(t, quarters()), "phone.mov", "-f", "image2pipe", "-i", "pipe:0", "-c", "copy")
	// The matrix of a track header lies 44 bytes after its name. This one is a quarter turn clockwise.
	copy(file[strings.Index(string(file), "tkhd")+44:], "\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\xff\xff\x00\x00\x00\x00\x00\x00")
	checkCorners(t, only(t, video(file)), "brwg")
}

func TestTransparentVideoLiesOverWhite(t *testing.T) {
	file := mediatest.FFmpeg(t, encodePNG(t, plain(64, color.NRGBA{R: 200})), "clear.mov", "-f", "image2pipe", "-i", "pipe:0", "-c", "copy")
	checkCorners(t, only(t, video(file)), "wwww")
}

func TestVideoCannotNameOtherFiles(t *testing.T) {
	whole := fade(t, "fade.ts", "-c:v", "mpeg2video", "-r", "24")
	only(t, video(whole))
	processor, tokens := mediatest.Processor(t, "tiny-dense", media.Limits{})
	t.Chdir(t.TempDir())
	path, err := filepath.Abs("fade.ts")
	if err := errors.Join(err, os.WriteFile(path, whole, 0o600)); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("ffmpeg made a request") }))
	defer server.Close()
	playlist := func(entry string) string {
		return "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:3,\n" + entry + "\n#EXT-X-ENDLIST\n"
	}
	for _, file := range []string{playlist("file:" + path), playlist(server.URL + "/fade.ts"), "ffconcat version 1.0\nfile fade.ts\n", "no video", ""} {
		if _, err := processor.Expand(t.Context(), tokens.Encode("<|video_pad|>"), []media.Item{video([]byte(file))}); !errors.Is(err, media.ErrInvalid) {
			t.Errorf("%q: got %v, want %q", file, err, media.ErrInvalid)
		}
	}
}

func TestVideoWithoutFFmpegSaysSo(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, _, err := expand(t, media.Limits{}, video(slices.Repeat([]byte{0}, 64)))
	if !errors.Is(err, media.ErrInvalid) || !strings.Contains(err.Error(), "needs ffmpeg") {
		t.Errorf("got %v, want an error that asks for ffmpeg", err)
	}
}
