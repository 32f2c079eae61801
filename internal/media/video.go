package media

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// The models were trained on two frames a second, within these bounds.
const (
	sampledRate = 2
	minFrames   = 4
	maxFrames   = 768

	assumedRate     = 24 // of a video that tells no times
	maxSourceFrames = 1 << 20
)

// openVideo counts a video's frames without decoding them, and chooses at most limit.
func openVideo(ctx context.Context, data []byte, limit int) (*clip, error) {
	var t track
	if err := runFFmpeg(ctx, data, t.read, "-c", "copy", "-f", "framecrc"); err != nil {
		return nil, err
	}
	if t.frames == 0 {
		return nil, fmt.Errorf("%w: it has no frames", ErrInvalid)
	}
	if err := checkSize(t.width, t.height); err != nil {
		return nil, err
	}
	c := &clip{width: t.width, height: t.height, times: sampleTimes(t.frames, t.rate(), limit)}
	c.decode = func(ctx context.Context, visit func(*raster)) error {
		count := len(c.times)
		// ffmpeg picks the frames of sampleTimes, and emits each once because they come a second apart.
		place := fmt.Sprintf("selected_n*%d/%d", t.frames-1, max(count-1, 1))
		filters := fmt.Sprintf("select='eq(n,round(%s)-eq(mod(%[1]s,2),0.5))',setpts=N/TB", place)
		decoded := 0
		err := runFFmpeg(ctx, data, func(r *bufio.Reader) (err error) {
			decoded, err = c.readFrames(r, visit)
			return err
		}, "-vf", filters, "-r", "1", "-frames:v", strconv.Itoa(count), "-pix_fmt", "rgba", "-c:v", "pam", "-f", "image2pipe")
		if err == nil && decoded == 0 {
			err = fmt.Errorf("%w: none of its frames can be decoded", ErrInvalid)
		}
		return err
	}
	return c, nil
}

// sampleTimes spreads the frames to be shown evenly over a video.
func sampleTimes(total int, rate float64, limit int) []float64 {
	wanted := max(math.Floor(sampledRate*float64(total)/rate), minFrames)
	times := make([]float64, int(min(wanted, float64(min(maxFrames, total, limit)))))
	for i := 1; i < len(times); i++ {
		times[i] = math.RoundToEven(float64(i*(total-1))/float64(len(times)-1)) / rate
	}
	return times
}

// A track is what a video's packets say of it.
type track struct {
	width, height, frames int
	tick, second          int64 // a timestamp counts units of tick/second seconds
	begin, end            int64
}

// read parses ffmpeg's framecrc listing: a few headers, then a line for each packet.
func (t *track) read(r *bufio.Reader) error {
	const discarded = 4 // the flag of a packet that an edit list hides
	lines := bufio.NewScanner(r)
	for packets := 0; lines.Scan(); {
		line := lines.Text()
		scan := func(format string, values ...any) bool {
			_, err := fmt.Sscanf(line, format, values...)
			return err == nil
		}
		var decoded, shown, duration, flags int64
		if scan("#tb 0: %d/%d", &t.tick, &t.second) || scan("#dimensions 0: %dx%d", &t.width, &t.height) ||
			!scan("0, %d, %d, %d,", &decoded, &shown, &duration) {
			continue
		}
		if packets++; packets > maxSourceFrames {
			return fmt.Errorf("%w: it has more than %d frames; send a shorter one", ErrBudget, maxSourceFrames)
		}
		if _, line, _ = strings.Cut(line, "F=0x"); scan("%x", &flags) && flags&discarded != 0 {
			continue
		}
		if shown == math.MinInt64 { // the container keeps only the order of decoding
			shown = decoded
		}
		if t.frames++; t.frames == 1 {
			t.begin, t.end = shown, shown
		}
		t.begin, t.end = min(t.begin, shown), max(t.end, shown)
	}
	return lines.Err()
}

// rate returns the mean number of frames in a second.
func (t *track) rate() float64 {
	rate := float64(t.frames-1) * float64(t.second) / (float64(t.end-t.begin) * float64(t.tick))
	if rate > 0 && !math.IsInf(rate, 0) {
		return rate
	}
	return assumedRate
}

// readFrames reads a stream of RGBA images in Netpbm's PAM format, and lays them over white.
func (c *clip) readFrames(r *bufio.Reader, visit func(*raster)) (count int, err error) {
	const header, rgba = "P7\nWIDTH %d\nHEIGHT %d\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n", 4
	var firstWidth int
	for ; count < len(c.times); count++ {
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			break
		}
		var width, height int
		if _, err := fmt.Fscanf(r, header, &width, &height); err != nil {
			return count, fmt.Errorf("reading ffmpeg's frames: %w", err)
		}
		if count == 0 {
			firstWidth = width
		}
		// The container may turn the frames on their side.
		if width != firstWidth || min(width, height) != min(c.width, c.height) || max(width, height) != max(c.width, c.height) {
			return count, fmt.Errorf("%w: it declares %dx%d pixels and has a frame of %dx%d; encode it again", ErrInvalid, c.width, c.height, width, height)
		}
		frame, line := newRaster(width, height), make([]byte, rgba*width)
		for y := range height {
			if _, err := io.ReadFull(r, line); err != nil {
				return count, fmt.Errorf("reading ffmpeg's frames: %w", err)
			}
			row := frame.row(y)
			for x := range width {
				pixel := line[rgba*x:][:rgba]
				for i, level := range pixel[:channels] {
					row[channels*x+i] = 255 - byte((uint(255-level)*uint(pixel[3])+127)/255)
				}
			}
		}
		visit(frame)
	}
	return count, nil
}
