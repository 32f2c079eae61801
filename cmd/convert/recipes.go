package main

import (
	"fmt"
	"text/tabwriter"

	urfave "github.com/urfave/cli/v2"

	"ninferkit/internal/cli"
	"ninferkit/recipes"
)

func recipesCommand() *urfave.Command {
	return &urfave.Command{
		Name:        "recipes",
		Usage:       "list the built-in recipes, or print one",
		UsageText:   "convert recipes [NAME] [--json]",
		Description: "A recipe is printed as its YAML file. With --json, all that it extends is written out.",
		Flags:       []urfave.Flag{jsonFlag("the list or the recipe", "")},
		Action: func(c *urfave.Context) error {
			switch c.NArg() {
			case 0:
				return listRecipes(c)
			case 1:
				return printRecipe(c, c.Args().First())
			}
			return cli.Usagef("name one recipe at most")
		},
	}
}

func listRecipes(c *urfave.Context) error {
	type entry struct {
		Name        string `json:"name"`
		Description string `json:"description"`
	}
	var entries []entry
	for _, name := range recipes.Builtins() {
		recipe, err := recipes.Load(name)
		if err != nil {
			return err
		}
		entries = append(entries, entry{name, recipe.Description()})
	}
	if c.Bool("json") {
		return cli.WriteJSON(c.App.Writer, entries)
	}
	table := tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\n", e.Name, e.Description)
	}
	return table.Flush()
}

func printRecipe(c *urfave.Context, name string) error {
	text, err := recipes.Builtin(name)
	if err != nil {
		return err
	}
	if !c.Bool("json") {
		_, err = c.App.Writer.Write(text)
		return err
	}
	recipe, err := recipes.Load(name)
	if err != nil {
		return err
	}
	return cli.WriteJSON(c.App.Writer, recipe)
}
