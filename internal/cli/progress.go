package cli

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

// plainInterval is the time between progress lines in a log.
const plainInterval = 10 * time.Second

// Progress shows how far a job counted in bytes has come, with its rate and the
// time left: as a bar on a terminal, and as an occasional line anywhere else.
// It is safe for concurrent use.
type Progress struct {
	out      io.Writer
	terminal bool
	unit     string // empty for bytes
	now      func() time.Time

	mu             sync.Mutex
	stage          string
	done, total    int64
	started, shown time.Time
	bar            *progressbar.ProgressBar
}

// NewProgress returns a Progress that writes to out, normally standard error.
func NewProgress(out io.Writer) *Progress {
	return &Progress{out: out, terminal: IsTerminal(out), now: time.Now}
}

// NewCounter returns a Progress for a job that is counted in another unit, such as "tokens".
func NewCounter(out io.Writer, unit string) *Progress {
	p := NewProgress(out)
	p.unit = unit
	return p
}

// Update records that done of a stage's total bytes are finished. Another
// stage or total starts the display afresh.
func (p *Progress) Update(stage string, done, total int64) {
	if total <= 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if stage != p.stage || total != p.total {
		p.start(stage, total)
	}
	p.done = min(max(p.done, done), total) // workers may report out of order
	if p.bar != nil {
		_ = p.bar.Set64(p.done) // a display that fails must not stop the job
		return
	}
	if now := p.now(); now.Sub(p.shown) >= plainInterval && p.done > 0 {
		p.shown = now
		p.printLine(now.Sub(p.started))
	}
}

// Note prints a line without tearing the bar.
func (p *Progress) Note(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	fmt.Fprintln(p.out, message)
}

// Close removes the bar.
func (p *Progress) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
}

func (p *Progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	p.bar, p.stage, p.total = nil, "", 0
}

func (p *Progress) start(stage string, total int64) {
	p.clear()
	p.stage, p.done, p.total = stage, 0, total
	p.started = p.now()
	p.shown = p.started
	if !p.terminal {
		return
	}
	p.bar = progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(p.out),
		progressbar.OptionSetDescription(stage),
		progressbar.OptionShowBytes(p.unit == ""),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(true),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}

func (p *Progress) printLine(elapsed time.Duration) {
	rate := float64(p.done) / elapsed.Seconds()
	left := time.Duration(float64(p.total-p.done) / rate * float64(time.Second))
	fmt.Fprintf(p.out, "%s: %.0f%% of %s, %s/s, %s left\n", p.stage,
		100*float64(p.done)/float64(p.total), p.amount(p.total), p.amount(int64(rate)), left.Round(time.Second))
}

func (p *Progress) amount(n int64) string {
	if p.unit == "" {
		return FormatSize(n)
	}
	return fmt.Sprintf("%d %s", n, p.unit)
}
