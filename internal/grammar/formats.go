package grammar

import (
	"fmt"
	"strings"
	"sync"
)

// The parts of formats. Each allows the usual spellings of what its RFC allows.
const (
	year      = `(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	fourfold  = `(?:0[48]|[2468][048]|[13579][26])`
	monthDay  = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`
	date      = `(?:` + year + `-` + monthDay + `|(?:\d\d` + fourfold + `|` + fourfold + `00)-02-29)`
	hourMin   = `(?:[01]\d|2[0-3]):[0-5]\d`
	clock     = hourMin + `:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-]` + hourMin + `)`
	count     = `\d{1,9}`
	timeSpan  = `T(?:` + count + `H(?:` + count + `M(?:` + count + `S)?)?|` + count + `M(?:` + count + `S)?|` + count + `S)`
	dateSpan  = `(?:` + count + `Y(?:` + count + `M(?:` + count + `D)?)?|` + count + `M(?:` + count + `D)?|` + count + `D)`
	octet     = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	hex       = `[0-9a-fA-F]`
	mailWord  = `[A-Za-z0-9_%+'-]+`
	uriChar   = `(?:[A-Za-z0-9._~!$&'()*+,;=:@-]|%` + hex + hex + `)`
	uriPath   = `(?:/` + uriChar + `*)*`
	uriSuffix = `(?:\?(?:` + uriChar + `|[/?])*)?(?:#(?:` + uriChar + `|[/?])*)?`
	uri       = `[a-z][a-z0-9+.-]*:(?://[A-Za-z0-9][A-Za-z0-9.-]*(?::\d{1,5})?|` + uriChar + `+)` + uriPath + uriSuffix
	// Labels are kept short and few, so that a whole name stays within 253 characters.
	label = `[A-Za-z0-9](?:[A-Za-z0-9-]{0,34}[A-Za-z0-9])?`
)

// formats has the automata of the string formats. A nil one takes any string.
var formats = map[string]func() dfa{
	"date":          whole(date),
	"time":          whole(clock),
	"date-time":     whole(date + `T` + clock),
	"duration":      whole(`P(?:` + dateSpan + `(?:` + timeSpan + `)?|` + timeSpan + `|` + count + `W)`),
	"email":         lazily(`^(?=[^@]{1,64}@)` + mailWord + `(?:\.` + mailWord + `)*@` + label + `(?:\.` + label + `){1,4}$`),
	"hostname":      whole(label + `(?:\.` + label + `){0,5}`),
	"ipv4":          whole(octet + `(?:\.` + octet + `){3}`),
	"ipv6":          whole(ipv6()),
	"uri":           whole(uri),
	"uri-reference": whole(uri + `|(?:[A-Za-z0-9._~-]+` + uriPath + `|/(?:` + uriChar + `+` + uriPath + `)?)?` + uriSuffix),
	"uuid":          whole(hex + `{8}(?:-` + hex + `{4}){3}-` + hex + `{12}`),
	"uuid4":         whole(hex + `{8}-` + hex + `{4}-4` + hex + `{3}-[89abAB]` + hex + `{3}-` + hex + `{12}`),
	"entity_id":     whole(`[a-z0-9]+(?:_[a-z0-9]+)*\.[a-z0-9]+(?:_[a-z0-9]+)*`),
	"binary":        nil,
	"password":      nil,
	"path":          nil,
}

func lazily(pattern string) func() dfa { return sync.OnceValue(func() dfa { return builtin(pattern) }) }
func whole(pattern string) func() dfa  { return lazily(`^(?:` + pattern + `)$`) }

// ipv6 returns eight groups, or at most seven around a "::".
func ipv6() string {
	const group = hex + `{1,4}`
	groups := func(least, most int) string {
		if most == 0 {
			return ""
		}
		return fmt.Sprintf(`(?:%s(?::%[1]s){%d,%d})`, group, least-1, most-1)
	}
	forms := []string{groups(8, 8), groups(7, 7) + "::"}
	for before := range 7 {
		forms = append(forms, groups(before, before)+"::"+groups(1, 7-before)+"?")
	}
	return strings.Join(forms, "|")
}
