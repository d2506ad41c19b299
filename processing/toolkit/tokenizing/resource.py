"""A tokenizer as it is hashed, and as it is saved beside an output."""

import json
from functools import cached_property
from typing import Any

import xxhash

from turnloom._core.hashing import digest
from turnloom._core.recipe import SideFiles
from turnloom.processing.toolkit.tokenizing.tokenizer import INPUT_NAMES, Tokenizer

TOKENIZER_FILE = "tokenizer/tokenizer.json"  # in an output


class TokenizerResource:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    @cached_property
    def entry(self) -> dict[str, Any]:
        definition = xxhash.xxh3_128_hexdigest(self._definition())
        return {"name": self._tokenizer.name, "xxh3": digest(definition, self._tokenizer.config)}

    @cached_property
    def lasting_digest(self) -> str:
        """Of what the tokenizer does, where `entry` follows its JSON, which a library upgrade may spell anew."""
        backend = self._tokenizer.backend
        probe = backend.encode("Señor O'Neil's  café: 2 cups,\n中文 OK?").ids
        config = {key: value for key, value in self._tokenizer.config.items() if key != INPUT_NAMES}  # changes no id
        return digest(sorted(backend.get_vocab().items()), probe, config)

    def side_files(self) -> SideFiles:
        """What `AutoTokenizer.from_pretrained` needs."""
        config = json.dumps({"tokenizer_class": "PreTrainedTokenizerFast", **self._tokenizer.config}, indent=2)
        return {
            TOKENIZER_FILE: lambda sink: sink.write(self._definition()),
            "tokenizer/tokenizer_config.json": lambda sink: sink.write(config.encode()),
        }

    def _definition(self) -> bytes:
        return self._tokenizer._definition.encode()
