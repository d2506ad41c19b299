"""From a name to a class: one of turnloom's own, one that a package announces, or `module:Class`."""

import difflib
import functools
import importlib
import importlib.metadata
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from turnloom._engine.mixture import Mixture
from turnloom.builders import _CORPORA, Corpus
from turnloom.errors import SettingsError
from turnloom.processing import _RECIPES, Recipe

T = TypeVar("T")

_CLASS_PATH = re.compile(r"(\w+(?:\.\w+)*?)(?:\.py)?:(\w+(?:\.\w+)*)")


class Catalog(NamedTuple, Generic[T]):
    what: str
    plural: str  # also names the group of entry points
    base: type[T]
    own: Mapping[str, type[T]]
    name_attribute: str

    def announced(self) -> dict[str, importlib.metadata.EntryPoint]:
        """By installed packages. They are imported only when they are named, and replace none of turnloom's own."""
        found = importlib.metadata.entry_points(group=f"turnloom.{self.plural}")
        return {entry.name: entry for entry in found if entry.name not in self.own}

    def knows(self, name: str) -> bool:
        return self.is_installed(name) or bool(_CLASS_PATH.fullmatch(name))

    def is_installed(self, name: str) -> bool:
        """Unlike a `module:Class`, such a name may be taken from a file that somebody else wrote."""
        return name in self.own or name in self.announced()

    def named(self, name: str) -> type[T]:
        if name in self.own:
            return self.own[name]
        if path := _CLASS_PATH.fullmatch(name):
            return self._checked(name, _imported(path[1], path[2]))
        if entry := self.announced().get(name):
            return self._checked(entry.value, _imported(entry.module, entry.attr or ""))
        names = [*self.own, *self.announced()]
        hint = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, names, 1))
        raise SettingsError(
            f"There is no {self.what} {name!r}.{hint} The {self.plural} are {', '.join(names)}, or your module:Class."
        )

    def _checked(self, path: str, found: Any) -> type[T]:
        if not (isinstance(found, type) and issubclass(found, self.base)):
            raise SettingsError(f"{path} is no {self.what}. Name a subclass of turnloom.{self.base.__name__}.")
        if not hasattr(found, self.name_attribute):
            raise SettingsError(f'{path} has no name. Add `{self.name_attribute} = "..."` to the class.')
        return found


RECIPES = Catalog("recipe", "recipes", Recipe, _RECIPES, "name")
CORPORA = Catalog("corpus", "corpora", Corpus, _CORPORA, "corpus")


def corpus_named(name: str) -> tuple[type[Corpus], str | None]:
    """The builder and its variant: for glue/mrpc, the GLUE builder and mrpc."""
    corpus, _, variant = name.partition("/")
    return CORPORA.named(corpus), variant or None


def mixture_named(name: str) -> Mixture | None:
    """What `module:name` stands for, if that is a result of `turnloom.mix`."""
    path = _CLASS_PATH.fullmatch(name)
    found = _imported(path[1], path[2]) if path else None
    return found if isinstance(found, Mixture) else None


def _imported(module: str, attribute: str) -> Any:
    """The current folder comes first for this import. Then it goes last, for workers, where it hides no library."""
    here = os.getcwd()
    sys.path.insert(0, here)
    try:
        importlib.invalidate_caches()
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the user's module lacks something, and its traceback says what
        raise SettingsError(
            f"There is no module {module} in {here} or among the installed ones. Run this from the folder that has it."
        ) from None
    finally:
        sys.path.remove(here)
    if here not in sys.path:
        sys.path.append(here)
    try:
        return functools.reduce(getattr, attribute.split("."), found)
    except AttributeError:
        raise SettingsError(f"{found.__file__ or module} defines no {attribute!r}. Check the class's name.") from None
