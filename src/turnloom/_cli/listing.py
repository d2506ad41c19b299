"""`turnloom list`."""

import click
from rich.console import Console
from rich.table import Table

from turnloom._catalog.names import CORPORA, RECIPES
from turnloom._cli.recipes import summary


@click.command("list")
def command() -> None:
    """List the recipes and the corpora."""
    recipes, corpora = Table("recipe", "default corpus", "", box=None), Table("corpus", "", box=None)
    for name, recipe in RECIPES.own.items():
        recipes.add_row(name, recipe.default_corpus, summary(recipe))
    for name, builder in CORPORA.own.items():
        variants = f" As {name}/NAME: {', '.join(builder._variants)}." if builder._variants else ""
        corpora.add_row(name, summary(builder) + variants)
    for name, entry in RECIPES.announced().items():
        recipes.add_row(name, "", entry.value)
    for name, entry in CORPORA.announced().items():
        corpora.add_row(name, entry.value)
    for table in (recipes, corpora):
        table.columns[0].no_wrap = True
    Console().print(recipes, "", corpora)
