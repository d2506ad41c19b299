"""The dataset card of an output: how its rows were made, and the YAML that lets stock `datasets` open them."""

import html
import json
import re
from typing import Any

from huggingface_hub import DatasetCardData

from turnloom._core.hashing import digest
from turnloom._formats import format_named
from turnloom._output.licences import licence_id
from turnloom._output.manifest import Manifest, origins_in

_COUNTED = ("rows read", "rows written", "skipped", "truncated")
_PROVENANCE = {
    "selected": "The rows of {} were selected after the corpus was read. What its reader skipped is counted too.",
    "unknown": "No single turnloom corpus made the rows of {}, so their files and options are not known.",
}


def local_card(manifest: Manifest) -> str:
    config = config_entry(manifest, "default", "")
    data = DatasetCardData(**licence_entry(manifest), tags=["turnloom"], configs=[config] if config else None)
    return f"---\n{data.to_yaml()}\n---\n{body(manifest)}"


def licence_entry(manifest: Manifest) -> dict[str, Any]:
    """The Hub wants a name for a licence that is not on its list."""
    if not (licence := manifest["corpus"]["license"]):
        return {}
    if licence_id(licence) != "other":
        return {"license": licence_id(licence)}
    named = f"terms of {manifest['corpus']['name'] or 'the corpus'}" if licence.lower() == "other" else licence
    return {"license": "other", "license_name": "-".join(re.findall(r"[a-z\d]+(?:\.\d+)*", named.lower())) or "other"}


def config_entry(manifest: Manifest, name: str, prefix: str) -> dict[str, Any] | None:
    """None for the formats that `datasets` cannot open.

    The schema is in the shards and not here, where it could go stale.
    """
    if not format_named(manifest["format"], manifest["compression"]).is_table:
        return None
    files = [
        {"split": split, "path": prefix + entry["shards"][0]["path"].replace("-00000-of-", "-*-of-")}
        for split, entry in manifest["splits"].items()
        if entry["shards"]
    ]
    # `datasets` caches a local folder by its name and its card alone. The hash keeps it from serving an earlier build.
    content = digest([shard["xxh3"] for entry in manifest["splits"].values() for shard in entry["shards"]])
    return {"config_name": name, "description": f"shards {content}", "data_files": files}


def body(manifest: Manifest) -> str:
    corpus, recipe = manifest["corpus"], manifest["recipe"]
    lines = [
        f"# {_text(recipe['name'])} inputs from {_text(corpus['name'] or 'a dataset')}",
        "",
        f"Made by turnloom {manifest['turnloom_version']} with the recipe {_text(recipe['name'])}, "
        f"and stored as {manifest['format']}. `manifest.json` has every count and hash.",
        "",
        "## Splits",
        *_table(["split", *_COUNTED], [[name, *_counts(split)] for name, split in manifest["splits"].items()]),
        *(
            f"{_PROVENANCE[split['provenance']].format(_text(name))}\n"
            for name, split in origins_in(manifest)
            if "provenance" in split
        ),
        *(_sources(manifest) if "sources" in manifest else ()),
        "## Columns",
        *_table(
            ["column", "type", "shape"],
            [[column["name"], column["dtype"], " x ".join(map(str, column["shape"]))] for column in _columns(manifest)],
        ),
        "## Settings",
        *_table(
            ["setting", "value"],
            [[name, json.dumps(value)] for name, value in [*recipe["settings"].items(), *corpus["options"].items()]],
        ),
    ]
    if corpus["description"]:
        lines += ["## Corpus", "", html.escape(corpus["description"], quote=False), ""]
    if corpus["license"] and licence_id(corpus["license"]) != corpus["license"]:
        lines += ["## Licence", "", _text(corpus["license"]), ""]
    if corpus["citation"]:
        lines += ["## Citation", "", "````bibtex", corpus["citation"].replace("````", ""), "````", ""]
    return "\n".join(lines)


def _sources(manifest: Manifest) -> list[str]:
    listed = [
        [
            source["index"],
            name,
            source["corpus"]["name"] or "unknown",
            json.dumps(source["corpus"]["options"]),
            f"{source['weight']:g}" if "weight" in source else "none",
            source["corpus"]["license"] or "unknown",
        ]
        for name, source in manifest["sources"].items()
    ]
    return [
        "## Sources",
        *_table(["source_index", "source", "corpus", "options", "weight", "licence"], listed),
        *_table(["source", *_COUNTED], [[name, *_counts(entry)] for name, entry in origins_in(manifest)])[1:],
    ]


def _counts(entry: dict[str, Any]) -> list[Any]:
    return [entry["read"], entry["written"], _reasons(entry["skipped"]), _reasons(entry["truncated"])]


def _columns(manifest: Manifest) -> list[dict[str, Any]]:
    return list(
        {column["name"]: column for split in manifest["splits"].values() for column in split["columns"]}.values()
    )


def _reasons(counts: dict[str, int]) -> str:
    return "; ".join(f"{number} ({reason})" for reason, number in counts.items()) or "0"


def _table(header: list[str], rows: list[list[Any]]) -> list[str]:
    return ["", *(f"| {' | '.join(map(_text, row))} |" for row in [header, ["---"] * len(header), *rows]), ""]


def _text(value: Any) -> str:
    """Shown as it is, and not as Markdown or HTML. An underscore inside a word is neither."""
    escaped = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^\s*#", lambda mark: f"\\{mark[0].strip()}", str(value))
    return " ".join(html.escape(escaped, quote=False).split())
