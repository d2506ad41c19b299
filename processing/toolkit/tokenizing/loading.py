"""From a Hub name, a folder, a file or a `transformers` object to a private copy of the tokenizer."""

import json
import logging
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import tokenizers
from huggingface_hub.errors import EntryNotFoundError

from turnloom._io.hub import hub_request
from turnloom._io.network import status_of
from turnloom.errors import TokenizerError
from turnloom.processing.toolkit.tokenizing.tokenizer import INPUT_NAMES, ROLES, Tokenizer

_log = logging.getLogger("turnloom")
_TEMPLATES = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
_FILES = ("tokenizer.json", "special_tokens_map.json", *_TEMPLATES.values(), "tokenizer_config.json")
_MENDS_MISTRAL = "fix_mistral_regex"  # has `transformers` correct the pattern that splits words


def load_tokenizer(source: Any, do_lower_case: bool) -> Tokenizer:
    if isinstance(source, Tokenizer):
        return source
    is_named = isinstance(source, str | os.PathLike)
    try:
        return _from_name(os.fspath(source), do_lower_case) if is_named else _from_object(source)
    except Exception as error:  # `tokenizers` raises plain Exception, and the Hub's client many kinds
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise TokenizerError(
            f"The tokenizer {source if is_named else type(source).__name__} could not be loaded ({cause}). "
            "Check the name, or pass a local one: --tokenizer takes a folder, a vocab.txt or a tokenizer.json."
        ) from error


def extended(tokenizer: Tokenizer, tokens: Sequence[str], pad: str) -> Tokenizer:
    """A copy with more special tokens, and after them a padding token if it has none."""
    backend = tokenizers.Tokenizer.from_str(tokenizer.backend.to_str())
    backend.add_special_tokens([*tokens, *([] if "pad_token" in tokenizer.config else [pad])])
    return Tokenizer(tokenizer.name, backend, {"pad_token": pad} | tokenizer.config)


def _from_name(name: str, do_lower_case: bool) -> Tokenizer:
    path = Path(name).expanduser()
    if path.is_dir():
        found = _from_files(path.resolve().name, _files_in(path))
        if found is None and not any((path / file).exists() for file in ("tokenizer_config.json", "config.json")):
            return _from_vocabulary(path / "vocab.txt", do_lower_case)
    elif path.suffix == ".json":
        beside = _files_in(path.parent) if path.name == "tokenizer.json" else {}
        found, name = _from_files(path.name, beside | {"tokenizer.json": path}), str(path.parent)
    elif path.is_file() or path.suffix == ".txt":
        return _from_vocabulary(path, do_lower_case)
    else:
        found = _from_hub(name)
    if found is None:
        from transformers import AutoTokenizer  # takes seconds to import, so only for what needs converting

        return _from_object(AutoTokenizer.from_pretrained(name, trust_remote_code=False))
    return found


def _files_in(folder: Path) -> dict[str, Path]:
    return {name: folder / name for name in _FILES if (folder / name).is_file()}


def _from_hub(repository: str) -> Tokenizer | None:
    """The Hub is not asked once its cache has the tokenizer. The config comes last, so it vouches for the others."""
    cached = {name: huggingface_hub.try_to_load_from_cache(repository, name) for name in _FILES}
    files = {name: Path(path) for name, path in cached.items() if isinstance(path, str)}
    is_damaged = False
    if cached["tokenizer.json"] and cached["tokenizer_config.json"]:
        try:
            return _from_files(repository, files)
        except Exception:  # `tokenizers` raises no other kind
            _log.warning("The cached tokenizer %s is damaged, so it is downloaded again.", repository)
            is_damaged = True
    fetched = {name: hub_request(partial(_hub_file, repository, name, is_damaged), repository) for name in _FILES}
    return _from_files(repository, {name: path for name, path in fetched.items() if path})


def _hub_file(repository: str, name: str, anew: bool) -> Path | None:
    """None only if the repository has no such file. Without its config or template, a tokenizer is another one."""
    try:
        return Path(huggingface_hub.hf_hub_download(repository, name, force_download=anew))
    except Exception as error:
        # A mirror's plain 404 arrives as the same error as a lost connection.
        is_missing = isinstance(error, EntryNotFoundError | ValueError) and status_of(error) == 404
        is_offline = huggingface_hub.is_offline_mode() and name != _FILES[0]
        if is_missing or is_offline:
            return None
        raise


def _from_files(name: str, files: dict[str, Path]) -> Tokenizer | None:
    """None where only `transformers` can make sense of the files."""
    definition = files.get("tokenizer.json")
    if definition is None:
        return None
    backend = tokenizers.Tokenizer.from_str(definition.read_text(encoding="utf-8"))
    config: dict[str, Any] = {}
    for file in filter(None, map(files.get, ["special_tokens_map.json", "tokenizer_config.json"])):
        config |= {key: value for key, value in json.loads(file.read_bytes()).items() if value is not None}
    if templates := {
        name: files[file].read_text(encoding="utf-8") for name, file in _TEMPLATES.items() if file in files
    }:
        config["chat_template"] = templates["default"] if list(templates) == ["default"] else templates
    lowercase = getattr(backend.normalizer, "lowercase", None)
    if config.get(_MENDS_MISTRAL) or (lowercase is not None and config.get("do_lower_case", lowercase) != lowercase):
        return None
    is_gpt2_class = str(config.get("tokenizer_class")).startswith("GPT2Tokenizer")  # which brings its own splitter
    if is_gpt2_class and isinstance(backend.pre_tokenizer, tokenizers.pre_tokenizers.Sequence):
        _log.warning(
            "%s is read from its tokenizer.json, with which the model was trained. AutoTokenizer splits some texts "
            "in another way, so generate with the copy that is saved with the output, or with "
            "PreTrainedTokenizerFast.from_pretrained.",
            name,
        )
    return Tokenizer(name, backend, config)


def _from_vocabulary(path: Path, do_lower_case: bool) -> Tokenizer:
    pieces = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    vocabulary = {piece.strip(" \t"): number for number, piece in enumerate(pieces)}
    if missing := [token for token in ("[UNK]", "[CLS]", "[SEP]") if token not in vocabulary]:
        raise ValueError(f"a BERT vocabulary has one piece a line, and this one lacks {', '.join(missing)}")
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=do_lower_case)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    backend.post_processor = tokenizers.processors.BertProcessing(
        ("[SEP]", vocabulary["[SEP]"]), ("[CLS]", vocabulary["[CLS]"])
    )
    backend.decoder = tokenizers.decoders.WordPiece()
    backend.add_special_tokens(
        [token for token in ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]") if token in vocabulary]
    )
    return Tokenizer(path.name, backend, {})


def _from_object(source: Any) -> Tokenizer:
    backend = source if isinstance(source, tokenizers.Tokenizer) else getattr(source, "backend_tokenizer", None)
    if backend is None:
        raise TypeError("it is not backed by the tokenizers library")
    keys = (*(f"{role}_token" for role in ROLES), "chat_template", INPUT_NAMES)
    config = {key: getattr(source, key, None) for key in keys}
    name = getattr(source, "name_or_path", "") or type(source).__name__
    copy = tokenizers.Tokenizer.from_str(backend.to_str())
    if config["chat_template"] and not getattr(backend, _MENDS_MISTRAL, False) and _splits_unlike_its_file(copy, name):
        _log.warning(
            "This tokenizer object splits some texts unlike the tokenizer.json of %s, with which the model was "
            "trained. Pass that name in its place, or load it with PreTrainedTokenizerFast.from_pretrained.",
            name,
        )
    return Tokenizer(Path(name).name if Path(name).exists() else name, copy, config)


def _splits_unlike_its_file(backend: tokenizers.Tokenizer, name: str) -> bool:
    """A class of `transformers` may build its own pre-tokenizer. SmolLM2's lacks the file's rule for digits."""
    file: object = Path(name, _FILES[0])
    if not os.path.isfile(str(file)):
        is_repository = re.fullmatch(r"[\w.-]+/[\w.-]+", name)
        file = huggingface_hub.try_to_load_from_cache(name, _FILES[0]) if is_repository else None
    if not isinstance(file, str | Path):
        return False
    probe, stored = "Steps:\n\n1. Go  12345 m, O'Neil's café!\n", tokenizers.Tokenizer.from_file(str(file))
    return bool(
        stored.encode(probe, add_special_tokens=False).ids != backend.encode(probe, add_special_tokens=False).ids
    )
