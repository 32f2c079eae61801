package artifact

import "io"

// Printable returns a writer that turns control characters other than tab and
// newline into "?". Names come from strangers' files, and must not steer a terminal.
func Printable(w io.Writer) io.Writer { return printable{w} }

type printable struct{ io.Writer }

func (w printable) Write(p []byte) (int, error) {
	clean := make([]byte, len(p))
	for i, b := range p {
		if clean[i] = b; b < ' ' && b != '\n' && b != '\t' || b == 0x7F {
			clean[i] = '?'
		}
	}
	return w.Writer.Write(clean)
}
