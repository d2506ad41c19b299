"""A subcommand for any recipe. Its flags are the fields of the recipe and of the corpora."""

import inspect
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from turnloom._catalog.loading import load_dataset, load_messages
from turnloom._catalog.names import RECIPES, corpus_named, mixture_named
from turnloom._catalog.recognizing import corpus_of, files_at
from turnloom._cli.flags import flag_of, other_options, typed
from turnloom._core.options import flag, options_of
from turnloom._io.storage import cache_root
from turnloom._samples import sample_folder
from turnloom.builders import Corpus
from turnloom.builders._base.chat_corpus import ChatCorpus
from turnloom.builders._base.inputs import data_files_of
from turnloom.builders._readers.config import CorpusConfig, step_options
from turnloom.errors import SettingsError, TurnloomError
from turnloom.processing import Recipe

_log = logging.getLogger("turnloom")
_KEEP = "keep_columns"  # one flag takes a chat's column through the conversations to the rows
_ON_ERROR = "on_error"  # and one serves both a reader and a recipe


@dataclass(frozen=True)
class Invocation:
    """A recipe, and how to load its data. Only `check` may have no recipe.

    `load(as_messages=True)` gives a chat's messages, and None for any other corpus.
    """

    recipe: Any
    load: Callable[..., Any]


class RecipeGroup(click.Group):
    """`run` gets an Invocation, and the values of `--split` and of `own_params`, which are listed under `title`."""

    def __init__(
        self,
        *arguments: Any,
        title: str,
        own_params: Callable[[], Sequence[click.Parameter]],
        run: Callable[..., None],
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self._title, self._own_params, self._run = title, own_params, run

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = [(name, summary(recipe)) for name, recipe in RECIPES.own.items()]
        announced = [(name, entry.value) for name, entry in RECIPES.announced().items()]
        with formatter.section("Recipes"):
            formatter.write_dl([*own, *announced, ("MODULE:CLASS", "Your own, found from the current folder.")])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, *rest = args
        if not RECIPES.knows(name):
            ctx.fail(f"No such command {name!r}. `turnloom list` names the recipes, and your own is module:Class.")
        return name, self._command(name, rest), rest

    def _command(self, name: str | None, args: list[str]) -> click.Command:
        recipe, named_corpus = RECIPES.named(name) if name else Recipe, _value_of("--corpus", args)
        corpus = named_corpus or recipe.default_corpus
        mixture = mixture_named(corpus)
        builder = Corpus if mixture else corpus_named(corpus)[0]
        sections = {"Input": _input_params(recipe), self._title: list(self._own_params())}
        settings = list(options_of(recipe, plain=True)) if name else []
        _check_distinct(
            {
                "the command": [param.name or "" for params in sections.values() for param in params],
                f"the recipe {name}": [spec.name for spec in settings],
                f"the corpus {corpus}": [
                    spec.name
                    for spec in options_of(builder.BUILDER_CONFIG_CLASS)
                    if spec.name not in (_KEEP, _ON_ERROR)
                ],
            }
        )
        taken = {spec.name for spec in settings}
        own = [] if mixture else [spec for spec in options_of(builder.BUILDER_CONFIG_CLASS) if spec.name not in taken]
        others = [spec for spec in ([] if mixture else other_options(builder)) if spec.name not in taken]
        options = [*own, *others]
        passed_on = ["split", *(param.name or "" for param in sections[self._title])]
        sections |= {"Recipe": list(map(flag_of, settings)), f"Corpus {corpus}": list(map(flag_of, own))}
        # With no --corpus, the files decide which it is. With one, the others' flags are taken only to be explained.
        sections["Other corpora"] = [flag_of(spec, is_hidden=True) for spec in others]

        def callback(data: tuple[str, ...], sample: bool, cache_dir: str | None, **values: Any) -> None:
            if mixture and (data or sample or cache_dir):
                raise SettingsError(f"{corpus} loads its own sources. Leave out --data, --sample and --cache-dir.")
            files = data_files_of([_sample(corpus, data)] if sample else data)

            def load(as_messages: bool = False, **more: Any) -> Any:
                more = typed(options, values) | more | {"cache_dir": cache_dir}
                more |= {_ON_ERROR: values[_ON_ERROR]} if values.get(_ON_ERROR) else {}
                if mixture:
                    return None if as_messages else mixture
                found = _recognized(corpus, files, more) if files and not (named_corpus or sample) else corpus
                kind = corpus_named(found)[0]
                is_chat, config = issubclass(kind, ChatCorpus), kind.BUILDER_CONFIG_CLASS
                if name and values[_KEEP] and is_chat:
                    more[_KEEP] = values[_KEEP]
                if as_messages:
                    own = {key: value for key, value in more.items() if key not in ("limit", *step_options(config))}
                    return load_messages(found, data_files=files, **own) if is_chat else None
                known = {spec.name for spec in options_of(config)}
                wanted = {key: value for key, value in recipe.corpus_options.items() if key in known}
                return load_dataset(found, data_files=files, **wanted | more)

            given = Invocation(recipe(**typed(settings, values)) if name else None, load)
            self._run(given, **{key: values[key] for key in passed_on})

        return _Command(name or "", sections, callback=callback, help=_prose(recipe) if name else self.help)


def _recognized(usual: str, files: dict[str, list[str]], options: dict[str, Any]) -> str:
    """`usual` is the recipe's own corpus."""
    addresses = [address for group in files.values() for address in group]
    encoding = CorpusConfig(encoding=options.get("encoding", "utf-8")).encoding
    given = files_at(addresses, cache_root(options["cache_dir"]))
    found = corpus_of(given, encoding, options.get("columns", ()), usual, lambda: _can_read(usual, files, options))
    if found != usual:
        _log.info("No --corpus is given, and %s looks like %s. It is read as that.", addresses[0], found)
    return found


def _can_read(corpus: str, files: dict[str, list[str]], options: dict[str, Any]) -> bool:
    """Whether a file starts with records of the corpus, as one does that a spreadsheet has saved again."""
    builder, variant = corpus_named(corpus)
    config = builder.BUILDER_CONFIG_CLASS
    known = {"cache_dir", *(spec.name for spec in options_of(config))}.difference(step_options(config))
    own: dict[str, Any] = {name: value for name, value in options.items() if name in known} | {"on_error": "stop"}
    try:
        return builder(config_name=variant, data_files=files, streaming=True, **own)._starts_readably()
    except TurnloomError:
        return False


class _Command(click.Command):
    """Lists its options under headings."""

    def __init__(self, name: str, sections: dict[str, list[click.Parameter]], **kwargs: Any) -> None:
        super().__init__(name, params=[param for params in sections.values() for param in params], **kwargs)
        self._sections = sections

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(_one_path_per_flag(args)))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, params in self._sections.items():
            if lines := [line for param in params if (line := param.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(lines)


def summary(cls: type) -> str:
    return _prose(cls).partition("\n")[0]


def _prose(cls: type) -> str:
    """A docstring, less the sections for Python's callers."""
    return re.split(r"\n\n(?:Args|Attributes|Example):\n", inspect.getdoc(cls) or "")[0]


def _value_of(name: str, args: Sequence[str]) -> str | None:
    """One flag's value, read before the rest because it decides which others there are."""
    ahead = click.Command(None, params=[click.Option([name, "value"])], add_help_option=False)
    options: dict[str, Any] = {"ignore_unknown_options": True, "allow_extra_args": True, "resilient_parsing": True}
    value: str | None = ahead.make_context(None, list(args), **options).params["value"]
    return value


def _one_path_per_flag(args: list[str]) -> Iterator[str]:
    """`--data a b`, as a shell's glob gives, means `--data a --data b`."""
    last_flag = ""
    for index, arg in enumerate(args):
        if arg.startswith("-"):
            last_flag = arg
        elif last_flag == "--data" and args[index - 1] != "--data":
            yield "--data"
        yield arg


def _check_distinct(names_by_owner: dict[str, list[str]]) -> None:
    owners: dict[str, str] = {}
    for owner, names in names_by_owner.items():
        for name in names:
            if owners.setdefault(name, owner) != owner:
                raise SettingsError(
                    f"{flag(name)} belongs to both {owners[name]} and {owner}. Rename the field {name}."
                )


def _input_params(recipe: type[Recipe]) -> list[click.Parameter]:
    formats = (
        "The files' format: see `turnloom list`. Or module:NAME, for a corpus class or a mixture of your own. "
        "With --help, it lists that format's options.  "
        f"[default: {recipe.default_corpus}, or what the files plainly are]"
    )
    return [
        click.Option(["--corpus"], metavar="NAME", help=formats),
        click.Option(
            ["--data"], multiple=True, metavar="PATH ...", help="A file, folder, archive, glob, URL or SPLIT=PATH."
        ),
        click.Option(["--sample"], is_flag=True, help="Use the small model-written sample that ships with turnloom."),
        click.Option(["--split"], metavar="NAME", help="Use only this split."),
        click.Option(["--cache-dir"], metavar="PATH", help="Where parsed and tokenized rows are cached."),
    ]


def _sample(corpus: str, data: Sequence[str]) -> str:
    if data:
        raise SettingsError("--sample takes the place of your files. Leave out --data, or --sample.")
    if not sample_folder(corpus).is_dir():
        raise SettingsError(f"turnloom has no sample of {corpus}. Pass your files with --data.")
    return str(sample_folder(corpus))
