package repair

import (
	"encoding/json"
	"fmt"
	"slices"

	"ninferkit/internal/ordered"
)

const (
	addedList  = "added_tokens"         // in tokenizer.json
	addedTable = "added_tokens_decoder" // in its config
)

// checkAddedTokens gives each added token all its flags, and the config's table
// all tokens of the list. It reports whether both have the form to go on with.
func (c *checker) checkAddedTokens(d *document, config *ordered.Object) bool {
	listed, _ := c.field(d, addedList)
	list, isList := listed.([]any)
	if !isList && listed != nil {
		c.refuse(Tokenizer, addedList, listed, "an array")
		return false
	}
	table, isTable := member(*config, addedTable).(ordered.Object)
	if got := member(*config, addedTable); !isTable && got != nil {
		c.refuse(TokenizerConfig, addedTable, got, "an object")
		return false
	}
	inList, inTable := map[string]any{}, map[string]any{}
	for _, token := range list {
		inList[idOf(token)] = token
	}
	for _, entry := range table {
		inTable[entry.Key] = entry.Value
	}

	mended := 0
	for i, token := range list {
		mended += c.mendFlags(Tokenizer, &list[i], inTable[idOf(token)])
	}
	if mended > 0 {
		c.changef(Tokenizer, "set the flags of %d added tokens as the engine needs them", mended)
	} else if !isList {
		c.changef(Tokenizer, "added an empty %s", addedList)
	}
	if mended > 0 || !isList {
		c.setField(d, addedList, append([]any{}, list...))
	}

	mended = 0
	for i, entry := range table {
		mended += c.mendFlags(TokenizerConfig, &table[i].Value, inList[entry.Key])
	}
	if mended > 0 {
		c.changef(TokenizerConfig, "set the flags of %d added tokens as the engine needs them", mended)
	}
	if lacking := entriesBeyond(list, inTable); len(lacking) > 0 || !isTable {
		config.Set(addedTable, append(append(ordered.Object{}, table...), lacking...))
		c.changef(TokenizerConfig, "copied %d tokens from %s into %s", len(lacking), Tokenizer, addedTable)
	}
	return true
}

func idOf(token any) string {
	id, _ := member(token, "id").(json.Number)
	return string(id)
}

// mendFlags returns 1 if it changed the token, whose twin is the other file's
// record of it.
func (c *checker) mendFlags(role string, token *any, twin any) (changed int) {
	flags, isObject := (*token).(ordered.Object)
	if !isObject {
		c.refuse(role, "an added token", *token, "an object")
		return 0
	}
	if member(flags, "special") == nil {
		flags.Set("special", member(twin, "special") == true)
		changed = 1
	}
	for _, flag := range []string{"single_word", "lstrip", "rstrip", "normalized"} {
		switch value := member(flags, flag); {
		case value == false:
		// Libraries mark the words that a fine-tune adds as normalized. Under NFC
		// that matters only to a token with characters that can be composed.
		case value == nil, flag == "normalized" && isASCII(member(flags, "content")):
			flags.Set(flag, false)
			changed = 1
		default:
			c.refuse(role, fmt.Sprintf("%s of the added token %s", flag, spell(member(flags, "content"))), value, "false")
		}
	}
	*token = flags
	return changed
}

func isASCII(value any) bool {
	text, _ := value.(string)
	return !slices.ContainsFunc([]byte(text), func(b byte) bool { return b >= 0x80 })
}

// entriesBeyond returns, in the table's form, the listed tokens that it lacks.
func entriesBeyond(list []any, table map[string]any) (entries ordered.Object) {
	for _, token := range list {
		id := idOf(token)
		if _, known := table[id]; known || id == "" {
			continue
		}
		flags := slices.DeleteFunc(slices.Clone(token.(ordered.Object)), func(m ordered.Member) bool { return m.Key == "id" })
		entries, table[id] = append(entries, ordered.Member{Key: id, Value: flags}), flags
	}
	return entries
}
