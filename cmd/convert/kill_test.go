//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ninferkit/format"
	"ninferkit/internal/atomicfile"
	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
)

// An edition is one of the conversions that take turns at the same output.
type edition struct {
	flags string
	id    format.ID
	files []string // all that it leaves in the folder
}

// A killedOutput is a folder in which conversions are killed.
type killedOutput struct {
	t        *testing.T
	dir, out string
}

func newKilledOutput(t *testing.T) killedOutput {
	dir := t.TempDir()
	return killedOutput{t, dir, filepath.Join(dir, "F")}
}

// A victim is a conversion in a process of its own.
type victim struct {
	*exec.Cmd
	ended  chan struct{}
	stderr bytes.Buffer
}

func (o killedOutput) launch(flags string) *victim {
	self, err := os.Executable()
	if err != nil {
		o.t.Fatal(err)
	}
	args := append(strings.Fields(flags), "--model", fixture.Path(o.t, "models", "tiny-dense"), "--out", o.out, "--threads", "1")
	v := &victim{Cmd: exec.CommandContext(o.t.Context(), self, args...), ended: make(chan struct{})}
	v.Env, v.Stderr = append(os.Environ(), asProgram+"=1"), &v.stderr
	if err := v.Start(); err != nil {
		o.t.Fatal(err)
	}
	go func() {
		_ = v.Wait() // it is there to be killed
		close(v.ended)
	}()
	o.t.Cleanup(v.kill)
	return v
}

func (v *victim) kill() {
	_ = v.Process.Kill() // it may have finished
	<-v.ended
}

// killAtRename has the kernel kill the victim when it moves or replaces the
// file at path, or, if that is the folder, moves a file into it. A signal from
// this process would come too late to fall between two renames.
func (o killedOutput) killAtRename(v *victim, path string) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		o.t.Skip("files cannot be watched:", err)
	}
	defer unix.Close(fd)
	_, err = unix.InotifyAddWatch(fd, path, unix.IN_MOVE_SELF|unix.IN_ATTRIB|unix.IN_MOVED_TO|unix.IN_ONESHOT)
	for _, setting := range [][2]int{{unix.F_SETOWN, v.Process.Pid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		_, settingErr := unix.FcntlInt(uintptr(fd), setting[0], setting[1])
		err = errors.Join(err, settingErr)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		o.t.Fatal(err)
	}
	<-v.ended
}

func (o killedOutput) names() (names []string) {
	entries, _ := os.ReadDir(o.dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// convert runs an edition to its end.
func (o killedOutput) convert(flags string) {
	o.t.Helper()
	if status, _, stderr := run(o.t, o.dir, "--model MODEL --out DIR/F "+flags); status != 0 {
		o.t.Fatalf("status %d among %v: %s", status, o.names(), stderr)
	}
}

// read checks the artifact and its parts against the report, all found as readers
// find them. It returns the id, and the report's text.
func (o killedOutput) read() (format.ID, string) {
	o.t.Helper()
	file, err := format.Open(o.out)
	if err != nil {
		o.t.Fatal(err)
	}
	defer file.Close()
	var report struct{ Files []pipeline.File }
	text, _ := os.ReadFile(atomicfile.Locate(o.out, o.out+pipeline.ReportSuffix))
	if err := json.Unmarshal(text, &report); err != nil || len(report.Files) != len(file.Directory().Files) {
		o.t.Fatalf("the report lists %d of %d files: %v", len(report.Files), len(file.Directory().Files), err)
	}
	for i, want := range report.Files {
		raw, err := file.Raw(i)
		if err != nil {
			o.t.Fatal(err)
		}
		data := make([]byte, raw.Size())
		if _, err := raw.ReadAt(data, 0); err != nil || fmt.Sprintf("%x", sha256.Sum256(data)) != want.SHA256 {
			o.t.Fatalf("%s is not the file of the report: %v", want.Path, err)
		}
	}
	return file.ID(), string(text)
}

// moved returns a condition that holds once the file at path has come, gone or been replaced.
func moved(path string) func() bool {
	old, oldErr := os.Stat(path)
	return func() bool {
		now, err := os.Stat(path)
		return (err == nil) != (oldErr == nil) || err == nil && !now.ModTime().Equal(old.ModTime())
	}
}

// learn runs each edition to its end, and returns how long the slowest took.
func (o killedOutput) learn(editions []*edition) (slowest time.Duration) {
	for _, e := range editions {
		began := time.Now()
		<-o.launch(e.flags + " --force").ended
		slowest = max(slowest, time.Since(began))
		e.id, _ = o.read()
		e.files = o.names()
	}
	return slowest
}

// killAndRepeat starts to replace old, which may be nil, with next, and lets stop
// end that. It checks what is left, runs again, and says when the kill came.
func (o killedOutput) killAndRepeat(old, next *edition, stop func(*victim)) (when string) {
	flags, oldReport := next.flags, ""
	if old != nil {
		_, oldReport = o.read()
		flags += " --force"
	}
	reportMoved := moved(o.out + pipeline.ReportSuffix)
	stop(o.launch(flags))

	if when = "before the renames"; reportMoved() {
		when = "between the renames"
	}
	if _, err := os.Stat(o.out); err == nil || old != nil {
		switch id, report := o.read(); {
		case id == next.id:
			when, flags = "after the renames", next.flags+" --force"
		case old == nil || id != old.id || report != oldReport:
			o.t.Fatalf("a kill %s left neither the old output nor the new", when)
		default:
			// Even a run that is refused puts the old files back under their names.
			status, _, _ := run(o.t, o.dir, "--model MODEL --out DIR/F "+next.flags)
			if id, report := o.read(); status != 1 || id != old.id || report != oldReport || !slices.Equal(o.names(), old.files) {
				o.t.Fatalf("after a kill %s, a run without --force has status %d and leaves %v", when, status, o.names())
			}
		}
	}
	o.convert(flags)
	if id, _ := o.read(); id != next.id || !slices.Equal(o.names(), next.files) {
		o.t.Fatalf("after a kill %s, the next run leaves %v", when, o.names())
	}
	return when
}

// Half of the kills come at a random time, and half at a random one of the renames.
func TestKilledConversions(t *testing.T) {
	t.Parallel()
	kills := 10
	if os.Getenv("NINFER_TEST_FULL") != "" {
		kills = 400
	}
	o, random, counts := newKilledOutput(t), rand.New(rand.NewPCG(8, 9)), map[string]int{}
	editions := []*edition{
		{flags: "--recipe qwen3_6_27b"},
		{flags: "--recipe qwen3_6_27b --max-file-bytes 256KiB"},
		{flags: "--recipe qwen3_6_27b --max-file-bytes 512KiB"},
	}
	duration, current := o.learn(editions), len(editions)-1
	for kill := range kills {
		old := editions[current]
		current = (current + 1 + random.IntN(len(editions)-1)) % len(editions)
		delay, watched := time.Duration(random.Float64()*float64(duration)), old.files[random.IntN(len(old.files))]
		if kill%5 == 4 { // with nothing to replace, the next run must do without --force
			for _, name := range old.files {
				_ = os.Remove(filepath.Join(o.dir, name))
			}
			old, watched = nil, "."
		}
		counts[o.killAndRepeat(old, editions[current], func(v *victim) {
			if kill%2 == 0 {
				time.Sleep(delay)
				v.kill()
			} else {
				o.killAtRename(v, filepath.Join(o.dir, watched))
			}
		})]++
	}
	for _, when := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%d kills came %s", counts[when], when)
	}
	if counts["between the renames"] == 0 {
		t.Error("no kill came between the renames")
	}
}

// pause returns a conversion that was stopped while it wrote its hidden files.
func (o killedOutput) pause() *victim {
	writing := func() bool {
		paths, _ := filepath.Glob(filepath.Join(o.dir, ".F.*", "0.new"))
		return len(paths) > 0
	}
	for range 20 {
		v := o.launch("--recipe qwen3_6_27b --method grouped_search --force")
		for !writing() && v.Process.Signal(unix.Signal(0)) == nil {
			time.Sleep(time.Millisecond)
		}
		_ = v.Process.Signal(unix.SIGSTOP) // it may have finished
		for errors.Is(unix.Waitid(unix.P_PID, v.Process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		}
		if writing() {
			return v
		}
		v.kill()
	}
	o.t.Fatal("every conversion ended before it could be stopped")
	return nil
}

func TestARunningConversionIsLeftAlone(t *testing.T) {
	t.Parallel()
	o := newKilledOutput(t)
	v := o.pause()
	if status, _, stderr := run(t, o.dir, "--model MODEL --recipe bf16 --force --out DIR/F"); status != 1 || !strings.Contains(stderr, "another process is writing it") {
		t.Errorf("a conversion to the same name has status %d: %s", status, stderr)
	}
	if status, _, stderr := run(t, o.dir, "--model MODEL --recipe bf16 --out DIR/G"); status != 0 {
		t.Errorf("a conversion to another name has status %d: %s", status, stderr)
	}
	if err := v.Process.Signal(unix.SIGCONT); err != nil {
		t.Fatal(err)
	}
	if <-v.ended; !v.ProcessState.Success() {
		t.Fatalf("the first conversion failed: %s", &v.stderr)
	}
	o.read()
}
