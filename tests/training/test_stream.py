import itertools
import json

import datasets
import pytest
import torch

import turnloom
from support import rows_of, talk
from turnloom._training import finished as finished_feed

from .fixtures import write_uneven_shards

KINDS = ["cached", "raw", "finished"]


def numbers(batches):
    return [(int(ids[1]) - 10) * 26 + int(ids[2]) - 10 for batch in batches for ids in batch["input_ids_ar_msr_pcd"]]


def plain(batches):
    return [{name: tensor.tolist() for name, tensor in batch.items()} for batch in batches]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_uneven_shards(tmp_path_factory.mktemp("shards"))


@pytest.fixture(scope="module")
def open_stream(folder, toy, tmp_path_factory):
    recipe = turnloom.MpcBert(tokenizer=toy, max_seq_length=24, dupe_factor=1)
    cached, raw = (turnloom.load_dataset("ubuntu-irc", data_dir=folder, streaming=lazy) for lazy in (False, True))
    finished = tmp_path_factory.mktemp("finished")
    turnloom.build(cached, recipe, finished, "tfrecord", num_shards=3)
    arguments = {"cached": (cached, recipe), "raw": (raw, recipe), "finished": (finished,)}
    with pytest.MonkeyPatch.context() as patch:  # several blocks a shard
        patch.setattr(turnloom.MpcBert, "window_rows", 4)
        patch.setattr(finished_feed, "BUFFER_BYTES", 15_000)
        yield lambda kind, **options: turnloom.stream(*arguments[kind], **{"batch_size": 6} | options)


@pytest.mark.parametrize("kind", KINDS)
def test_an_epoch_has_every_row_once_in_a_new_order(kind, open_stream):
    batches = open_stream(kind)
    first, second = list(batches), list(batches)
    assert [len(batch["cls_positions"]) for batch in first] == [6, 6, 6, 6, 5]
    assert sorted(numbers(first)) == sorted(numbers(second)) == list(range(29))
    assert numbers(first) != numbers(second) != numbers(open_stream(kind, seed=12346))
    assert {tensor.dtype for tensor in first[0].values()} == {torch.int64, torch.float32}
    batches.set_epoch(0)
    next(iter(batches))  # a look at the first batch changes nothing
    assert plain(batches) == plain(first)
    assert len(list(open_stream(kind, drop_last=True))) == 4


@pytest.mark.parametrize("kind", KINDS[:2])
def test_masks_are_drawn_afresh_for_each_epoch(kind, open_stream):
    batches = open_stream(kind, shuffle=False, batch_size=29)
    (first,), (second,) = list(batches), list(batches)
    assert numbers([first]) == numbers([second]) == list(range(29))
    assert (first["input_ids_mlm_nsp"] != second["input_ids_mlm_nsp"]).any(dim=1).sum() > 26


def test_the_length_is_known_except_for_a_raw_stream(open_stream):
    assert [len(open_stream("cached")), len(open_stream("finished", rank=0, world_size=2, drop_last=True))] == [5, 2]
    with pytest.raises(TypeError, match="no known length"):
        len(open_stream("raw"))


def run(batches, steps):
    """A training loop of two epochs that is stopped after some steps."""

    def loop():
        for epoch in range(batches.epoch, 2):
            batches.set_epoch(epoch)
            yield from batches

    return plain(itertools.islice(loop(), steps)), json.loads(json.dumps(batches.state_dict()))


@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 2, "batch_size": 3}])
@pytest.mark.parametrize("kind", KINDS)
def test_stopping_once_or_twice_at_any_step_changes_nothing(kind, ranks, open_stream):
    unbroken, _ = run(open_stream(kind, **ranks), None)
    assert len(unbroken) == 10
    for stop in range(11):
        seen, state = run(open_stream(kind, **ranks), stop)
        for steps in (stop % 4, None):
            resumed = open_stream(kind, **ranks)
            resumed.load_state_dict(state)
            more, state = run(resumed, steps)
            seen += more
        assert seen == unbroken


@pytest.mark.parametrize("kind", KINDS)
def test_one_rank_of_24_resumes_as_three_of_8(kind, open_stream):
    unbroken, _ = run(open_stream(kind, batch_size=24), None)
    _, state = run(open_stream(kind, batch_size=24), 1)
    ranks = [open_stream(kind, batch_size=8, rank=rank, world_size=3) for rank in range(3)]
    for batches in ranks:
        batches.load_state_dict(state)
    steps = zip(*(run(batches, None)[0] for batches in ranks), strict=True)
    assert [{name: [row for part in step for row in part[name]] for name in step[0]} for step in steps] == unbroken[1:]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("world_size", "batch_size", "steps"), [(3, 3, 3), (8, 1, 3), (32, 1, 1)])
def test_fewer_rows_than_ranks_are_not_lost(world_size, batch_size, steps, kind, open_stream):
    streams = [open_stream(kind, batch_size=batch_size, rank=rank, world_size=world_size) for rank in range(world_size)]
    ranks = list(map(list, streams))
    assert {len(own) for own in [*ranks, *(streams if kind != "raw" else [])]} == {steps}
    found = numbers(itertools.chain(*ranks))
    assert (sorted(set(found)), len(found)) == (list(range(29)), max(29, world_size))


@pytest.mark.parametrize("options", [{}, {"padding": "longest", "group_by_length": True}], ids=["plain", "grouped"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_last_rows_are_resumed_on_more_ranks_than_they_are(kind, options, open_stream):
    alone = open_stream(kind, batch_size=24, **options)
    batches = iter(alone)
    seen, state = numbers([next(batches)]), alone.state_dict()
    ranks = [open_stream(kind, batch_size=3, rank=rank, world_size=8, **options) for rank in range(8)]
    for own in ranks:
        own.load_state_dict(state)
    rest = [numbers(own) for own in ranks]
    assert list(map(len, rest)) == [1] * 8
    assert sorted({*itertools.chain(*rest)}) == sorted(set(range(29)) - set(seen))


@pytest.mark.parametrize(
    ("kind", "workers"),
    [
        ("cached", {"num_workers": 2}),
        ("raw", {"num_workers": 2, "persistent_workers": True}),
        ("cached", {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"}),
    ],
)
def test_workers_change_nothing_and_see_each_epoch(kind, workers, open_stream):
    unbroken, _ = run(open_stream(kind), None)
    batches, random_state = open_stream(kind, **workers), torch.get_rng_state()
    seen, state = run(batches, 2)
    assert state == run(open_stream(kind), 2)[1]  # whatever was prefetched
    batches.load_state_dict(state)
    assert seen + run(batches, None)[0] == unbroken
    assert torch.equal(torch.get_rng_state(), random_state)


def test_ragged_columns_are_padded_to_the_batch(toy):
    from transformers import BertTokenizer

    recipe = turnloom.Chat(
        tokenizer=BertTokenizer(vocab=toy, chat_template="{% for m in messages %}{{ m.content }}[SEP]{% endfor %}")
    )
    rows = rows_of(*(talk(["a", "b " * size], [1, 2]) for size in (1, 2, 7, 3)))
    for data in (rows, rows.to_iterable_dataset(4)):
        assert [batch["labels"].shape for batch in turnloom.stream(data, recipe, batch_size=2, shuffle=False)] == [
            (2, 5),
            (2, 10),
        ]


@pytest.mark.parametrize("lazy", [False, True])
def test_a_state_of_other_data_or_settings_is_refused(lazy, toy):
    def opened(texts="abc", seed=None, **options):
        rows = rows_of(*({"sentence": text} for text in texts))
        recipe = turnloom.Glue(tokenizer=toy, **options)
        return turnloom.stream(rows.to_iterable_dataset() if lazy else rows, recipe, batch_size=1, seed=seed)

    state = opened().state_dict()
    for other, message in [
        (opened("abd"), "other data"),
        (opened(seed=1), "settings"),
        (opened(max_seq_length=9), "settings"),
    ]:
        with pytest.raises(turnloom.StateError, match=message):
            other.load_state_dict(state)
    for wrong, message in [
        ({}, "not the state"),
        (state | {"row": -1}, "not the state"),
        ({"format_version": 3}, "later version"),
    ]:
        with pytest.raises(turnloom.StateError, match=message):
            opened().load_state_dict(wrong)


@pytest.mark.parametrize(
    "options", [{"batch_size": 0}, {"world_size": 2}, {"rank": 2, "world_size": 2}, {"split": "test"}]
)
def test_bad_arguments(options, open_stream):
    with pytest.raises(turnloom.SettingsError, match=next(iter(options))):
        open_stream("cached", **options)


@pytest.mark.parametrize("buffer_bytes", [256 << 20, 100_000])
@pytest.mark.parametrize("format", ["parquet", "tfrecord", "torch"])
def test_an_output_that_is_sorted_by_label_is_mixed(format, buffer_bytes, toy, tmp_path, monkeypatch):
    monkeypatch.setattr("turnloom._formats.base._BLOCK_BYTES", 5000)
    monkeypatch.setattr(finished_feed, "BUFFER_BYTES", buffer_bytes * (4 if format == "torch" else 1))
    rows = datasets.Dataset.from_dict({"sentence": ["a"] * 10_000, "label": range(10_000)})
    turnloom.build(rows, turnloom.Glue(tokenizer=toy, max_seq_length=5), tmp_path, format)
    labels = [batch["label_ids"] for batch in turnloom.stream(tmp_path, batch_size=32)]
    assert torch.cat(labels).sort().values.tolist() == list(range(10_000))
    assert sum(len((batch < 5000).unique()) == 1 for batch in labels) < 0.05 * len(labels)
    in_order = [batch["label_ids"] for batch in turnloom.stream(tmp_path, batch_size=32, shuffle=False)]
    assert torch.cat(in_order).tolist() == list(range(10_000))
