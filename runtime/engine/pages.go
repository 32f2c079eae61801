package engine

import "ninferkit/runtime/internal/backend"

func pagesFor(tokens int) int { return (tokens + backend.PageTokens - 1) / backend.PageTokens }

// A holder is a kind of user of pages.
type holder int

const (
	bySequence holder = iota
	byPrefix
)

// pagePool counts who holds each page of the KV pool. Sequences and saved
// prefixes share pages, and a page that nobody holds is free.
type pagePool struct {
	holds [][2]int32 // by page and holder
	free  []int32    // a stack, so that the CPU's pool touches little memory
	used  int        // pages that sequences hold
}

func newPagePool(pages int) pagePool {
	p := pagePool{holds: make([][2]int32, pages), free: make([]int32, pages)}
	for i := range p.free {
		p.free[i] = int32(pages - 1 - i)
	}
	return p
}

// take gives a sequence a free page. There must be one.
func (p *pagePool) take() int32 {
	last := len(p.free) - 1
	p.hold(bySequence, p.free[last:])
	page := p.free[last]
	p.free = p.free[:last]
	return page
}

func (p *pagePool) hold(by holder, pages []int32) {
	for _, page := range pages {
		if by == bySequence && !p.inUse(page) {
			p.used++
		}
		p.holds[page][by]++
	}
}

func (p *pagePool) release(by holder, pages []int32) {
	for _, page := range pages {
		p.holds[page][by]--
		if by == bySequence && !p.inUse(page) {
			p.used--
		}
		if p.holds[page] == [2]int32{} {
			p.free = append(p.free, page)
		}
	}
}

// inUse reports whether a sequence holds the page.
func (p *pagePool) inUse(page int32) bool { return p.holds[page][bySequence] > 0 }
