"""The manifest of a build whose shards are written."""

import importlib.metadata
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from turnloom._core.counts import Counts, Kind
from turnloom._engine.settings import settings_of
from turnloom._engine.sources import SplitSources
from turnloom._engine.splits import SourceSplit
from turnloom._formats import FORMATS
from turnloom._output.manifest import FORMAT_VERSION, Manifest, column_entries
from turnloom._output.restoring import row_structure
from turnloom._output.running import Receipt
from turnloom._output.shards import Encoded, ShardPlan


def describe_build(
    splits: Sequence[SplitSources], plans: Sequence[ShardPlan], receipts: Mapping[str, Receipt]
) -> Manifest:
    recipe = splits[0].first.recipe
    format, compression = next(names for names, kind in FORMATS.items() if type(plans[0].format) is kind)
    described = {
        "format_version": FORMAT_VERSION,
        "turnloom_version": importlib.metadata.version("turnloom"),
        "format": format,
        "compression": compression,
        "recipe": {"name": recipe.name, "settings": settings_of(recipe)},
        **(_mixture_entries(splits) if splits[0].mixing else _corpus_entries(splits[0].first)),
        "splits": {
            sources.first.name: _split_entry(sources, plan, receipts)
            for sources, plan in zip(splits, plans, strict=True)
        },
        "files": {},
    }
    return dict(json.loads(json.dumps(described, default=str)))


def _corpus_entries(split: SourceSplit) -> dict[str, Any]:
    provenance = split.provenance
    corpus = {"name": provenance.corpus, "options": provenance.options, **provenance.card}
    return {"corpus": corpus, "labels": split.recipe.describe_labels()}


def _mixture_entries(splits: Sequence[SplitSources]) -> dict[str, Any]:
    """Each source's own entries, and for `corpus` and `labels` what holds of them all."""
    found: dict[str, dict[str, Any]] = {}
    for sources in splits:
        assert sources.mixing is not None
        for place, split in enumerate(sources.splits):
            entry = found.setdefault(split.source, {"index": sources.mixing.indices[place], **_corpus_entries(split)})
            if sources.mixing.weights:
                entry["weight"] = sources.mixing.weights[place]
    found = dict(sorted(found.items(), key=lambda item: item[1]["index"]))
    licences = {name: entry["corpus"]["license"] or "unknown" for name, entry in found.items()}
    each = "; ".join(f"{name}: {licence}" for name, licence in licences.items())
    corpus: dict[str, Any] = {
        "name": " and ".join(found),
        "options": {},
        "description": "",
        "license": _common(licences.values()) or each,
        "citation": "\n\n".join(dict.fromkeys(filter(None, (entry["corpus"]["citation"] for entry in found.values())))),
    }
    entries = {"corpus": corpus, "labels": _common(entry["labels"] for entry in found.values()), "sources": found}
    rows = max(sources.mixing.rows or 0 for sources in splits if sources.mixing)  # only train has any
    return entries | ({"mixture_rows": rows} if rows else {})


def _common(values: Iterable[Any]) -> Any:
    first, *others = values
    return first if all(other == first for other in others) else None


def _split_entry(sources: SplitSources, plan: ShardPlan, receipts: Mapping[str, Receipt]) -> dict[str, Any]:
    shards = [dict(receipts[plan.path(shard)]) for shard in range(plan.shards)]
    assembled = [shard.pop("counts") for shard in shards]
    entries = {
        split.source: _source_entry(split, encoded, [counts[place] for counts in assembled])
        for place, (split, encoded) in enumerate(zip(sources.splits, plan.sources, strict=True))
    }
    columns = plan.format.columns
    return {
        **(_totals(entries, sources) if sources.mixing else entries[""]),
        "columns": column_entries(columns),
        **row_structure(sources.first.recipe, columns),
        "widths": plan.format.widths,
        "block_rows": plan.format.block_rows,
        "shards": shards,
    }


def _source_entry(split: SourceSplit, encoded: Encoded, assembled: Sequence[Mapping[str, int]]) -> dict[str, Any]:
    provenance = split.provenance
    counts = provenance.counts()
    read = len(split.data) + sum(counts.of(Kind.SKIPPED).values())
    for more in [encoded.counts, *assembled]:
        counts.update(more)
    extent = provenance.extent(len(split.data))
    return {
        "read": read,
        "written": encoded.rows,
        **counts.by_kind(),
        "inputs": [{"name": file.name, "bytes": file.size, "xxh3": file.xxh3} for file in provenance.own_inputs()],
        **({} if extent == "whole" else {"provenance": extent}),
        "labelled": split.recipe.input_split.labelled,
        "rows_xxh3": split.rows_digest,
    }


def _totals(entries: Mapping[str, Mapping[str, Any]], sources: SplitSources) -> dict[str, Any]:
    counts = Counts()
    for entry in entries.values():
        counts.update(Counts.from_manifest(entry))
    return {
        **{key: sum(entry[key] for entry in entries.values()) for key in ("read", "written")},
        **counts.by_kind(),
        "inputs": [file for entry in entries.values() for file in entry["inputs"]],
        "labelled": any(entry["labelled"] for entry in entries.values()),
        "rows_xxh3": sources.rows_digest,
        "sources": entries,
    }
