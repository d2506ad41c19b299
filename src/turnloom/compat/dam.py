"""The functions of DAM's `reader.py`. `data` is one split of `data.pkl`, and `conf` is DAM's dict of settings."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turnloom._core.ragged import Array
from turnloom._engine.encoded import EncodedSplit
from turnloom._engine.encoding import encode_batch
from turnloom.builders.dam_ids import _split_turns
from turnloom.processing import Dam

__all__ = ["build_batches", "build_one_batch", "build_one_batch_dict", "make_one_batch_input", "unison_shuffle"]

_Dict = Mapping[str, Any]
_KEYS = ("turns", "tt_turns_len", "every_turn_len", "response", "response_len", "label")


def unison_shuffle(data: _Dict, seed: int | None = None) -> dict[str, Array]:
    """Shuffle `y`, `c` and `r` alike. As in the original, it seeds and uses NumPy's global generator.

    Args:
        data: One split of `data.pkl`.
        seed: With None, the generator goes on as it is.

    Example:
        train = unison_shuffle(train, seed=1)
    """
    if len({len(data[key]) for key in "ycr"}) > 1:
        raise ValueError("y, c and r differ in length.")
    if seed is not None:
        np.random.seed(seed)
    order = np.random.permutation(len(data["y"]))
    return {key: _as_array(data[key])[order] for key in "ycr"}


def build_one_batch_dict(
    data: _Dict, batch_index: int, conf: _Dict, turn_cut_type: Any = "tail", term_cut_type: Any = "tail"
) -> dict[str, list[Any]]:
    """One batch as nested lists. The last may be short.

    Args:
        data, conf, turn_cut_type, term_cut_type: As for `build_batches`.
        batch_index: Which batch, from 0.

    Example:
        build_one_batch_dict(train, 0, conf)["turns"]
    """
    recipe = Dam(
        max_turn_num=conf["max_turn_num"],
        max_turn_len=conf["max_turn_len"],
        turn_cut_type=turn_cut_type,
        term_cut_type=term_cut_type,
        original=True,
    )
    chosen = slice(batch_index * conf["batch_size"], (batch_index + 1) * conf["batch_size"])
    labels, contexts, responses = (data[key][chosen] for key in "ycr")
    if not len(labels):
        raise IndexError(f"There is no batch {batch_index} in {len(data['y'])} rows.")
    turns = [[*_split_turns(c, conf["_EOS_"]), list(r)] for c, r in zip(contexts, responses, strict=True)]
    rows = np.arange(len(labels))
    table = pa.table({"word_ids": pa.array(turns, pa.list_(pa.list_(pa.int32()))), "label": labels, "group": rows})
    batch, _ = EncodedSplit(recipe, encode_batch(table, rows, recipe)).assemble(rows, np.zeros_like(rows))
    return {key: batch[key].tolist() for key in _KEYS}


def build_one_batch(
    data: _Dict, batch_index: int, conf: _Dict, turn_cut_type: str = "tail", term_cut_type: str = "tail"
) -> tuple[list[Any], ...]:
    """`build_one_batch_dict` as a tuple: turns, tt_turns_len, every_turn_len, response, response_len and label."""
    return tuple(build_one_batch_dict(data, batch_index, conf, turn_cut_type, term_cut_type).values())


def build_batches(
    data: _Dict, conf: _Dict, turn_cut_type: str = "tail", term_cut_type: str = "tail", *, drop_last: bool = True
) -> dict[str, list[Any]]:
    """For each column, a list of batches. DAM's graph has a fixed batch size, so a short last one is dropped.

    Args:
        data: One split of `data.pkl`.
        conf: With `batch_size`, `max_turn_num`, `max_turn_len` and `_EOS_`.
        turn_cut_type, term_cut_type: Keep the "tail" or the "head" of the turns, and of each turn's words.
        drop_last: With False, the short batch is kept.

    Example:
        batches = build_batches(train, conf)
    """
    full, rest = divmod(len(data["y"]), conf["batch_size"])
    if rest and drop_last:
        message = f"The last {rest} of {len(data['y'])} rows fill no batch and are dropped. drop_last=False keeps them."
        warnings.warn(message, stacklevel=2)
    count = full + bool(rest and not drop_last)
    batches = [build_one_batch_dict(data, index, conf, turn_cut_type, term_cut_type) for index in range(count)]
    return {key: [batch[key] for batch in batches] for key in _KEYS}


def make_one_batch_input(data_batches: _Dict, index: int) -> dict[str, Array]:
    """The feed of the Paddle model.

    Args:
        data_batches: From `build_batches`.
        index: Which batch.

    Example:
        feed = make_one_batch_input(batches, 0)
    """
    batch = {key: np.array(data_batches[key][index]) for key in _KEYS}
    turns = range(batch["turns"].shape[1])

    def mask(lengths: Array) -> Array:
        is_word: Array = np.arange(batch["turns"].shape[2])[:, None] < lengths[:, None, None]
        return is_word.astype(np.float32)

    return {
        **{f"turn_{turn}": batch["turns"][:, turn, :, None] for turn in turns},
        **{f"turn_mask_{turn}": mask(batch["every_turn_len"][:, turn]) for turn in turns},
        "response": batch["response"][:, :, None],
        "response_mask": mask(batch["response_len"]),
        "label": batch["label"][:, None].astype(np.float32),
    }


def _as_array(rows: Sequence[Any]) -> Array:
    """Lists of unequal length become an array of objects, as they did in the NumPy of DAM's day."""
    try:
        return np.array(rows)
    except ValueError:
        return np.fromiter(rows, object, len(rows))
