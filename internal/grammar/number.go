package grammar

import (
	"cmp"
	"encoding/json"
	"math/big"
	"strconv"
	"strings"
)

// Digits are limited, so that a model cannot go on with them for ever. A number
// with bounds has no exponent, and with a fraction at most 15 digits, so that it
// stays within its bounds when it is read as a float64.
var (
	anyNumber      = whole(`-?(?:0|[1-9]\d{0,18})(?:\.\d{1,19})?(?:[eE][+-]?\d{1,2})?`)
	anyInteger     = whole(`0|-?[1-9]\d{0,18}`)
	decimalNumbers = lazily(`^(?!-0(?:\.0*)?$)(?=-?(?:\d+|[\d.]{1,16})$)-?(?:0|[1-9]\d{0,18})(?:\.\d+)?$`)
)

// maxDigits bounds the length of a number in a schema, and its exponent.
const maxDigits = 400

const numberChars = "-.0123456789"

// rational returns the exact value of a number, unless that could take much memory.
func rational(n json.Number) (*big.Rat, bool) {
	_, exponent, _ := strings.Cut(strings.ToLower(string(n)), "e")
	if power, err := strconv.Atoi(cmp.Or(exponent, "0")); err != nil || power > maxDigits || power < -maxDigits || len(n) > maxDigits {
		return nil, false
	}
	return new(big.Rat).SetString(string(n))
}

// digitsOf returns the digits of |r| around the point, without trailing zeros after it.
func digitsOf(r *big.Rat) (integer, fraction string) {
	places, _ := r.FloatPrec()
	integer, fraction, _ = strings.Cut(strings.TrimPrefix(r.FloatString(places), "-"), ".")
	return integer, fraction
}

// A bound keeps numbers on one side of a value.
type bound struct {
	value     *big.Rat
	side      int // +1 for a minimum, -1 for a maximum
	exclusive bool
}

// holds takes how a number compares with the bound's value.
func (b bound) holds(order int) bool { return order == b.side || order == 0 && !b.exclusive }

// comparison is how far the comparing of a decimal's digits with a bound's has come.
type comparison struct {
	negative, inFraction bool
	digits               int // read in this part, counted as far as it matters
	order                int // of the magnitudes, by the first digit that differs
}

// automaton accepts the well-formed decimals within the bound, and some text that is none.
func (b bound) automaton(work *budget) dfa {
	integer, fraction := digitsOf(b.value)
	atPoint := func(c comparison) comparison {
		if c.inFraction {
			return c
		}
		return comparison{negative: c.negative, inFraction: true, order: cmp.Or(cmp.Compare(c.digits, len(integer)), c.order)}
	}
	step := func(c comparison, char byte) comparison {
		switch {
		case char == '-':
			c.negative = true
		case char == '.':
			c = atPoint(c)
		case c.inFraction && c.order == 0:
			c.order, c.digits = cmp.Compare(char, (fraction + "0")[c.digits]), min(c.digits+1, len(fraction))
		case !c.inFraction && c.digits < len(integer):
			c.order, c.digits = cmp.Or(c.order, cmp.Compare(char, integer[c.digits])), c.digits+1
		case !c.inFraction:
			c.digits = len(integer) + 1
		}
		return c
	}
	return explore(work, comparison{}, func(c comparison, add func(low, high rune, to comparison)) bool {
		for _, char := range numberChars {
			add(char, char, step(c, byte(char)))
		}
		c = atPoint(c)
		order := cmp.Or(c.order, cmp.Compare(c.digits, len(fraction)))
		if c.negative != (b.value.Sign() < 0) {
			order = 1
		}
		if c.negative {
			order = -order
		}
		return b.holds(order)
	})
}

// maxDivisor limits multipleOf without its point, since each remainder is a state.
const maxDivisor = 1000

// multiples accepts the well-formed decimals that step divides, or reports that it cannot.
func multiples(work *budget, step *big.Rat) (dfa, bool) {
	integer, fraction := digitsOf(step)
	divisor, err := strconv.Atoi(integer + fraction)
	if err != nil || divisor > maxDivisor {
		return nil, false
	}
	type division struct {
		remainder, places int
		inFraction        bool
	}
	return explore(work, division{}, func(d division, add func(low, high rune, to division)) bool {
		add('-', '-', d)
		add('.', '.', division{d.remainder, d.places, true})
		for digit := range rune(10) {
			next := division{(10*d.remainder + int(digit)) % divisor, d.places, d.inFraction}
			if d.inFraction {
				next.places++
			}
			if next.places <= len(fraction) {
				add('0'+digit, '0'+digit, next)
			} else if digit == 0 {
				add('0', '0', d)
			}
		}
		for range len(fraction) - d.places {
			d.remainder = 10 * d.remainder % divisor
		}
		return d.remainder == 0
	}), true
}
