package media

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

const ffmpegTimeout = 2 * time.Minute

// ffmpegInput lets ffmpeg read its standard input and nothing else. Playlists and
// other formats that name further files are not listed, and could open none.
var ffmpegInput = []string{
	"-nostdin", "-loglevel", "error",
	"-protocol_whitelist", "cache,pipe",
	"-format_whitelist", "mov,matroska,avi,mpeg,mpegts,flv,ogg,gif,apng",
	"-max_pixels", strconv.Itoa(maxSourcePixels),
	"-read_ahead_limit", "-1", "-i", "cache:pipe:0", // seekable, for an MP4 with its index at the end
	"-map", "0:V:0",
}

// runFFmpeg feeds a file to ffmpeg and its output to read.
func runFFmpeg(ctx context.Context, data []byte, read func(*bufio.Reader) error, output ...string) error {
	program, err := exec.LookPath("ffmpeg")
	if err != nil {
		return fmt.Errorf("%w: a video needs ffmpeg, which is not on the server's PATH; install it there, or send frames as images", ErrInvalid)
	}
	limited, stop := context.WithTimeout(ctx, ffmpegTimeout)
	defer stop()
	var complaint firstLine
	command := exec.CommandContext(limited, program, slices.Concat(ffmpegInput, output, []string{"pipe:1"})...)
	command.Stdin, command.Stderr, command.WaitDelay = bytes.NewReader(data), &complaint, time.Second
	stdout, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return fmt.Errorf("starting ffmpeg: %w", err)
	}
	readErr := read(bufio.NewReader(stdout))
	if readErr != nil {
		stop()
	}
	waitErr := command.Wait()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(limited.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%w: decoding it takes more than %v; send a shorter or smaller one", ErrBudget, ffmpegTimeout)
	case readErr != nil:
		return readErr
	case waitErr != nil:
		return fmt.Errorf("%w: ffmpeg cannot read it (%v: %s); send MP4, WebM, Matroska, AVI, MPEG, FLV, Ogg, GIF or APNG", ErrInvalid, waitErr.Error(), &complaint)
	}
	return nil
}

// firstLine keeps the start of what is written to it.
type firstLine struct{ kept []byte }

func (l *firstLine) Write(p []byte) (int, error) {
	const most = 200
	l.kept = append(l.kept, p[:min(len(p), most-len(l.kept))]...)
	return len(p), nil
}

// String leaves out the "[demuxer @ address]" with which ffmpeg begins.
func (l *firstLine) String() string {
	line, _, _ := strings.Cut(string(l.kept), "\n")
	if i := strings.LastIndex(line, "] "); i >= 0 {
		line = line[i+2:]
	}
	return strings.TrimSpace(line)
}
