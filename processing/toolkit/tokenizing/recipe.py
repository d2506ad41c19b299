"""The base of the recipes that use a subword tokenizer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from turnloom._core.options import DefaultName, option
from turnloom._core.recipe import Recipe, Resource
from turnloom.processing.toolkit.tokenizing.loading import load_tokenizer
from turnloom.processing.toolkit.tokenizing.resource import TOKENIZER_FILE, TokenizerResource
from turnloom.processing.toolkit.tokenizing.tokenizer import Tokenizer


def tokenizer_option(default: str | None) -> Any:
    """Declare a subclass's `tokenizer` with another `default`, which is refused where it loses much of the text.

    Example:
        tokenizer: Any = tokenizer_option("google-t5/t5-small")
    """
    return option(default and DefaultName(default), "A Hub name, a folder, a vocab.txt or a tokenizer.json.")


@dataclass(frozen=True, kw_only=True)
class TokenizingRecipe(Recipe):
    """A recipe with a tokenizer, which is loaded as `self.tokens`, hashed by content and saved with every output.

    Args:
        tokenizer: A Hub name, a folder, a `vocab.txt`, a `tokenizer.json` or a `transformers` tokenizer.
        do_lower_case: Lower-case the text, where the tokenizer is a bare `vocab.txt`.
        seed, shuffle, keep_columns, input_split: As for `Recipe`.

    Example:
        def encode(self, batch):
            texts, _ = read_texts(batch, "sentence")
            return pa.table({"ids": self.tokens.encode(texts).to_arrow()})
    """

    tokenizer: Any = tokenizer_option("google-bert/bert-base-uncased")
    do_lower_case: bool = option(True, "Lower-case the text, where the tokenizer is a bare vocab.txt.")

    def __getstate__(self) -> dict[str, Any]:
        """Workers get our copy of a tokenizer object, so that they need not import `transformers`."""
        is_named = isinstance(self.tokenizer, str | Path | None)
        return super().__getstate__() | ({} if is_named else {"tokenizer": self.tokens, "tokens": self.tokens})

    @cached_property
    def tokens(self) -> Tokenizer:
        """The loaded tokenizer."""
        return load_tokenizer(self.tokenizer, self.do_lower_case)

    @cached_property
    def _tokenizer_resource(self) -> TokenizerResource:
        return TokenizerResource(self.tokens)

    @property
    def reads_eou(self) -> bool:
        """To a subword tokenizer the mark is six tokens, which only a paper's own arrays keep."""
        return bool(getattr(self, "original", False))

    def idle_settings(self) -> dict[str, str]:
        lowercases = self.tokenizer and getattr(self.tokens.backend.normalizer, "lowercase", None)
        return {} if lowercases == self.do_lower_case else {"do_lower_case": "the tokenizer is no bare vocab.txt"}

    def resources(self) -> dict[str, Resource]:
        return {"tokenizer": self._tokenizer_resource}

    @classmethod
    def from_manifest(cls, settings: dict[str, Any], local_copy: Callable[[str], str]) -> Self:
        local_copy("tokenizer/tokenizer_config.json")
        settings = settings | {"tokenizer": local_copy(TOKENIZER_FILE)}
        return cls(**settings)
