"""From what earlier releases stored to today's format. No other module knows an earlier format.

Both manifests and stream states are at format 2. They are migrated as they are read, and never rewritten.
"""

import copy
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.counts import Counts
from turnloom._core.draws import key_of, permute
from turnloom._core.hashing import digest, rows_digest
from turnloom._core.json_columns import stored_schema
from turnloom._core.recipe import SOURCE_ROW, Recipe, setting_fields
from turnloom._engine.encoding import encode_batch, without_counts
from turnloom._engine.message_marks import without_message_marks
from turnloom._engine.sources import SplitSources
from turnloom._engine.splits import SourceSplit
from turnloom._formats import stored_format
from turnloom.processing import _RECIPES, Chat
from turnloom.processing.chat.fitting import OLDEST_DROPPED, TOO_LONG
from turnloom.processing.chat.reading import TO_NOTHING
from turnloom.processing.chat.with_roles import NO_REPLY, UNANSWERED

# Format 1 had these in the place of `original`. Each is with the value that switched its quirk off.
_SWITCHES = {
    "hide_snd_speakers": True,
    "all_iss_labels": True,
    "unknown_id": 1,
    "aligned_labels": True,
    "whole_reply": True,
    "stock_prompt": True,
}
_TOKEN_COLUMN = re.compile(r"(input_ids|input_sents|input_mask|attention_mask|token_type_ids|s\w+_ids|labels)(_\w+)?")
_NEW_TO_CHAT = ("prompt", "completion", "system", "chat_template_kwargs", "is_response")
_BLOCK_ROWS = 4096  # a stream of format 1 read and shuffled a finished output in blocks of this size
_HEAD_ROWS = 256


def manifest_of_format_2(old: Mapping[str, Any]) -> dict[str, Any]:
    manifest: dict[str, Any] = copy.deepcopy({**old, "format_version": 2})
    name, settings = manifest["recipe"]["name"], manifest["recipe"]["settings"]
    if name in _RECIPES:
        were_off = [not settings.pop(switch, False) for switch in _SWITCHES]
        settings |= {"original": all(were_off)} if hasattr(_RECIPES[name], "original") else {}
    for source in [manifest, *manifest.get("sources", {}).values()]:
        source["corpus"]["options"] = _options_of_format_2(source["corpus"]["options"])
    for split in manifest["splits"].values():
        split["columns"] = [{"pad_left": False, "is_tensor": True} | column for column in split["columns"]]
        names = [column["name"] for column in split["columns"]]
        split.setdefault("masks", _masks(name, split["columns"]) if name in _RECIPES else {})
        split.setdefault("unit", "ctx_id" if name == "cross-encoder" else None)
        split["packed"] = settings.get("packing") is True and "position_ids" in names
        # The earliest manifests do not give the rule by which their shards were written.
        split.setdefault("block_rows", min(max((16 << 20) // stored_format(manifest, split).row_bytes, 1), 8192))
    return manifest


def _options_of_format_2(old: Mapping[str, Any]) -> dict[str, Any]:
    """Nothing was redacted unless it was asked for."""
    options = {name: value for name, value in old.items() if name not in ("scrub", "drop_eou")}
    if "scrub" in old:
        options["redact"] = list(dict.fromkeys(["none", *old.get("redact", ()), *["email", "url"] * old["scrub"]]))
    return options


def _masks(recipe: str, columns: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The earliest manifests list none. A column of tokens has the mask of its view, such as input_mask_snd."""
    names, masks = [column["name"] for column in columns], {}
    for column in columns:
        found = _TOKEN_COLUMN.fullmatch(column["name"])
        if found and column["shape"] and (found[1] != "labels" or recipe == "chat"):
            for mask in {f"input_mask{found[2] or ''}", "attention_mask"}.intersection(names):
                masks[column["name"]] = mask
    return masks


class Streamed(NamedTuple):
    """What a stream is made of, as far as a state of format 1 depended on it. It has `sources` or `shards`."""

    seed: int
    shuffle: bool
    is_grouped: bool
    lanes: int | None
    sources: SplitSources | None = None
    sizes: Sequence[int] = ()  # the output rows of each cached source
    raw_shards: int = 0
    shards: Sequence[Mapping[str, Any]] = ()  # of a finished output


class Verdict(NamedTuple):
    """The state with its place in today's terms, and why that place cannot be trusted, if it cannot."""

    state: Mapping[str, Any]
    has_other_settings: bool = False
    restart: str | None = None


def judge_state_of_format_1(state: Mapping[str, Any], stream: Streamed) -> Verdict:
    """It has two hashes, which do not tell changed data from a corrected reader. So no data is refused."""
    sources = stream.sources
    if state.get("data") != _data_digest(stream):
        restart: str | None = "the rows have changed, with the data or with the way that turnloom reads it"
    else:
        restart = None if sources is None else _change_in_rows(sources, stream)
    # A mixture's hash also covers how many rows each source gives.
    is_unclear = restart and sources and sources.mixing
    if state.get("settings") not in list(_settings_digests(stream)) and not is_unclear:
        return Verdict(state, has_other_settings=True)
    return Verdict(state, restart=restart) if restart or sources or stream.lanes else _in_finished(state, stream)


def _in_finished(state: Mapping[str, Any], stream: Streamed) -> Verdict:
    """Format 1 counted shards, blocks and rows. Format 2 counts rows alone, and shuffles far more at a time."""
    sizes = np.array([shard["rows"] for shard in stream.shards], np.int64)
    if stream.shuffle:
        sizes = sizes[permute(np.arange(len(sizes)), len(sizes), key_of(stream.seed, "shards", state["epoch"]))]
    row = int(sizes[: state["shard"]].sum()) + state["block"] * _BLOCK_ROWS + state["row"]
    has_same_order = not stream.shuffle or (len(sizes) == 1 and sizes[0] <= _BLOCK_ROWS)
    restart = None if has_same_order or row == sizes.sum() else "this release mixes a finished output in another order"
    return Verdict({**state, "shard": 0, "block": 0, "row": row}, restart=restart)


def _data_digest(stream: Streamed) -> str:
    if stream.sources is None:
        return digest([shard["xxh3"] for shard in stream.shards])
    sources = replace(stream.sources, splits=list(map(_as_read_then, stream.sources.splits)))
    if not sources.is_stream:
        return sources.rows_digest
    split = sources.first
    head = rows_digest(map(_with_json_respelled, _head(split)))
    return digest(head, stream.raw_shards, [file.size for file in split.provenance.inputs])


def _as_read_then(split: SourceSplit) -> SourceSplit:
    """The hash covers the columns that the recipe read."""
    if not isinstance(split.recipe, Chat):
        return split
    recipe, new = copy.copy(split.recipe), {*_NEW_TO_CHAT, *["reply_to"] * (split.recipe.context == "all")}
    object.__setattr__(recipe, "uses", tuple(name for name in recipe.uses if name not in new))
    return replace(split, recipe=recipe)


def _head(split: SourceSplit) -> Iterator[pa.Table]:
    return itertools.islice(split.content(_HEAD_ROWS), 1)


def _with_json_respelled(rows: pa.Table) -> pa.Table:
    """An uncached stream's JSON went through `datasets`, which decoded it and encoded it again."""
    features, stored = datasets.Features.from_arrow_schema(rows.schema), stored_schema(rows.schema)
    if stored == rows.schema:
        return rows
    return pa.Table.from_pydict(features.encode_batch(features.decode_batch(rows.to_pydict())), schema=stored)


def _settings_digests(stream: Streamed) -> Iterator[str]:
    """One for each way in which the removed switches may have been set."""
    sources, plain = stream.sources, digest(stream.seed, stream.shuffle)
    found = [digest(plain, "lanes", stream.lanes) if stream.lanes else plain]
    if sources is not None:
        recipe, mixing = sources.first.recipe, sources.mixing
        found = [digest(plain, recipe.name, settings) for settings in _changed_settings(recipe)]
        if mixing:
            found = [digest(own, mixing.indices, mixing.is_whole, mixing.shares(stream.sizes)) for own in found]
    return (digest(own, "grouped") if stream.is_grouped else own for own in found)


def _changed_settings(recipe: Recipe) -> Iterator[dict[str, Any]]:
    """Format 1 hashed only the settings that differed from their defaults."""
    changed = {
        field.name: getattr(recipe, field.name)
        for field in setting_fields(recipe)
        if getattr(recipe, field.name) != field.default
    }
    changed |= {name: resource.lasting_digest for name, resource in recipe.resources().items()}
    if isinstance(recipe, Chat) and recipe.train_on == "last":  # which was the default
        del changed["train_on"]
    yield changed
    kept = {name: value for name, value in changed.items() if name not in ("original", "integer_labels", "date")}
    switches = (_SWITCHES | {"integer_labels": True}).items()
    for count in range(len(switches) + 1):
        yield from (kept | dict(chosen) for chosen in itertools.combinations(switches, count))


def _change_in_rows(sources: SplitSources, stream: Streamed) -> str | None:
    """Why the same text may now give other rows, or another order. Other tokens alone can fill other packs."""
    recipe, mixing = sources.first.recipe, sources.mixing
    shares = mixing.shares(stream.sizes) if mixing and not stream.shuffle else ()
    if any(share and share % size for share, size in zip(shares, stream.sizes, strict=False)):
        return "a weighted source now gives a sample, and not its first rows"
    is_chat = isinstance(recipe, Chat) and recipe.tokenizer is not None
    if isinstance(recipe, Chat) and is_chat and "strftime_now" in str(recipe.tokens.config.get("chat_template")):
        return "the chat template now prints one fixed date"
    has_row_per_reply = isinstance(recipe, Chat) and (recipe.style, recipe.train_on) == ("prompt-completion", None)
    for split in sources.splits:
        for rows in _head(split) if split.is_stream else split.content():
            if not recipe.reads_eou and without_message_marks(rows) is not rows:
                return "__eou__ is now left out of the text"
            if has_row_per_reply and "messages" in rows.column_names:
                return "every reply of a conversation with roles now has a row"
            if is_chat and _has_fractions(rows):
                return "numbers in JSON are now read exactly"
            if isinstance(split.recipe, Chat) and _has_other_chat_rows(rows, split.recipe):
                return "each reply is now trained on once, in other rows"
    return None


def _has_other_chat_rows(rows: pa.Table, recipe: Chat) -> bool:
    """Format 1 had one row for a conversation or a round, or none if that was too long."""
    counts = Counts()
    written = without_counts(encode_batch(rows, range(len(rows)), recipe), counts)
    sources = written[SOURCE_ROW].to_numpy()
    has_more = "histories" not in rows.column_names and len(np.unique(sources)) < len(sources)
    if has_more and recipe.style != "prompt-completion":
        return True
    if counts[TOO_LONG] or counts[TO_NOTHING] or counts[NO_REPLY]:
        return True
    # What changes only a row's length moves the rows after it to other packs.
    has_quotes = "reply_to" in rows.column_names and "messages" not in rows.column_names
    return bool(recipe.packing) and bool(counts[OLDEST_DROPPED] or counts[UNANSWERED] or has_quotes)


def _has_fractions(rows: pa.Table) -> bool:
    fractions: list[str] = []
    for field in rows.schema:
        if field.type == pa.list_(pa.json_()):
            for text in filter(None, rows[field.name].combine_chunks().flatten().to_pylist()):
                json.loads(text, parse_float=fractions.append)
    return bool(fractions)
