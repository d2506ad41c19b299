"""A tokenizer as the recipes need it: Arrow text in, flat ids out, and never a special token from a user's text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tokenizers

from turnloom._core.counts import counted, unknown_among
from turnloom._core.ragged import Array, Ragged, numbers, one_chunk
from turnloom.errors import TokenizerError
from turnloom.processing.toolkit.tokenizing.specials import Specials
from turnloom.processing.toolkit.tokenizing.words import WordMemo, inner_piece_rule, word_rule

# The usual spellings, for tokenizers whose files leave them to the defaults of a `transformers` class.
ROLES = {
    "cls": ("[CLS]", "<s>"),
    "sep": ("[SEP]", "</s>"),
    "mask": ("[MASK]", "<mask>"),
    "pad": ("[PAD]", "<pad>"),
    "unk": ("[UNK]", "<unk>"),
    "bos": ("<s>", "<|endoftext|>"),
    "eos": ("</s>", "<|endoftext|>"),
}
INPUT_NAMES = "model_input_names"


class Tokenizer:
    """A recipe's own copy of its tokenizer, which it has as `self.tokens`.

    A role is one of "cls", "sep", "mask", "pad", "unk", "bos" and "eos". `takes_segments` says whether its model
    takes `token_type_ids`.

    Example:
        ids = Ragged.join(self.tokens.id("cls"), self.tokens.encode(texts))
    """

    def __init__(self, name: str, backend: tokenizers.Tokenizer, config: dict[str, Any]) -> None:
        self.name, self.backend = name, backend
        backend.no_padding()
        backend.no_truncation()
        if getattr(backend.model, "dropout", None):
            backend.model.dropout = None
        backend.encode_special_tokens = True
        self._added = backend.get_added_tokens_decoder()
        self.config = {"chat_template": config["chat_template"]} if config.get("chat_template") else {}
        specials = {token.content for token in self._added.values() if token.special}
        for role, spellings in ROLES.items():
            given = config.get(f"{role}_token")
            usual = [token for token in spellings if token in specials or (token[0] == "[" and self._knows(token))]
            token = given.get("content") if isinstance(given, dict) else given or next(iter(usual), None)
            if token and self._knows(str(token)):
                self.config[f"{role}_token"] = str(token)
        self._specials = Specials(backend, self.special_ids, self.config.get("unk_token"))
        # Most files leave the names to a class of `transformers`. Its template then shows whether there are segments.
        marks_segments = "cls_token" in self.config and any(backend.encode("", "a").type_ids)
        names = config.get(INPUT_NAMES)
        self.takes_segments: bool = "token_type_ids" in names if names else marks_segments
        if self.takes_segments != marks_segments:
            self.config[INPUT_NAMES] = names

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.name, self.backend, self.config)

    @cached_property
    def _definition(self) -> str:
        """Its JSON, which takes a tenth of a second to write."""
        return str(self.backend.to_str())

    def _knows(self, token: str) -> bool:
        return self.backend.token_to_id(token) is not None

    def find(self, role: str) -> int | None:
        """The id of the special token with this role, or None."""
        token = self.config.get(f"{role}_token")
        return None if token is None else int(self.backend.token_to_id(token))

    def id(self, role: str) -> int:
        """The same, but with a `TokenizerError` where there is none."""
        found = self.find(role)
        if found is None:
            raise TokenizerError(
                f"The tokenizer {self.name} has no {role} token, which this recipe needs. "
                "Pass --tokenizer one that suits the recipe's model."
            )
        return found

    @cached_property
    def special_ids(self) -> Array:
        """The ids of all special tokens."""
        ids = {number for number, token in self._added.items() if token.special}
        return np.array(sorted(ids | {found for found in map(self.find, ROLES) if found is not None}), np.int32)

    @cached_property
    def ordinary_ids(self) -> Array:
        """All other ids."""
        every = np.fromiter(self.backend.get_vocab().values(), np.int32)
        return np.setdiff1d(every, self.special_ids)

    @cached_property
    def _continues_word(self) -> Array:
        """For each id, whether it goes on with the word of the token before it."""
        is_inner = inner_piece_rule(self.backend)
        if is_inner is None:
            raise TokenizerError(
                f"The tokens of {self.name} do not show where a word starts. Leave out --whole-word-masking, "
                "or pass --tokenizer one of WordPiece, byte-level BPE or SentencePiece."
            )
        vocabulary = self.backend.get_vocab()
        flags = np.zeros(max(vocabulary.values()) + 1, bool)
        flags[[number for token, number in vocabulary.items() if is_inner(token) and number not in self._added]] = True
        return flags

    def encode(self, texts: pa.Array | pa.ChunkedArray | list[str], follows: Array | None = None) -> Ragged:
        """The ids of each text alone, with no special tokens. A text that repeats is tokenized once.

        Args:
            texts: A list or an Arrow array of texts.
            follows: Flags the texts whose ids will stand right after those of another. With a tokenizer that spells
                spaces, such as RoBERTa's, they get one in front, so that two words do not run together.
        """
        texts = pa.array(texts, pa.large_string()) if isinstance(texts, list) else one_chunk(texts)
        if follows is not None and self._spells_spaces:
            spaced = pc.replace_substring_regex(texts, r"^(\S)", r" \1", max_replacements=1)
            texts = pc.if_else(pa.array(follows), spaced, texts)
        repeats = texts.dictionary_encode()
        distinct = repeats.dictionary
        ids = self._memo.encode(distinct, self._encode_each) if self._memo else self._encode_each(distinct)
        return ids if len(distinct) == len(texts) else ids.take(numbers(repeats.indices))

    @cached_property
    def _spells_spaces(self) -> bool:
        first, second, both = self.backend.encode_batch_fast(["a", "b", "a b"], add_special_tokens=False)
        return bool(first.ids + second.ids != both.ids)

    @cached_property
    def _memo(self) -> WordMemo | None:
        rule = word_rule(self.backend)
        return WordMemo(rule) if rule else None

    def _encode_each(self, texts: pa.Array) -> Ragged:
        encodings = self.backend.encode_batch_fast(texts.to_pylist(), add_special_tokens=False)
        lists = [encoding.ids for encoding in encodings]
        ids = Ragged.from_lists(lists)
        # Some models, such as XLM-R's, also have the special tokens in their ordinary vocabulary.
        leaked = np.isin(ids.values, self._specials.structural)
        if not leaked.any():
            return ids
        for row in np.unique(ids.rows[leaked]):
            lists[row] = [piece for token in lists[row] for piece in self._specials.spelled_out(token)]
        return Ragged.from_lists(lists)

    def count_tokens(self, ids: Ragged) -> dict[str, Array]:
        """Columns for `encode` to return, so that the manifest counts tokens and unknown ones."""
        return {counted("tokens"): ids.lengths, unknown_among("tokens"): ids.sums(ids.values == self._specials.unknown)}

    def decode(self, ids: Sequence[int] | Array) -> str:
        """The text of one row's ids, special tokens included."""
        return str(self.backend.decode([int(token) for token in ids], skip_special_tokens=False))
