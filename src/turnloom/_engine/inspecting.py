"""What a dataset holds, as far as a recipe must know before it runs."""

import itertools
import logging
import re
from collections.abc import Iterator

import datasets
import numpy as np
import pyarrow as pa

from turnloom._core.inputs import Rows, batches, unformatted
from turnloom._core.ragged import Array, Ragged, numbers
from turnloom._core.recipe import InputSplit, Recipe
from turnloom._core.tables import CUT, MESSAGES
from turnloom.builders import _CORPORA, Corpus
from turnloom.errors import InputError, SettingsError

_HEAD_ROWS = 256  # a stream is judged by its first rows

_log = logging.getLogger("turnloom")


def inspected(name: str, rows: Rows, recipe: Recipe) -> tuple[Rows, InputSplit]:
    """Refuse rows that the recipe cannot read. The rows that come back have their labels under the name `label`."""
    check_kind(name, rows)
    features, wanted = features_in(rows), {*recipe.needs, *recipe.uses}
    is_class_or_score = isinstance(features.get("labels"), datasets.Value | datasets.ClassLabel)
    if is_class_or_score and "label" in wanted and "label" not in features and "labels" not in wanted:
        epoch, rows = getattr(rows, "epoch", 0), rows.rename_column("labels", "label")  # as transformers names them
        features["label"] = features.pop("labels")
        if epoch:
            rows.set_epoch(epoch)
    if missing := recipe.missing_columns(features):
        corpora = [corpus for corpus, builder in _CORPORA.items() if _columns_of(builder) >= set(missing)]
        raise InputError(
            f"The recipe {recipe.name} needs the column {' and '.join(missing)}, and {name} has only "
            f"{', '.join(features)}." + (f" These corpora have it: {', '.join(corpora)}." if corpora else "")
        )
    unread = {_stem(column): column for column in features.keys() - wanted}
    for column in sorted(wanted - features.keys()):
        if _stem(column) in unread:
            _log.warning(
                "%s ignores the column %s. To use it, rename it to %s.", recipe.name, unread[_stem(column)], column
            )
    labelled = has_zeros = False
    for labels in _labels(rows) if "label" in features else ():
        labelled, has_zeros = labelled or bool((labels != -1).any()), has_zeros or bool((labels == 0).any())
        if has_zeros:
            break
    if recipe._takes_last_turn_for_reply and {"thread", "reply_to"} <= features.keys():
        _warn_of_unlinked(f"{recipe.name} on {name}", rows)
    return rows, InputSplit(name, features, labelled, has_zeros, is_scored=name != "train")


def _columns_of(builder: type[Corpus]) -> set[str]:
    """Those that `load_dataset` gives."""
    return set(CUT if builder.columns is MESSAGES else builder.columns)


def check_kind(name: str, rows: Rows) -> None:
    if not isinstance(rows, datasets.Dataset | datasets.IterableDataset):
        raise SettingsError(f"The data must be a Dataset, an IterableDataset or a dict of them, not {type(rows)}.")
    if not re.fullmatch(r"\w+", name):
        raise SettingsError(f"{name!r} cannot name a split. Use letters, digits and underscores.")
    if isinstance(rows, datasets.Dataset) and rows.format["type"] == "custom":
        raise SettingsError(
            f"{name} has a transform from with_transform or set_transform, and recipes read the stored rows. "
            "Apply it with .with_format(None).map(transform, batched=True), or drop it with .with_format(None)."
        )


def features_in(rows: Rows) -> datasets.Features:
    """A copy. A stream that declares none is judged by its first rows."""
    if rows.features:
        return datasets.Features(rows.features)
    head = list(itertools.islice(unformatted(rows), _HEAD_ROWS))
    names = dict.fromkeys(name for row in head for name in row)
    return datasets.Features.from_arrow_schema(
        pa.table({name: [row.get(name) for row in head] for name in names}).schema
    )


def _stem(column: str) -> str:
    return re.sub(r"[\W_]+|s$", "", column.lower())


def _warn_of_unlinked(title: str, rows: Rows) -> None:
    """Chats' windows end in whatever was said next."""
    seen = unlinked = 0
    for column in _known_values(rows, "reply_to"):
        if pa.types.is_list(column.type) and pa.types.is_integer(column.type.value_type):
            parents = Ragged.from_arrow(column)
            seen, unlinked = seen + len(column), unlinked + int((parents.tail(1).values < 0).sum())
    if unlinked:
        of_which = "the first " if isinstance(rows, datasets.IterableDataset) else ""
        remedy = "Pass --linked-only (linked_only=True) to leave them out." if unlinked < seen else "None has a link."
        _log.warning(
            "%s: %s of %s%s rows end in a message with no reply link, which is taken for the true response. %s",
            *(title, f"{unlinked:,}", of_which, f"{seen:,}", remedy),
        )


def _known_values(rows: Rows, column: str) -> Iterator[pa.ChunkedArray]:
    is_stream = isinstance(rows, datasets.IterableDataset)
    for batch in itertools.islice(batches(rows, [column], _HEAD_ROWS if is_stream else 8192), 1 if is_stream else None):
        yield batch[column].drop_null()


def _labels(rows: Rows) -> Iterator[Array]:
    """Those that are not missing, as numbers. Test files have -1 for each, and one that is no number counts as 1."""
    for labels in _known_values(rows, "label"):
        try:
            yield numbers(labels.cast(pa.float64(), safe=False))
        except pa.ArrowException:
            yield np.ones(len(labels))
