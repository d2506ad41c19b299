"""`turnloom.read_tfrecords`."""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

from turnloom._cache.leases import hold
from turnloom._core.columns import Column, fixed_dimensions, model_dtype
from turnloom._core.hashing import digest
from turnloom._io.storage import PathLike, StorageOptions, cache_root
from turnloom._output.manifest import Output, reaching
from turnloom.errors import SettingsError


def import_tensorflow() -> Any:
    if importlib.util.find_spec("tensorflow") is None:
        raise SettingsError('This needs TensorFlow. Install it with `pip install ".[tensorflow]"`.')
    return importlib.import_module("tensorflow")


def record_parser(columns: Sequence[Column]) -> Callable[[Any], dict[str, Any]]:
    """From a serialized record to a tensor for each column. A raw column keeps its declared type."""
    tf = import_tensorflow()
    features = {
        column.name: tf.io.FixedLenFeature([], tf.string)
        if column.raw
        else tf.io.FixedLenFeature(fixed_dimensions(column), model_dtype(column))
        for column in columns
        if 0 not in column.shape  # which TensorFlow refuses to parse
    }

    def parse(record: Any) -> dict[str, Any]:
        parsed = dict(tf.io.parse_single_example(record, features))
        for column in columns:
            if 0 in column.shape:
                parsed[column.name] = tf.zeros(column.shape, model_dtype(column))
            elif column.raw:
                values = tf.io.decode_raw(parsed[column.name], column.dtype)
                parsed[column.name] = tf.reshape(values, fixed_dimensions(column))
        return parsed

    return parse


def read_tfrecords(
    output: PathLike,
    split: str | None = None,
    *,
    config_name: str | None = None,
    storage_options: StorageOptions = None,
    revision: str | None = None,
) -> Any:
    """Open a finished output as a `tf.data.Dataset` of one dict of tensors a row, in order.

    Args:
        output: A folder, an fsspec address or a Hub repository. Remote shards are first copied to the cache.
        split: Which of several splits. By default, `train`.
        config_name: Which output of a Hub repository.
        storage_options: For the file system of `output`.
        revision: A branch, tag or commit of a Hub repository.

    Example:
        batches = turnloom.read_tfrecords("out").shuffle(10_000).batch(32)
    """
    tf, opened = import_tensorflow(), Output.at(output, storage_options, config_name, revision)
    if opened.manifest["format"] != "tfrecord":
        raise SettingsError(f"{output} holds {opened.manifest['format']} files. Build it with --format tfrecord.")
    split = opened.choose_split(split)
    copies = cache_root() / "fetched" / digest(opened.shards(split))
    if not opened.folder.is_local:
        hold(cache_root(), copies)
    with reaching(opened.folder.name):
        paths = [str(opened.folder.local_copy(shard["path"], copies, shard["bytes"])) for shard in opened.shards(split)]
    records = tf.data.TFRecordDataset(tf.constant(paths, tf.string), "GZIP" if opened.manifest["compression"] else "")
    return records.map(record_parser(opened.formats[split].stored_columns()), num_parallel_calls=tf.data.AUTOTUNE)
