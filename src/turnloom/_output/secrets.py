"""Looking for passwords, keys and card numbers in a finished output. Token ids decode back to text."""

import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

import datasets
import numpy as np
import tokenizers

from turnloom._core.columns import Batch, Column, batch_rows
from turnloom._core.ragged import Ragged
from turnloom._output.manifest import Output
from turnloom.errors import OutputError
from turnloom.processing._shared.word_recipe import VOCABULARY_FILE
from turnloom.processing.messages.redact import finder
from turnloom.processing.messages.secrets import secrets_in
from turnloom.processing.toolkit.tokenizing.resource import TOKENIZER_FILE

_Decoder: TypeAlias = Callable[[list[list[int]]], list[str]]

_SPACED_MARK = re.compile(r" ?([-_/+=@]) ?|(?<=\w) ?([.:]) (?=\w{16}|/)")  # as WordPiece decodes `sk-1` to `sk - 1`


def check_holds_no_secret(output: Output) -> None:
    decode, cards = _decoder(output), finder("card", ())
    for split, format in output.formats.items():
        columns, done = format.stored_columns(), 0
        for shard in datasets.utils.tqdm(output.shards(split), desc=f"Looking for secrets in {split}"):
            for batch in output.read(split, shard):
                rows = batch_rows(columns, batch)
                for row, text in (found for column in columns for found in _texts(column, batch, rows, decode)):
                    has_secret = any(secrets_in(text, any_case=text.islower()))
                    if has_secret or any(cards(text)):
                        raise OutputError(
                            f"{output.folder.name}: row {done + row + 1:,} of {split} seems to hold "
                            f"{'a password or a key' if has_secret else 'a card number'}, so nothing was uploaded. "
                            "`turnloom check` on the data lists such rows. Remove them and build again, or if anyone "
                            "may see them, pass --allow-secrets (allow_secrets=True)."
                        )
                done += rows


def _texts(column: Column, batch: Batch, rows: int, decode: _Decoder | None) -> Iterator[tuple[int, str]]:
    """Each text with its row. No declaration says which numbers are token ids, so all that can be are decoded."""
    values = batch[column.name]
    if column.is_text:
        for row, value in enumerate(values.to_pylist()):
            for item in value if isinstance(value, list) else [value]:
                yield row, str(item.get("content", item) if isinstance(item, dict) else item).replace('\\"', '"')
    elif decode and column.dtype in ("int16", "int32", "int64") and column.shape and 0 not in column.shape:
        if not isinstance(values, Ragged):
            values = Ragged(values.ravel(), np.arange(0, values.size + 1, values.shape[-1]))
        is_token = (values.values >= 0) & (values.values != column.pad)
        lists = values.only(is_token).to_lists()
        yield from ((at * rows // len(lists), text) for at, text in enumerate(decode(lists)))


def _decoder(output: Output) -> _Decoder | None:
    def read(name: str) -> str:
        with output.folder.open(name) as file:
            return file.read().decode(errors="replace")

    if VOCABULARY_FILE in output.manifest["files"]:
        words = dict(enumerate(read(VOCABULARY_FILE).split("\n")))
        return lambda lists: [" ".join(words.get(id, "") for id in ids) for ids in lists]
    if TOKENIZER_FILE not in output.manifest["files"]:
        return None
    backend = tokenizers.Tokenizer.from_str(read(TOKENIZER_FILE))
    keeps_spaces = backend.decode(backend.encode("a-b", add_special_tokens=False).ids).strip() == "a-b"
    specials = [token.content for token in backend.get_added_tokens_decoder().values() if token.special]
    special = re.compile("|".join(map(re.escape, specials)) or "(?!)")

    def decode(lists: list[list[int]]) -> list[str]:
        texts = (special.sub("\n", text) for text in backend.decode_batch(lists, skip_special_tokens=False))
        return [text if keeps_spaces else _SPACED_MARK.sub(r"\1\2", text) for text in texts]

    return decode
