"""What a dataset holds, as far as a recipe must know before it runs."""

import itertools
import logging
import re
from collections.abc import Iterator

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.inputs import HEAD_ROWS, Rows, batches, ends_unlinked, features_in
from turnloom._core.ragged import Array, numbers
from turnloom._core.recipe import Recipe, SplitInfo
from turnloom._core.tables import CUT, LOG_ORDER, MESSAGES, RESPONSES
from turnloom.builders import _CORPORA, Corpus
from turnloom.errors import InputError, SettingsError
from turnloom.processing.conversations.stretches import by_response, has_stretches

_log = logging.getLogger("turnloom")


def inspected(name: str, rows: Rows, recipe: Recipe) -> tuple[Rows, SplitInfo]:
    """Refuse rows that the recipe cannot read. The rows that come back have their labels under the name `label`."""
    check_kind(name, rows)
    features, wanted = features_in(rows), {*recipe.needs, *recipe.uses}
    if _has_labels_for_label(features, recipe):
        epoch, rows = getattr(rows, "epoch", 0), rows.rename_column("labels", "label")
        features["label"] = features.pop("labels")
        if epoch:
            rows.set_epoch(epoch)
    _check_columns(features, recipe, name)
    unread = {_stem(column): column for column in features.keys() - wanted}
    for column in sorted(wanted - features.keys() - {RESPONSES}):
        if _stem(column) in unread:
            _log.warning(
                "%s ignores the column %s. To use it, rename it to %s.", recipe.name, unread[_stem(column)], column
            )
    labelled = has_zeros = False
    for labels in _labels(rows) if "label" in features else ():
        labelled, has_zeros = labelled or bool((labels != -1).any()), has_zeros or bool((labels == 0).any())
        if has_zeros:
            break
    reads_stretches = RESPONSES in wanted and RESPONSES in features  # in which any turn may be a response
    if recipe.assumes_reply and {"is_response", "reply_to"} <= features.keys() and not reads_stretches:
        _warn_of_unlinked(f"{recipe.name} on {name}", rows)
    return rows, SplitInfo(name, features, labelled, has_zeros, is_scored=name != "train")


def info_of_batch(batch: pa.Table, recipe: Recipe) -> tuple[pa.Table, SplitInfo]:
    """The same for one batch by itself, which counts as training rows."""
    features = datasets.Features.from_arrow_schema(batch.schema)
    if _has_labels_for_label(features, recipe):
        batch, features["label"] = batch.rename_columns({"labels": "label"}), features.pop("labels")
    _check_columns(features, recipe, "the batch")
    labels = _as_numbers(batch["label"].drop_null()) if "label" in features else np.zeros(0)
    return batch, SplitInfo("train", features, bool((labels != -1).any()), bool((labels == 0).any()), is_one_batch=True)


def _has_labels_for_label(features: datasets.Features, recipe: Recipe) -> bool:
    """As `transformers` names the column."""
    wanted = {*recipe.needs, *recipe.uses}
    is_class_or_score = isinstance(features.get("labels"), datasets.Value | datasets.ClassLabel)
    return is_class_or_score and "label" in wanted and "label" not in features and "labels" not in wanted


def _check_columns(features: datasets.Features, recipe: Recipe, name: str) -> None:
    if not (missing := recipe.missing_columns(features)):
        return
    corpora = [corpus for corpus, builder in _CORPORA.items() if _columns_of(builder) >= set(missing)]
    hint = f" These corpora have it: {', '.join(corpora)}." if corpora else ""
    if LOG_ORDER.keys() & missing:
        hint = " Read or cut a chat with log_order=True (--log-order)."
    elif {"chosen", "rejected"} <= features.keys():
        hint = " Pass turnloom.from_dataset(rows), which reads this layout."
    elif {"speaker", "text"} <= features.keys():
        hint = " These are single messages: pass turnloom.cut(messages)."
    raise InputError(
        f"The recipe {recipe.name} needs the column {' and '.join(missing)}, and {name} has only "
        f"{', '.join(features)}.{hint}"
    )


def _columns_of(builder: type[Corpus]) -> set[str]:
    """Those that `load_dataset` gives."""
    return set(CUT if builder.columns is MESSAGES else builder.columns)


def check_kind(name: str, rows: Rows) -> None:
    if not isinstance(rows, datasets.Dataset | datasets.IterableDataset):
        raise SettingsError(
            f"The data must be a Dataset, an IterableDataset or a dict of them, not {type(rows)}. "
            "Make one with datasets.Dataset.from_pandas, from_dict or from_list."
        )
    if not re.fullmatch(r"\w+", name):
        raise SettingsError(f"{name!r} cannot name a split. Use letters, digits and underscores.")
    if isinstance(rows, datasets.Dataset) and rows.format["type"] == "custom":
        raise SettingsError(
            f"{name} has a transform from with_transform or set_transform, and recipes read the stored rows. "
            "Apply it with .with_format(None).map(transform, batched=True), or drop it with .with_format(None)."
        )


def _stem(column: str) -> str:
    return re.sub(r"[\W_]+|s$", "", column.lower())


def _warn_of_unlinked(title: str, rows: Rows) -> None:
    """Chats' windows end in whatever was said next."""
    seen = unlinked = 0
    names = ["reply_to", *[RESPONSES] * has_stretches(features_in(rows).arrow_schema)]
    for batch in _first_batches(rows, names):
        answers = by_response(batch)[0] if names[1:] else batch
        seen, unlinked = seen + len(answers["reply_to"].drop_null()), unlinked + int(ends_unlinked(answers).sum())
    if unlinked:
        of_which = "the first " if isinstance(rows, datasets.IterableDataset) else ""
        remedy = "Pass --linked-only (linked_only=True) to leave them out." if unlinked < seen else "None has a link."
        _log.warning(
            "%s: %s of %s%s rows end in a message with no reply link, which is taken for the true response. %s",
            *(title, f"{unlinked:,}", of_which, f"{seen:,}", remedy),
        )


def _first_batches(rows: Rows, columns: list[str]) -> Iterator[pa.Table]:
    """All of them, unless it is a stream."""
    is_stream = isinstance(rows, datasets.IterableDataset)
    return itertools.islice(batches(rows, columns, HEAD_ROWS if is_stream else 8192), 1 if is_stream else None)


def _labels(rows: Rows) -> Iterator[Array]:
    """Those that are not missing, as numbers. Test files have -1 for each, and one that is no number counts as 1."""
    return (_as_numbers(batch["label"].drop_null()) for batch in _first_batches(rows, ["label"]))


def _as_numbers(labels: pa.ChunkedArray) -> Array:
    try:
        return numbers(labels.cast(pa.float64(), safe=False))
    except pa.ArrowException:
        return np.ones(len(labels))
