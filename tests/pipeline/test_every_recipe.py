"""What must hold for each recipe, in every destination."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import datasets
import numpy as np
import pytest

import turnloom
from support import CHAT_TOKENIZER, assert_same_arrays, files_of, read_output, sample
from turnloom._core.columns import from_table, longest, padded
from turnloom._engine.splits import splits_of
from turnloom._formats import FORMATS
from turnloom.processing import _RECIPES

REAL = {
    "mpc-bert": [("ubuntu-irc", "ubuntu_irc"), ("molweni", "molweni")],
    "addressee": [("ubuntu-irc", "ubuntu_irc"), ("molweni", "molweni")],
    "speaker": [("ubuntu-irc", "ubuntu_irc"), ("personachat", "personachat")],
    "cross-encoder": [("ubuntu-irc", "ubuntu_irc"), ("ubuntu-v2", "ubuntu_v2"), ("personachat", "personachat")],
    "parent": [("irc-disentanglement", "irc_disentanglement/dev"), ("molweni", "molweni")],
    "ioi": [("douban", "douban"), ("ubuntu-v2", "ubuntu_v2")],
    "dam": [("ecommerce", "ecommerce")],
    "glue": [("glue/stsb", "glue"), ("xnli/en", "glue")],
    "focus-gpt2": [("focus", "focus"), ("personachat", "personachat")],
    "focus-bart": [("focus", "focus")],
    "chat": [("focus", "focus"), ("personachat", "personachat"), ("ubuntu-irc", "ubuntu_irc"), ("douban", "douban")],
    "bi-encoder": [("focus", "focus"), ("ubuntu-v2", "ubuntu_v2")],
    "seq2seq": [("personachat", "personachat"), ("molweni", "molweni")],
    "preference": [("douban", "douban")],
}
OF_TEXT = ["bi-encoder", "preference"]
OF_TENSORS = [name for name in _RECIPES if name not in OF_TEXT]


def recipe_for(name, train):
    options = {"chat": {"tokenizer": CHAT_TOKENIZER}, "mpc-bert": {"dupe_factor": 1, "shuffle": False}}
    return _RECIPES[name](**options.get(name, {})).fit(train)


def flags_for(name):
    return ["--tokenizer", CHAT_TOKENIZER] * (name == "chat")


@pytest.mark.parametrize("name", OF_TEXT)
def test_every_destination_has_the_same_texts(name, cli, tmp_path):
    def rows_in(batches):
        return [dict(zip(batch, row, strict=True)) for batch in batches for row in zip(*batch.values(), strict=True)]

    talks, recipe = sample(_RECIPES[name].default_corpus), _RECIPES[name]()
    expected, raw = list(turnloom.prepare(talks, recipe)), sample(recipe.default_corpus, streaming=True)
    assert list(turnloom.prepare(raw, recipe)) == expected != []
    for data in (talks, raw):
        assert rows_in(turnloom.stream(data, recipe, batch_size=4, shuffle=False)) == expected
    for format in ("parquet", "arrow", "jsonl"):
        assert cli("build", name, "--sample", "--format", format, "-o", tmp_path / format).status == 0
        assert rows_in(turnloom.stream(tmp_path / format, batch_size=4, shuffle=False)) == expected
        assert cli("show", tmp_path / format).out == cli("show", name, "--sample", "--html", tmp_path / "a.html").out
    assert list(datasets.load_dataset(str(tmp_path / "parquet"), split="train")) == expected

    batches, resumed = (turnloom.stream(talks, recipe, batch_size=2) for _ in range(2))
    rest = iter(batches)
    next(rest)
    resumed.load_state_dict(batches.state_dict())
    assert rows_in(resumed) == rows_in(rest) != []


@pytest.mark.parametrize("name", OF_TENSORS)
def test_every_destination_has_the_same_rows(name, tmp_path):
    talks = sample(_RECIPES[name].default_corpus)
    recipe = recipe_for(name, talks)
    prepared, columns = turnloom.prepare(talks, recipe), splits_of(talks, recipe)[0].recipe.columns()
    batch = from_table(columns, prepared.data.table)
    expected = padded(columns, batch, longest(columns, batch))
    for format, compression in FORMATS:
        folder = tmp_path / f"{format}-{compression}"
        turnloom.build(talks, recipe, folder, format, compression=compression, num_shards=3)
        assert_same_arrays(read_output(folder), expected)
        assert_same_arrays(*turnloom.stream(folder, batch_size=1000, shuffle=False), expected)
        if format in ("parquet", "arrow"):
            stock = datasets.load_dataset(str(folder), split="train")
            assert (stock.features, stock.to_dict()) == (prepared.features, prepared.to_dict())
    assert_same_arrays(*turnloom.stream(talks, recipe, batch_size=1000, shuffle=False), expected)

    raw = sample(_RECIPES[name].default_corpus, streaming=True)
    lazily = turnloom.prepare(raw, recipe)
    assert isinstance(lazily, datasets.IterableDataset)
    assert (lazily.features, len(list(lazily))) == (prepared.features, len(prepared))
    (streamed,) = turnloom.stream(raw, recipe, batch_size=1000, shuffle=False)
    for column in columns:
        if not column.is_text and column.width_name is None:
            np.testing.assert_array_equal(streamed[column.name], [row[column.name] for row in lazily])


@pytest.mark.parametrize("name", _RECIPES)
def test_an_executor_tokenizes_to_the_same_bytes(name, tmp_path):
    talks = sample(_RECIPES[name].default_corpus)
    recipe = recipe_for(name, talks)
    turnloom.build(talks, recipe, tmp_path / "local", cache_dir=tmp_path / "cache")
    with ThreadPoolExecutor(1) as executor, mock.patch("datasets.Dataset.map", None):
        turnloom.build(talks, recipe, tmp_path / "sent", executor=executor, cache_dir=tmp_path / "another")
    assert files_of(tmp_path / "sent") == files_of(tmp_path / "local")


@pytest.mark.parametrize("name", OF_TENSORS)
def test_the_sample_is_built_and_shown(name, cli, tmp_path):
    arguments = [name, "--sample", *flags_for(name), "--format", "tfrecord", "-o", tmp_path / "out"]
    assert cli("build", *arguments).status == cli("verify", tmp_path / "out").status == 0
    of_recipe = cli("show", *arguments, "--html", tmp_path / "recipe.html")
    of_output = cli("show", tmp_path / "out", "--html", tmp_path / "output.html")
    assert of_recipe.status == of_output.status == 0
    assert of_recipe.out.count(f"{name} on ") == of_output.out.count(f"{name} on ") == 3
    figures = [
        (tmp_path / page).read_text().partition("Can the scores be trusted")[0]
        for page in ("recipe.html", "output.html")
    ]
    assert figures[0] == figures[1]
    assert "padding up to the limit" in figures[0]
    if name != "mpc-bert":  # whose stored rows hold only a part of the reply tree
        assert of_recipe.out == of_output.out


@pytest.mark.parametrize(("name", "corpus", "folder"), [(name, *real) for name in _RECIPES for real in REAL[name]])
def test_real_files(name, corpus, folder, shared, cli, tmp_path):
    path = shared / "data" / folder
    talks = next(iter(turnloom.load_dataset(corpus, data_dir=path, limit=60, **_RECIPES[name].corpus_options).values()))
    recipe = recipe_for(name, talks)
    (split,) = turnloom.build(talks, recipe, tmp_path)["splits"].values()
    streamed = sum(len(next(iter(batch.values()))) for batch in turnloom.stream(talks, recipe, batch_size=256))
    assert split["written"] == len(turnloom.prepare(talks, recipe)) == streamed
    rows_in_one = 2 if name == "preference" else 1
    assert rows_in_one * split["written"] + sum(split["skipped"].values()) >= split["read"] > 0
    assert "row 2 of" in cli("show", name, "--corpus", corpus, "--data", path, "--limit", 60, *flags_for(name)).out
