package cli

import (
	"reflect"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"
)

// commandInfo describes a program or one of its commands. Its JSON form is what
// `completion json` prints.
type commandInfo struct {
	Name     string        `json:"name"`
	Usage    string        `json:"usage"`
	Flags    []flagInfo    `json:"flags"`
	Commands []commandInfo `json:"commands,omitempty"`
}

type flagInfo struct {
	Names       []string `json:"names"`
	Usage       string   `json:"usage"`
	Kind        string   `json:"kind"` // bool, string, int, float64, stringslice and so on
	Default     string   `json:"default,omitempty"`
	Environment []string `json:"environment,omitempty"`
	Hidden      bool     `json:"hidden,omitempty"`
	Values      []string `json:"values,omitempty"` // those worth offering, and not always all that are valid
}

// describe describes an app. values gives the Values of flags by their first name.
func describe(app *urfave.App, values map[string][]string) commandInfo {
	info := commandInfo{Name: app.Name, Usage: app.Usage, Flags: describeFlags(app.Flags, values)}
	for _, command := range app.Commands {
		if command.Name != "help" {
			info.Commands = append(info.Commands, commandInfo{Name: command.Name, Usage: command.Usage, Flags: describeFlags(command.Flags, values)})
		}
	}
	return info
}

func describeFlags(flags []urfave.Flag, values map[string][]string) []flagInfo {
	// urfave adds the help flag to a command only when it runs that command.
	if !slices.Contains(flags, urfave.HelpFlag) {
		flags = append(slices.Clip(flags), urfave.HelpFlag)
	}
	var infos []flagInfo
	for _, flag := range flags {
		info := flagInfo{
			Names:  flag.Names(),
			Kind:   strings.ToLower(strings.TrimSuffix(reflect.TypeOf(flag).Elem().Name(), "Flag")),
			Values: values[flag.Names()[0]],
		}
		if documented, ok := flag.(urfave.DocGenerationFlag); ok {
			info.Usage = strings.ReplaceAll(documented.GetUsage(), "`", "")
			info.Environment = documented.GetEnvVars()
		}
		if visible, ok := flag.(urfave.VisibleFlag); ok {
			info.Hidden = !visible.IsVisible()
		}
		info.Default = defaultValue(flag)
		infos = append(infos, info)
	}
	return infos
}

// defaultValue is empty for the zero value, which leaves the choice to the command.
func defaultValue(flag urfave.Flag) string {
	if toggle, ok := flag.(*urfave.BoolFlag); ok && toggle.Value {
		return "true"
	}
	if documented, ok := flag.(urfave.DocGenerationFlag); ok && documented.GetValue() != "0" {
		return documented.GetValue()
	}
	return ""
}

// Offered returns the flags that help shows.
func (c commandInfo) Offered() []flagInfo {
	return slices.DeleteFunc(slices.Clone(c.Flags), func(f flagInfo) bool { return f.Hidden })
}

// Option returns the flag as it is typed.
func (f flagInfo) Option() string { return "--" + f.Names[0] }

// TakesValue reports whether the next word belongs to the flag.
func (f flagInfo) TakesValue() bool { return f.Kind != "bool" }
