"""Messages to text, through `apply_chat_template`."""

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import tokenizers
from jinja2 import nodes

from turnloom._core.roles import Message
from turnloom.errors import TokenizerError
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer


class RefusedError(TokenizerError):
    """The template raised an error for a conversation."""


class Renderer:
    def __init__(self, tokenizer: Tokenizer, options: Mapping[str, Any], today: datetime.datetime) -> None:
        from transformers import PreTrainedTokenizerFast

        template = tokenizer.config.get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}
        self.source: str = (template.get("default") if isinstance(template, dict) else template) or ""
        if not self.source:
            raise TokenizerError(
                f"The tokenizer {tokenizer.name} has no chat template. Pass --tokenizer that of a chat model, "
                "such as HuggingFaceTB/SmolLM2-135M-Instruct, or pass --chat-template."
            )
        # A template needs only the spellings of the special tokens, so this has no vocabulary.
        specials = {name: token for name, token in tokenizer.config.items() if name.endswith("_token")}
        empty = tokenizers.Tokenizer(tokenizers.models.BPE())
        self._theirs: Any = PreTrainedTokenizerFast(tokenizer_object=empty, **specials)
        self._theirs.chat_template = (
            {name: _dated(source, today) for name, source in template.items()}
            if isinstance(template, dict)
            else _dated(self.source, today)
        )
        self.name, self._options = tokenizer.name, options

    def text(self, messages: Sequence[Message], tools: Sequence[Any] = (), prompt: bool = False) -> str:
        """With `prompt`, it ends in the generation prompt."""
        given = {"tools": list(tools) or None, "add_generation_prompt": prompt, "tokenize": False}
        try:
            return str(self._theirs.apply_chat_template(list(messages), **given, **self._options))
        except Exception as error:  # a template is a program, and can fail in any way
            raise RefusedError(
                f"The chat template of {self.name} refuses a conversation ({str(error) or type(error).__name__}). "
                "Use another tokenizer, or pass --chat-template."
            ) from error


def _dated(source: str, today: datetime.datetime) -> str:
    """With a macro that hides the function which reads the clock. A template can be passed data, but no function."""
    if "strftime_now" not in source:
        return source
    values = {code: today.strftime(f"%{code}") for code in "aAbBcCdDeFGhHIjmMpRSTuUVwWxXyYzZ"}
    values |= {f"-{code}": value.strip().removeprefix("0") for code, value in values.items()}
    return (
        "{%- macro strftime_now(format) -%}{%- for part in format.split('%') -%}"
        "{%- set size = 0 if loop.first else 2 if part[:1] == '-' else 1 -%}"
        "{{- " + json.dumps(values) + ".get(part[:size], '') + part[size:] -}}{%- endfor -%}{%- endmacro %}\n"
    ) + source


def only_prints_content(source: str) -> bool:
    """Whether nothing but the roles can change what a template writes around the texts of plain messages.

    It is so if the messages are only looped over and asked for a named key, and `content` goes straight to the output.
    """
    try:
        tree = jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(source)
    except jinja2.TemplateSyntaxError:
        return False
    loops = [loop for loop in tree.find_all(nodes.For) if _name(loop.iter) == "messages"]
    singles = {_name(loop.target) for loop in loops}

    def is_message(node: nodes.Node) -> bool:
        is_indexed = isinstance(node, nodes.Getitem) and _name(node.node) == "messages" and _key(node) is None
        return is_indexed or _name(node) in singles or _key(node) in ("previtem", "nextitem")

    def is_blind(node: nodes.Node, above: list[nodes.Node]) -> bool:
        parent = above[-1]
        if isinstance(parent, nodes.For) and (node is parent.target or (node is parent.iter and parent in loops)):
            return True
        if _name(node) == "messages" and not is_message(parent):
            return False
        if (is_message(node) or _name(node) == "loop") and (_key(parent) is None or hasattr(dict, str(_key(parent)))):
            return False
        if _key(node) == "content":
            *blocks, user = [each for each in above if not isinstance(each, nodes.Add | nodes.Concat)]
            is_printed = all(isinstance(block, nodes.Template | nodes.For | nodes.If) for block in blocks)
            if not (is_printed and isinstance(user, nodes.Output)):
                return False
        return all(is_blind(child, [*above, node]) for child in node.iter_child_nodes())

    return None not in singles and all(is_blind(child, [tree]) for child in tree.iter_child_nodes())


def _name(node: nodes.Node) -> str | None:
    return node.name if isinstance(node, nodes.Name) else None


def _key(node: nodes.Node) -> str | None:
    """`role` of `message.role` or `message["role"]`."""
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str):
        return node.arg.value
    return node.attr if isinstance(node, nodes.Getattr) else None
