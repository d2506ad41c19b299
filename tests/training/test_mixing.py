import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from support import files_of, number_in, numbered_talks, read_output, rows_of, sample, talk, unpadded
from turnloom._engine.mixture import MixtureShares

SMALL, LARGE = range(7), range(100, 130)


@pytest.fixture(scope="module")
def sources():
    return {"small": numbered_talks(SMALL), "large": numbered_talks(LARGE).add_column("thread", list(range(30)))}


@pytest.fixture(scope="module")
def recipe(toy):
    return turnloom.MpcBert(tokenizer=toy, max_seq_length=32, dupe_factor=2)


def rows_in(batches):
    return [row for batch in unpadded(batches) for row in batch]


def numbers(rows):
    return [number_in(row["input_ids_ar_msr_pcd"]) for row in rows]


def test_without_weights_every_row_comes_once_as_it_would_alone(sources, recipe):
    mixed = turnloom.stream(turnloom.mix(sources), recipe, batch_size=5)
    alone = [turnloom.stream(rows, recipe, batch_size=5, shuffle=False) for rows in sources.values()]
    for _ in range(2):
        expected = [row | {"source_index": index} for index, own in enumerate(alone) for row in rows_in(own)]
        rows = rows_in(mixed)
        assert numbers(rows) != numbers(expected)
        assert sorted(rows, key=lambda row: numbers([row])) == expected  # so with the negatives of its own source
    assert numbers(rows_in(turnloom.stream(turnloom.mix(sources), recipe, batch_size=5, shuffle=False))) == [
        *SMALL,
        *LARGE,
    ]


@pytest.mark.parametrize(("rows", "shares"), [(None, {0: 28, 1: 9}), (16, {0: 12, 1: 4})])
def test_shares_are_exact_and_no_row_repeats_before_all_have_come(rows, shares, sources, recipe):
    batches = turnloom.stream(turnloom.mix(sources, {"large": 1, "small": 3}, rows=rows), recipe, batch_size=4)
    epochs = [rows_in(batches) for _ in range(8)]
    assert len(batches) == -(-sum(shares.values()) // 4)
    assert [Counter(row["source_index"] for row in epoch) for epoch in epochs] == [shares] * 8
    assert {sum(row["source_index"] for row in epochs[0][at : at + 8]) for at in range(8)} <= {1, 2}
    for index, own in enumerate([SMALL, LARGE]):
        came = numbers(row for epoch in epochs for row in epoch if row["source_index"] == index)
        passes = [came[at : at + len(own)] for at in range(0, len(came) - len(own) + 1, len(own))]
        assert [sorted(one) for one in passes] == [list(own)] * len(passes) != []
    repeats = [row["masked_lm_positions"] for epoch in epochs for row in epoch if numbers([row]) == [3]]
    assert len(set(map(tuple, repeats))) > 0.8 * len(repeats)


@settings(max_examples=60)
@given(st.lists(st.floats(0, 1e9), min_size=1, max_size=6).filter(any), st.integers(1, 1 << 31))
def test_any_weights_share_the_rows_to_within_one(weights, rows):
    shares = MixtureShares(("a",) * len(weights), (), tuple(weights), rows).shares([5] * len(weights))
    assert sum(shares) == rows
    assert shares == pytest.approx([rows * (weight / sum(weights)) for weight in weights], abs=1)


def test_a_source_that_gives_some_of_its_rows_gives_a_sample_in_their_order(sources, toy):
    both = turnloom.mix(sources, {"small": 1, "large": 1}, rows=14)
    recipe = turnloom.MpcBert(tokenizer=toy, max_seq_length=32, dupe_factor=2, shuffle=False)
    came = [number for number in numbers(turnloom.prepare(both, recipe)) if number in LARGE]
    assert (len(set(came)), came[:7], came[7:]) == (14, sorted(came[:7]), sorted(came[7:]))
    assert min(came[:7]) < LARGE[10] < LARGE[20] < max(came[:7])


def test_candidates_stay_together_and_come_from_their_own_source(sources, toy):
    both = turnloom.mix(sources, {"small": 1, "large": 1}, rows=168)
    rows = rows_in(turnloom.stream(both, turnloom.CrossEncoder(tokenizer=toy, negatives=2), batch_size=8))
    assert Counter(row["source_index"] for row in rows) == {0: 84, 1: 84}
    for at in range(0, len(rows), 3):
        assert [row["label_ids"] for row in rows[at : at + 3]] == [1, 0, 0]
        assert len({(row["source_index"], row["ctx_id"]) for row in rows[at : at + 3]}) == 1
    for row in rows:
        response = number_in(row["input_sents"], row["segment_ids"].index(1))
        assert response in (SMALL, LARGE)[row["source_index"]]


def test_another_weight_tokenizes_nothing_and_refuses_the_old_state(sources, recipe, monkeypatch):
    state = turnloom.stream(turnloom.mix(sources, {"small": 1, "large": 1}), recipe, batch_size=4).state_dict()
    monkeypatch.setattr("turnloom._engine.encoding._write_cache", None)
    turnloom.stream(turnloom.mix(sources, {"small": 2, "large": 2}), recipe, batch_size=4).load_state_dict(state)
    other = turnloom.stream(turnloom.mix(sources, {"small": 1, "large": 2}), recipe, batch_size=4)
    with pytest.raises(turnloom.StateError, match="weights"):
        other.load_state_dict(state)


def test_prepare_build_and_show_agree_and_list_the_sources(sources, recipe, tmp_path, cli):
    lazily = {"train": sources["large"].to_iterable_dataset(), "test": numbered_talks(range(3))}
    weights = {"irc": 3, "mine": 1}
    corpora = {"irc": sample("ubuntu-irc", split=None), "mine": lazily | {"train": sources["large"]}}
    prepared = turnloom.prepare(turnloom.mix(corpora, weights, rows=20), recipe)
    both = turnloom.mix(corpora | {"mine": lazily}, weights, rows=20)
    manifest = turnloom.build(both, recipe, tmp_path / "out", num_shards=3)
    with ThreadPoolExecutor(2) as executor:
        turnloom.build(both, recipe, tmp_path / "again", num_shards=3, executor=executor)
    assert files_of(tmp_path / "again") == files_of(tmp_path / "out")
    for split, counts in {"train": {0: 30, 1: 10}, "validation": {0: 6}, "test": {1: 6}}.items():
        written = read_output(tmp_path / "out", split)
        assert {name: values.tolist() for name, values in written.items()} == prepared[split].to_dict()
        assert Counter(written["source_index"].tolist()) == counts

    train = manifest["splits"]["train"]
    assert {name: (entry["read"], entry["written"]) for name, entry in train["sources"].items()} == {
        "irc": (17, 30),
        "mine": (30, 10),
    }
    assert train["sources"]["mine"]["skipped"] == train["skipped"] == {"left out by the mixture's weights": 20}
    assert [train["sources"][name]["counts"]["NSP targets"] for name in weights] == [30, 10]
    assert [file["name"] for file in train["sources"]["irc"]["inputs"]] == ["train.json"]
    assert [(entry["index"], entry["weight"], entry["corpus"]["name"]) for entry in manifest["sources"].values()] == [
        (0, 3, "ubuntu-irc"),
        (1, 1, None),
    ]
    card = (tmp_path / "out/README.md").read_text()
    assert "| 0 | irc | ubuntu-irc |" in card
    assert "| mine in train | 30 | 10 | 20 (left out" in card
    assert "source irc" in " ".join(cli("show", tmp_path / "out", "--rows", 4).out.split())


def test_the_card_gives_each_sources_licence(sources, recipe, tmp_path):
    licensed = {name: datasets.Dataset(rows.data) for name, rows in sources.items()}
    licensed["small"].info.license, licensed["large"].info.license = "mit", "cc-by-nc-4.0"
    turnloom.build(turnloom.mix(licensed), recipe, tmp_path)
    card = (tmp_path / "README.md").read_text()
    assert "license: other" in card
    assert "small: mit; large: cc-by-nc-4.0" in card


def test_the_command_takes_a_mixture_from_a_module(toy, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_mix.py").write_text(
        "import turnloom\nfrom support import numbered_talks\n"
        "both = turnloom.mix({'a': numbered_talks(range(2)), 'b': numbered_talks(range(3))})"
    )
    arguments = ["addressee", "--corpus", "my_mix:both", "--tokenizer", toy]
    assert "source b" in " ".join(cli("show", *arguments, "--html", "page.html").out.split())
    assert cli("build", *arguments, "-o", "out").status == 0
    assert json.loads((tmp_path / "out/manifest.json").read_text())["splits"]["train"]["written"] == 5
    assert "Leave out --data" in cli("show", *arguments, "--data", "x.json").err


def test_a_vocabulary_is_learnt_from_all_sources():
    def pairs(word):
        return rows_of({"utterances": [word, word], "label": 1, "group": 0})

    rows = turnloom.prepare(turnloom.mix({"a": pairs("tea"), "b": pairs("milk")}), turnloom.Dam(min_count=1))
    alone = turnloom.prepare(
        {"train": datasets.concatenate_datasets([pairs("tea"), pairs("milk")])}, turnloom.Dam(min_count=1)
    )
    assert rows.remove_columns("source_index").to_dict() == alone["train"].to_dict()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": {"small": 1}}, "a number for each of small, large"),
        ({"weights": [1, 2]}, "must be a dict"),
        ({"weights": {"small": -1, "large": 1}}, "from 0 up"),
        ({"weights": {"small": float("nan"), "large": 1}}, "from 0 up"),
        ({"weights": {"small": 0, "large": 0}}, "All weights are 0"),
        ({"rows": 0}, "at least 1"),
        ({"sources": {"a": "out"}}, "must be a dataset"),
        ({"sources": []}, "by name"),
    ],
)
def test_bad_arguments(arguments, message, sources):
    with pytest.raises(turnloom.SettingsError, match=message):
        turnloom.mix(**{"sources": sources} | arguments)


def test_what_cannot_be_mixed_is_refused_by_name(sources, recipe, toy):
    for other, message in [
        (sources["small"].to_iterable_dataset(), "how many rows other has"),
        ({"test": sources["small"]}, "other has a weight, but no split train"),
        (rows_of(talk(["a"], [1])), "other has a weight, but gives no rows"),
        (rows_of({"text": "a"}), "In the source other: .* needs the column"),
    ]:
        both = turnloom.mix({"large": sources["large"], "other": other}, {"large": 1, "other": 1})
        with pytest.raises(turnloom.TurnloomError, match=message):
            turnloom.stream(both, recipe, batch_size=2)
    tasks = {"a": rows_of({"sentence": "a", "label": 1}), "b": rows_of({"sentence": "b", "label": 0.5})}
    with pytest.raises(turnloom.SettingsError, match="other columns of them: label_ids"):
        turnloom.prepare(turnloom.mix(tasks), turnloom.Glue(tokenizer=toy))


def test_weights_that_do_nothing_get_a_warning(sources, recipe, caplog):
    turnloom.stream(turnloom.mix(sources, {"small": 1, "large": 1000}), recipe, batch_size=2)
    assert "of small: its weight is worth less than a row" in caplog.text
    held_out = turnloom.mix({name: {"test": rows} for name, rows in sources.items()}, {"small": 1, "large": 0})
    assert len(turnloom.stream(held_out, recipe, batch_size=1)) == 37
    assert "no split is named train" in caplog.text
