"""What stock tools give, and the two sides of the stream comparison. Each prints the seconds of its timed part."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import datasets

_TOKENIZER = "google-bert/bert-base-uncased"
_BATCH = 64


def map_and_examples(conversations: str, finished: str, output: str) -> float:
    """Tokenize with `datasets.map`, then serialize rows that are already made. The objectives cost nothing here."""
    import tensorflow as tf
    from transformers import AutoTokenizer

    tokenizer, rows = AutoTokenizer.from_pretrained(_TOKENIZER), datasets.load_dataset(finished, split="train")

    def tokenize(batch: dict[str, Any]) -> dict[str, Any]:
        talks = [[*context, answer] for context, answer in zip(batch["context"], batch["answer"], strict=True)]
        ids = iter(tokenizer([text for talk in talks for text in talk], add_special_tokens=False)["input_ids"])
        return {"ids": [[next(ids) for _ in talk] for talk in talks]}

    started = time.perf_counter()
    datasets.load_dataset("json", data_files=conversations, split="train").map(tokenize, batched=True)
    with tf.io.TFRecordWriter(output) as writer:
        for batch in rows.with_format("numpy").iter(1000):
            for row in zip(*(values.reshape(len(values), -1).tolist() for values in batch.values()), strict=True):
                example = tf.train.Example()
                for name, values in zip(batch, row, strict=True):
                    feature = example.features.feature[name]
                    (feature.float_list if name.endswith("weights") else feature.int64_list).value.extend(values)
                writer.write(example.SerializeToString())
    return time.perf_counter() - started


def map_glue(path: str) -> float:
    from transformers import AutoTokenizer

    started, tokenizer = time.perf_counter(), AutoTokenizer.from_pretrained(_TOKENIZER)
    rows = datasets.load_dataset("csv", data_files=path, delimiter="\t", quoting=3, na_filter=False, split="train")
    rows.map(
        lambda batch: tokenizer(batch["sentence"], padding="max_length", truncation=True, max_length=128), batched=True
    )
    return time.perf_counter() - started


def stock_loader(conversations: str) -> float:
    from torch.utils.data import DataLoader

    import turnloom

    rows = turnloom.prepare(_talks(conversations), turnloom.MpcBert(dupe_factor=1))
    return _one_epoch(DataLoader(rows.with_format("torch"), _BATCH, shuffle=True))


def stream(conversations: str) -> float:
    import turnloom

    return _one_epoch(turnloom.stream(_talks(conversations), turnloom.MpcBert(), batch_size=_BATCH))


def _talks(path: str) -> Any:
    import turnloom

    return turnloom.load_dataset("ubuntu-irc", data_files=path, split="train")


def _one_epoch(batches: Iterable[Any]) -> float:
    next(iter(batches))  # loads the kernels and the formatter
    started = time.perf_counter()
    for _ in batches:
        pass
    return time.perf_counter() - started


if __name__ == "__main__":
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    jobs: list[Callable[..., float]] = [map_and_examples, map_glue, stock_loader, stream]
    print(f"{next(job for job in jobs if job.__name__ == sys.argv[1])(*sys.argv[2:]):.3f} s")
