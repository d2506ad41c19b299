"""A job's YAML, with a line for every error. A value is read by its option's type, so `NO` and `007` stay text."""

import contextlib
import dataclasses
import difflib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import click
import yaml

from turnloom._core.options import Option, checked
from turnloom.errors import SettingsError

_TYPES: dict[Any, click.ParamType[Any]] = {bool: click.BOOL, int: click.INT, float: click.FLOAT}


class Fragment(NamedTuple):
    """One value of the file. `name` is its path of keys, such as output.format."""

    file: str
    name: str
    node: yaml.Node

    @classmethod
    def whole(cls, file: str, text: bytes | str) -> "Fragment":
        try:
            node = yaml.compose(text, yaml.SafeLoader)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            where, problem = f"{file}, line {mark.line + 1}" if mark else file, getattr(error, "problem", error)
            raise SettingsError(
                f"{where}: not valid YAML in UTF-8 ({problem}). Check its indents and quotes."
            ) from None
        except RecursionError:
            raise SettingsError(f"{file} is nested too deeply for a job. `turnloom run --help` shows one.") from None
        if node is None:
            raise SettingsError(f"{file} is empty. `turnloom run --help` shows what a job looks like.")
        return cls(file, "", node)

    def error(self, problem: str) -> SettingsError:
        return SettingsError(f"{self.file}, line {self.node.start_mark.line + 1}: {problem}")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except SettingsError as error:
            raise self.error(str(error)) from None

    @property
    def is_null(self) -> bool:
        return self.node.tag.endswith(":null")

    def entries(self, known: Collection[str] | None = None, required: Iterable[str] = ()) -> dict[str, "Fragment"]:
        """A known key may be spelled as its flag is. One with no value counts as left out."""
        title = self.name or "a job"
        if not isinstance(self.node, yaml.MappingNode):
            raise self.error(f"{title} must hold keys with values, each as `key: value`.")
        found: dict[str, Fragment] = {}
        for key_node, node in self.node.value:
            key = self._replace(node=key_node)
            if key_node.tag.endswith(":merge"):
                raise key.error(f"{title} has YAML's merge key <<, which a job cannot have. Write the keys out.")
            name = key.text() if known is None else key.text().lower().replace("-", "_")
            if known is not None and name not in known:
                nearest = "".join(f" The nearest is {close}." for close in difflib.get_close_matches(name, known, 1, 0))
                raise key.error(f"{title} has no key {key.text()}.{nearest} Its keys are {', '.join(known)}.")
            if name in found:
                raise key.error(f"{title} has {name} twice. Remove one.")
            found[name] = Fragment(self.file, f"{self.name}.{name}".lstrip("."), node)
        found = {name: part for name, part in found.items() if known is None or not part.is_null}
        for name in required:
            if name not in found:
                raise self.error(f"{title} needs the key {name}.")
        return found

    def options(self, specs: Iterable[Option]) -> dict[str, Any]:
        by_name = {spec.name: spec for spec in specs}
        required = [name for name, spec in by_name.items() if spec.default is dataclasses.MISSING]
        return {name: part.value(by_name[name]) for name, part in self.entries(by_name, required).items()}

    def value(self, spec: Option) -> Any:
        value: Any
        if spec.many and isinstance(self.node, yaml.SequenceNode):
            value = [item._typed(spec.kind) for item in self.items()]
        else:
            value = self.text() if spec.many else self._typed(spec.kind)
        with self.blamed():
            return checked(spec, value)

    def items(self) -> list["Fragment"]:
        """One value stands for a list of one."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node]
        return [self._replace(node=node) for node in nodes]

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"{self.name or 'a key'} must be one value. Put it in quotes if it is a text.")
        return str(self.node.value)

    def _typed(self, kind: Any) -> Any:
        try:
            return _TYPES[kind].convert(self.text(), None, None) if kind in _TYPES else self.text()
        except click.BadParameter:
            return self.text()  # which `checked` refuses in its own words
