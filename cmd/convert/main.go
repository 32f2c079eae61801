// Convert turns a Hugging Face checkpoint into a .ninfer artifact by applying a
// recipe. Run it with --help, or see docs/convert.md.
package main

import (
	"io"
	"os"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/artifact/compat"
	"ninferkit/internal/cli"
	"ninferkit/recipes"
)

const description = `Reads BF16, F16 or F32 safetensors, stores each weight as the recipe says, and
writes OUT and the report OUT.conversion.json. Both appear whole or not at all.

A checkpoint is a folder, a Hub id ORG/NAME[@REVISION], or synth:CONFIG for
random weights. Downloads use the standard cache, HF_TOKEN and HF_ENDPOINT.

Examples:
  convert --model HuggingFaceTB/SmolLM2-135M-Instruct --recipe llama_q4q5 --out smol.ninfer
  convert --model Qwen/Qwen3.6-27B --recipe qwen3_6_27b_a8_mtp_q4q5 \
    --components text,vision,mtp --proposal --name qwen3.6-27b --out qwen.ninfer`

func main() {
	cli.Main(newApp(os.Stdout, os.Stderr))
}

func newApp(stdout, stderr io.Writer) *urfave.App {
	return &urfave.App{
		Name:        "convert",
		Usage:       "turn a checkpoint into a .ninfer artifact",
		UsageText:   "convert --model CHECKPOINT --recipe RECIPE --out FILE [flags]\nconvert COMMAND [flags]",
		Description: description,
		Writer:      stdout,
		ErrWriter:   stderr,
		Flags:       convertFlags(),
		Action:      convert,
		Commands: []*urfave.Command{
			planCommand(), fitCommand(), inspectCommand(), verifyCommand(), diffCommand(), reportCommand(), upgradeCommand(), recipesCommand(), synthCommand(),
			completionCommand(),
		},
	}
}

func completionCommand() *urfave.Command {
	values := map[string][]string{"recipe": recipes.Builtins(), "require-engine": compat.EngineIDs()}
	for _, method := range recipes.GroupedMethods() {
		values["method"] = append(values["method"], string(method))
	}
	return cli.CompletionCommand(values)
}

func jsonFlag(what, category string) urfave.Flag {
	return &urfave.BoolFlag{Name: "json", Usage: "print " + what + " as JSON", DisableDefaultText: true, Category: category}
}

// require returns a usage error that names those of the flags that are not given.
func require(c *urfave.Context, flags ...string) error {
	var missing string
	for _, name := range flags {
		if c.String(name) == "" {
			missing += ", --" + name
		}
	}
	if missing != "" {
		return cli.Usagef("missing %s", missing[len(", "):])
	}
	return nil
}
