"""Recipes as batched functions of stock `datasets`."""

from dataclasses import dataclass, replace
from datetime import datetime

import datasets
import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers

import turnloom
from chat_templates import source_of, tokenizer_for
from support import CHAT_TOKENIZER, assert_same_arrays, numbered_talks, rows_of, run_python, sample
from trainers import arguments
from turnloom.processing import _RECIPES, toolkit

OPTIONS = {"chat": {"tokenizer": CHAT_TOKENIZER}, "mpc-bert": {"dupe_factor": 1, "shuffle": False}}
CALL = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "set", "arguments": {"x": 0.3}}}]}


@pytest.fixture(params=_RECIPES)
def case(request):
    talks = sample(_RECIPES[request.param].default_corpus)
    return talks, _RECIPES[request.param](**OPTIONS.get(request.param, {})).fit(talks)


def mapped(talks, function, **options):
    return talks.map(function, batched=True, remove_columns=talks.column_names, **options)


def test_a_recipe_runs_under_map_a_stream_and_a_transform(case):
    talks, recipe = case
    rows, prepared = mapped(talks, recipe), turnloom.prepare(talks, recipe)
    assert (rows.features, len(rows)) == (prepared.features, len(prepared))
    assert list(mapped(talks.to_iterable_dataset(), recipe)) == rows.to_list()
    assert talks.with_transform(recipe)[:] == rows.to_dict()
    for format in ("arrow", "numpy"):
        assert mapped(talks.with_format(format), recipe).with_format(None).to_dict() == rows.to_dict()
    assert len(mapped(talks, recipe, num_proc=2)) == len(rows)


def test_a_bound_recipe_gives_the_prepared_rows_for_any_batches(case):
    talks, recipe = case
    bound, prepared = recipe.bind(talks), turnloom.prepare(talks, recipe)
    for options in ({"batch_size": 1}, {"batch_size": 3, "num_proc": 2}, {}):
        rows = mapped(talks, bound, with_indices=True, **options)
        assert (rows.features, rows.to_dict()) == (prepared.features, prepared.to_dict())
    assert list(mapped(talks.to_iterable_dataset(), bound, with_indices=True, batch_size=2)) == prepared.to_list()
    assert talks.with_transform(bound)[:] == prepared.to_dict()
    later = mapped(talks.skip(1), bound, with_indices=True)  # whose indices are not those of the split
    assert later.to_list() == prepared.to_list()[-len(later) :] != prepared.to_list()


def test_a_bound_recipe_gives_the_first_copy_and_packs(toy):
    talks = numbered_talks(range(20))
    recipe = turnloom.MpcBert(tokenizer=toy, dupe_factor=3, shuffle=False)
    assert mapped(talks, recipe.bind(talks), batch_size=7).to_list() == turnloom.prepare(talks, recipe).to_list()[:20]
    recipe = turnloom.Chat(tokenizer=CHAT_TOKENIZER, packing=True, max_length=256)
    assert mapped(talks, recipe.bind(talks), batch_size=3).to_list() == turnloom.prepare(talks, recipe).to_list()


@pytest.mark.parametrize("style", ["tokens", "messages"])
def test_messages_with_tool_calls_are_the_same_by_every_way(style, tmp_path):
    said = [[{"role": "user", "content": f"q{at}"}, CALL, {"role": "tool", "content": "ok"}] for at in range(3)]
    said = [[*turns, {"role": "assistant", "content": "done"}] for turns in said]
    datasets.Dataset.from_dict(
        {"messages": said}, datasets.Features(messages=datasets.List(datasets.Json()))
    ).to_parquet(tmp_path / "a.parquet")
    talks = turnloom.load_dataset("conversations", data_dir=tmp_path, split="train")
    recipe = turnloom.Chat(tokenizer=tokenizer_for(source_of("qwen2_5")), style=style)
    expected = turnloom.prepare(talks, recipe).to_dict()
    for function in (recipe, recipe.bind(talks)):
        assert mapped(talks, function).to_dict() == talks.with_transform(function)[:] == expected != {}


@pytest.mark.parametrize("corpus", ["ubuntu-irc", "focus"])
@pytest.mark.parametrize("options", [{}, {"with_indices": True}])
def test_ids_are_unique_across_batches(corpus, options):
    talks, recipe = sample(corpus), turnloom.CrossEncoder()
    rows, prepared = mapped(talks, recipe, batch_size=4, **options), turnloom.prepare(talks, recipe)
    assert len(set(rows["ctx_id"])) == len(set(prepared["ctx_id"])) >= len(talks)


def test_a_last_batch_of_one_row_gets_no_false_response_and_a_warning(toy, caplog):
    rows = mapped(numbered_talks(range(3)), turnloom.CrossEncoder(tokenizer=toy), batch_size=2)
    assert list(rows["label_ids"]) == [1, 0, 1, 0, 1]
    assert "its batch has none" in caplog.text


def test_mistakes_are_named(toy):
    talks, recipe = numbered_talks(range(4)), turnloom.Addressee(tokenizer=toy)
    for rows in (talks, talks.to_iterable_dataset()):
        with pytest.raises(turnloom.SettingsError, match="batched=True"):
            list(rows.map(recipe))
    with pytest.raises(turnloom.SettingsError, match="was not in the dataset"):
        mapped(numbered_talks(range(5, 9)), recipe.bind(talks), with_indices=True)
    with pytest.raises(turnloom.SettingsError, match="one whole split"):
        recipe.bind(talks.to_iterable_dataset())
    with pytest.raises(turnloom.SettingsError, match=r"recipe\.bind\(train\)"):
        mapped(sample("ubuntu-v1"), turnloom.Ioi())
    with pytest.raises(turnloom.InputError, match=r"turnloom\.cut"):
        mapped(rows_of({"speaker": "a", "text": "b"}), recipe)


def test_the_cache_of_map_follows_the_named_files(toy, tmp_path):
    with open(toy) as file:
        words = file.read().split()
    found = []
    for order in (words, words[:10] + words[:9:-1]):
        (tmp_path / "vocab.txt").write_text("\n".join(order))
        found.append(mapped(sample("glue/mrpc"), turnloom.Glue(tokenizer=str(tmp_path / "vocab.txt"))).to_dict())
    assert found[0] != found[1]


OWN = {
    "note": ["a", None, "é", ""],
    "number": [7, 8, 9, 10],
    "weight": [0.1, None, 2.5, 1e300],
    "when": [datetime(2024, 1, at + 1) for at in range(4)],
    "tags": [["x"], None, [], ["y", None]],
    "about": [{"ok": True, "raw": b"\xff"}, None, {"ok": None, "raw": None}, {"ok": False, "raw": b""}],
}


@pytest.fixture
def with_own():
    return datasets.concatenate_datasets([numbered_talks(range(4)), datasets.Dataset(pa.table(OWN))], axis=1)


def test_kept_columns_reach_every_row_that_is_made_from_theirs(with_own, toy, tmp_path):
    recipe = turnloom.CrossEncoder(tokenizer=toy, keep_columns=list(OWN))
    expected = {name: [value for value in values for _ in range(2)] for name, values in OWN.items()}
    turnloom.build(with_own, recipe, tmp_path / "out")
    stored, prepared = datasets.load_dataset(str(tmp_path / "out"), split="train"), turnloom.prepare(with_own, recipe)
    for rows in (stored, prepared, mapped(with_own, recipe), mapped(with_own, recipe.bind(with_own))):
        assert rows.select_columns(list(OWN)).to_dict() == expected
    plain = turnloom.prepare(with_own, turnloom.CrossEncoder(tokenizer=toy))
    assert prepared.remove_columns(list(OWN)).to_dict() == plain.to_dict()
    assert "number" in next(iter(turnloom.stream(tmp_path / "out", batch_size=2)))


def test_each_recipe_keeps_a_column(case):
    talks, recipe = case
    rows = turnloom.prepare(talks, replace(recipe, keep_columns=["source"]))
    assert list(dict.fromkeys(rows["source"])) == [
        own for own in dict.fromkeys(talks["source"]) if own in set(rows["source"])
    ]
    assert len(set(rows["source"])) > 1


def test_a_kept_number_is_a_tensor_and_other_columns_are_not_lost_in_silence(with_own, toy, tmp_path):
    def recipe(*names):
        return turnloom.Addressee(tokenizer=toy, keep_columns=names)

    [batch] = turnloom.stream(with_own, recipe("number"), batch_size=4, shuffle=False)
    assert batch["number"].tolist() == OWN["number"]
    with pytest.raises(turnloom.SettingsError, match="kept column note"):
        turnloom.stream(with_own, recipe("note"), batch_size=4)
    with pytest.raises(turnloom.SettingsError, match="kept column note"):
        turnloom.build(with_own, recipe("note"), tmp_path / "out", "tfrecord")
    with pytest.raises(turnloom.SettingsError, match="no column notes to keep"):
        turnloom.prepare(with_own, recipe("notes"))


def test_the_collator_gives_the_batches_of_a_stream(case):
    talks, recipe = case
    prepared = turnloom.prepare(talks, recipe)
    if recipe.columns()[0].is_text:
        with pytest.raises(turnloom.SettingsError, match="no tensors to collate"):
            recipe.collator()
        return
    options = {} if recipe.name in ("ioi", "dam") else {"padding": "longest"}
    batches = turnloom.stream(talks, recipe, batch_size=3, shuffle=False, **options)
    for rows in (prepared, prepared.with_format("torch")):
        loader = torch.utils.data.DataLoader(rows, batch_size=3, collate_fn=recipe.collator())
        for found, expected in zip(loader, batches, strict=True):
            assert_same_arrays({name: found[name] for name in expected}, expected)
            assert {found[name].dtype for name in expected} <= {torch.int64, torch.float32}
        batches.set_epoch(0)


def test_a_stock_trainer_has_the_same_loss_on_packed_rows_as_on_others(tmp_path):
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        initializer_range=1.0,
    )
    model, losses = transformers.LlamaForCausalLM(config), []
    for packing in (False, True):
        recipe = turnloom.Chat(tokenizer=CHAT_TOKENIZER, packing=packing, max_length=256)
        trainer = transformers.Trainer(model, arguments(tmp_path, prediction_loss_only=True), recipe.collator())
        losses.append(trainer.evaluate(turnloom.prepare(numbered_talks(range(6)), recipe))["eval_loss"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


@dataclass(frozen=True, kw_only=True)
class Letters(turnloom.Recipe):
    """Plain lists of every kind."""

    name, needs, window_rows = "letters", ("utterances",), 1

    def columns(self):
        return [
            turnloom.Column(*own)
            for own in [("last", "string"), ("codes", "int32", ("n",)), ("ends", "float32", (2,)), ("coin",)]
        ]

    def encode(self, batch):
        lasts = [turns[-1] for turns in batch["utterances"].to_pylist()]
        return {
            "last": lasts,
            "codes": [list(map(ord, text)) for text in lasts],
            toolkit.skipped("x"): [text == "x" for text in lasts],
        }

    def assemble(self, batch, pool, draws):
        rows = batch.to_pydict()
        return rows | {"ends": [[0.5, len(own)] for own in rows["codes"]], "coin": draws.integers("coin", 1).tolist()}


@dataclass(frozen=True, kw_only=True)
class EveryTurn(turnloom.Recipe):
    name, needs = "every-turn", ("utterances",)
    says_whose: bool = True

    def columns(self):
        return [turnloom.Column("text", "string")]

    def encode(self, batch):
        pairs = [(row["index"], text) for row in batch.to_pylist() for text in row["utterances"]]
        return {"text": [text for _, text in pairs]} | (
            {"source_row": [at for at, _ in pairs]} if self.says_whose else {}
        )


def test_a_recipe_may_return_plain_lists():
    talks = rows_of(*({"utterances": ["a", text]} for text in ("", "x", "ab")))
    expected = {"last": ["", "ab"], "codes": [[], [97, 98]], "ends": [[0.5, 0], [0.5, 2]], "coin": [0, 0]}
    assert turnloom.prepare(talks, Letters()).to_dict() == mapped(talks, Letters()).to_dict() == expected
    [batch] = turnloom.stream(talks, Letters(), batch_size=2, shuffle=False)
    np.testing.assert_array_equal(batch["codes"], [[0, 0], [97, 98]])


def test_a_recipe_that_adds_rows_says_whose_they_are():
    talks = rows_of({"utterances": ["a", "b"], "n": 5}, {"utterances": ["c"], "n": 6})
    rows = mapped(talks, EveryTurn(keep_columns=["n"]).bind(talks), batch_size=1)
    assert rows.to_dict() == {"text": ["a", "b", "c"], "n": [5, 5, 6]}
    assert len(turnloom.prepare(talks, EveryTurn(says_whose=False))) == 3
    with pytest.raises(turnloom.SettingsError, match="source_row"):
        turnloom.prepare(talks, EveryTurn(says_whose=False, keep_columns=["n"]))


SCRIPT = """
import os, sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
import datasets, turnloom

@dataclass(frozen=True, kw_only=True)
class Where(turnloom.Recipe):
    name, needs = "where", ("utterances",)

    def columns(self):
        return [turnloom.Column("process")]

    def encode(self, batch):
        return {"process": [os.getpid()] * len(batch)}

class Pairs(turnloom.builders.LinesCorpus):
    corpus, two_party = "pairs", True

    def read(self, reader):
        return reader.lines(lambda line: {"utterances": [line, str(os.getpid())]})

turnloom._io.parts.PART_BYTES = 8
with ProcessPoolExecutor(1) as workers:
    talks = turnloom.load_dataset(Pairs, data_files=sys.argv[1], split="train", executor=workers)
    turnloom.build(talks, Where(), sys.argv[2], executor=workers)
assert list(talks["id"]) == list(map(str, range(9))) and talks[8]["source"].endswith("line 9")
found = {*datasets.load_dataset(sys.argv[2], split="train")["process"], *(int(own[1]) for own in talks["utterances"])}
print(len(found), os.getpid() in found)
"""


def test_a_users_own_classes_run_on_the_workers(tmp_path):
    (tmp_path / "pairs.txt").write_text("one line\n" * 9)
    assert run_python("-c", SCRIPT, tmp_path / "pairs.txt", tmp_path / "out").stdout.split() == ["1", "False"]


def test_combine_may_add_rows_to_those_that_it_is_given():
    class Twice(turnloom.BiEncoder):
        def combine(self, encoded, counts):
            return [encoded, encoded[:1]]

    assert len(turnloom.prepare(sample("ubuntu-irc").take(3), Twice())) == 4


def test_a_recipe_binds_to_joined_splits():
    talks, recipe = sample("ubuntu-irc", split="train+validation"), turnloom.BiEncoder()
    rows = talks.map(recipe.bind(talks), batched=True, with_indices=True, remove_columns=talks.column_names)
    assert rows.to_list() == turnloom.prepare(talks, recipe).to_list()


def test_a_loaded_stream_can_be_built(tmp_path):
    talks = turnloom.from_dataset(rows_of({"question": "Tea?", "answer": "Yes."}).to_iterable_dataset())
    assert turnloom.build(talks, turnloom.BiEncoder(), tmp_path)["splits"]["train"]["written"] == 1


def test_a_loaded_dataset_stays_in_the_cache_of_its_rows(tmp_path):
    again = turnloom.from_dataset(sample("conversations", cache_dir=tmp_path).select_columns("messages"))
    assert again.cache_files[0]["filename"].startswith(str(tmp_path))
    assert not (tmp_path / "turnloom/turnloom").exists()
