"""Messages to text, in the Jinja sandbox of `apply_chat_template`.

That method copies a conversation three times, and its sandbox inspects every attribute that a template reads. Here the
reads that it always allows are answered at once, which takes a quarter of the time.
"""

import datetime
import functools
from collections.abc import Mapping, Sequence
from types import BuiltinMethodType
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame

from turnloom._core.roles import Message, json_text
from turnloom.errors import TokenizerError
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer

_OF_A_DICT = frozenset(dir(dict))
_OF_A_LOOP = frozenset(["first", "last", "index", "index0", "length", "previtem", "nextitem"])
_SCALARS = (int, str)
_OF_A_TEXT = frozenset(["startswith", "endswith", "strip", "lstrip", "rstrip", "split", "replace"])


class RefusedError(TokenizerError):
    """The template raised an error for a conversation. `cause` is what it said."""

    cause = ""


def template_source(tokenizer: Tokenizer, has_tools: bool) -> str:
    """Of several named templates, the one that `apply_chat_template` takes."""
    template = tokenizer.config.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}
    if isinstance(template, dict):
        template = (has_tools and template.get("tool_use")) or template.get("default")
    if not template:
        raise TokenizerError(
            f"The tokenizer {tokenizer.name} has no chat template. Pass --tokenizer that of a chat model, "
            "such as HuggingFaceTB/SmolLM2-135M-Instruct, or pass --chat-template."
        )
    return str(template)


class Renderer:
    def __init__(self, tokenizer: Tokenizer, source: str, options: Mapping[str, Any], today: datetime.datetime) -> None:
        self.name, self.source = tokenizer.name, source
        specials = {name: token for name, token in tokenizer.config.items() if name.endswith("_token")}
        self._variables = {"documents": None, "strftime_now": today.strftime, **specials, **options}

    @functools.cached_property
    def _ready(self) -> tuple[jinja2.Template, dict[str, Any]]:
        template = _compiled(self.source)
        return template, {**template.globals, **self._variables}

    def text(self, messages: Sequence[Message], tools: Sequence[Any] = (), prompt: bool = False) -> str:
        """With `prompt`, it ends in the generation prompt."""
        try:
            template, variables = self._ready
            given = {"messages": messages, "tools": tools or None, "add_generation_prompt": prompt}
            return "".join(template.root_render_func(template.new_context(variables | given, shared=True)))
        except Exception as error:  # a template is a program, and can fail in any way
            cause = str(error) or type(error).__name__
            refusal = RefusedError(
                f"The chat template of {self.name} refuses a conversation ({cause}). "
                "Use another tokenizer, or pass --chat-template."
            )
            refusal.cause = cause
            raise refusal from error


class _Compiler(CodeGenerator):
    """Writes `message.role` as a look-up, which calls the sandbox only if that finds nothing."""

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        if not isinstance(node.node, nodes.Name) or node.attr in _OF_A_DICT:
            return super().visit_Getattr(node, frame)
        owner, name = frame.symbols.ref(node.node.name), repr(node.attr)
        if node.node.name == "loop" and node.attr in _OF_A_LOOP:
            self.write(f"({owner}.{node.attr} if type({owner}) is LoopContext else ")
        else:
            self.write(f"({owner}[{name}] if type({owner}) is dict and {name} in {owner} else ")
        super().visit_Getattr(node, frame)
        return self.write(")")


@functools.lru_cache(maxsize=8)
def _compiled(source: str) -> jinja2.Template:
    # No public name gives their sandbox, with its filters, tags and safeguards.
    from transformers.utils.chat_template_utils import _compile_jinja_template

    theirs: Any = _compile_jinja_template("").environment  # type: ignore[no-untyped-call,unused-ignore]
    namespace, undefined = theirs.globals["namespace"], theirs.undefined

    def attribute(owner: Any, name: str) -> Any:
        kind = type(owner)
        if kind is dict:
            if name not in _OF_A_DICT:
                return owner[name] if name in owner else undefined(obj=owner, name=name)
            if name == "get":
                return owner.get
        elif kind is str and name in _OF_A_TEXT:
            return getattr(owner, name)
        elif kind is namespace and name[0] != "_" and isinstance(value := getattr(owner, name, None), _SCALARS):
            return value
        return theirs.getattr(owner, name)

    def call(context: Any, function: Any, /, *arguments: Any, **named: Any) -> Any:
        # Jinja adds the variables of the enclosing loop, for the functions that ask for the context.
        if type(function) is BuiltinMethodType and len(named) == ("_loop_vars" in named):
            kind, name = type(function.__self__), function.__name__
            if (kind is str and name in _OF_A_TEXT) or (kind is dict and name == "get"):
                return function(*arguments)
        return theirs.call(context, function, *arguments, **named)

    def tojson(value: Any, *arguments: Any, **named: Any) -> Any:
        is_usual = not (arguments or named) and type(value) in (dict, list, str)
        return json_text(value) if is_usual else theirs.filters["tojson"](value, *arguments, **named)

    environment = theirs.overlay()
    environment.filters = theirs.filters | {"tojson": tojson}
    environment.getattr, environment.call = attribute, call
    environment.code_generator_class = _Compiler
    template: jinja2.Template = environment.from_string(source)
    template.globals = dict(template.globals)  # from a chain of maps, which each rendering would go through
    return template
