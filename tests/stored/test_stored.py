"""What earlier releases stored. The files beside this one are never regenerated."""

import json
import shutil
from pathlib import Path

import datasets
import pytest

import turnloom
from support import assert_same_arrays, read_output
from turnloom._output.manifest import Output

from . import pinning, pinning_orders, pinning_outputs

FIRST = Path(__file__).parent / "format-1"
OUTPUTS = ["parquet", "arrow", "tfrecord", "tfrecord-gzip", "torch"]
STATES = json.loads((FIRST / pinning_outputs.NAME).read_text())
PINNED = list(json.loads((FIRST / pinning.NAME).read_text()))
OF_RECIPES = sorted(path.name for path in (FIRST / "outputs").iterdir())


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_of_format_1_opens_whole(name, cli):
    assert cli("verify", FIRST / name).status == 0
    assert "row 2 of 3" in cli("show", FIRST / name).out
    found = read_output(FIRST / name)
    assert found["input_ids"].tolist() == [[2, 10, 3, 0, 0], [2, 11, 12, 3, 0], [2, 13, 3, 0, 0]]
    assert found["label_ids"].tolist() == [1, 0, 1]


@pytest.mark.parametrize("kind", ["cached", "raw", "finished"])
def test_a_state_of_format_1_goes_on_with_the_same_batch(kind, toy):
    saved = json.loads((FIRST / "states.json").read_text())
    talks = datasets.Dataset.from_list(saved["talks"])
    recipe = turnloom.MpcBert(tokenizer=toy, max_seq_length=16, original=True)
    arguments = {
        "cached": (talks, recipe),
        "raw": (talks.to_iterable_dataset(2), recipe),
        "finished": (FIRST / "parquet",),
    }
    batches = turnloom.stream(*arguments[kind], batch_size=2)
    batches.load_state_dict(saved[kind]["state"])
    assert_same_arrays(next(iter(batches)), saved[kind]["next"])


@pytest.mark.parametrize("kind", pinning.KINDS)
@pytest.mark.parametrize("name", [name for name in PINNED if name != "chat"])  # which now quotes the turn answered
def test_every_recipes_state_of_format_1_goes_on_with_the_same_batches(name, kind):
    saved = json.loads((FIRST / pinning.NAME).read_text())[name][kind]
    batches = pinning.open_stream(name, kind)
    batches.load_state_dict(saved["state"])
    assert pinning.column_hashes(batches).items() >= saved["next"].items()


@pytest.mark.parametrize("case", pinning_orders.CASES)
def test_every_orders_state_of_format_1_goes_on_with_the_same_batches(case, tmp_path, caplog):
    saved = json.loads((FIRST / pinning_orders.NAME).read_text())[case]
    if case == "packed mixture":  # whose quotes fill other packs
        assert fate(lambda: pinning_orders.open_stream(case, tmp_path), saved["state"]) == "starts again"
        assert "trained on once" in caplog.text
        return
    batches = pinning_orders.open_stream(case, tmp_path)
    batches.load_state_dict(saved["state"])
    assert pinning.column_hashes(batches).items() >= saved["next"].items()


def test_a_later_format_asks_for_an_upgrade(cli, tmp_path):
    (tmp_path / "manifest.json").write_text('{"format_version": 3}')
    assert "Upgrade turnloom" in cli("verify", tmp_path).err


def plain(batches):
    return [{name: values.tolist() for name, values in batch.items()} for batch in batches]


def fate(open_stream, state):
    """Whether the state, which is from after the first batch of epoch 1, goes on at its place or starts again."""
    whole, resumed = open_stream(), open_stream()
    whole.set_epoch(1)
    resumed.load_state_dict(state)
    expected, found = plain(whole), plain(resumed)
    assert found in (expected, expected[1:])
    return "starts again" if found == expected else "resumes"


@pytest.mark.parametrize("kind", pinning.KINDS)
@pytest.mark.parametrize("name", PINNED)
def test_under_todays_defaults_a_state_of_format_1_keeps_its_place(name, kind):
    state = json.loads((FIRST / pinning.NAME).read_text())[name][kind]["state"]
    assert fate(lambda: pinning.open_stream(name, kind, lambda recipe: recipe), state) == "resumes"


@pytest.mark.parametrize("case", STATES["switches"])
def test_a_state_that_was_saved_with_a_removed_switch_keeps_its_place(case):
    name, settings, _ = pinning_outputs.OUTPUTS[case]
    rows, recipe = pinning_outputs.rows_of(name, 3), pinning_outputs.recipe_of(name, settings)
    state = STATES["switches"][case]["state"]
    assert fate(lambda: turnloom.stream(rows, recipe, batch_size=1), state) == "resumes"
    with pytest.raises(turnloom.StateError, match="other settings"):
        turnloom.stream(rows, recipe, batch_size=1, seed=1).load_state_dict(state)


RESTARTS = {
    "dated template": "the rows have changed",
    "whatsapp": "the rows have changed",
    "table with an address": "the rows have changed",
    "ubuntu-v2 tokens": "__eou__",
    "whatsapp assistant": "the rows have changed",
}


@pytest.mark.parametrize("kind", pinning.KINDS)
@pytest.mark.parametrize("case", pinning_outputs.FILES)
def test_a_state_of_format_1_over_files_resumes_or_says_why_not(case, kind, tmp_path, caplog):
    pinning_outputs.write_files(tmp_path)
    found = fate(lambda: pinning_outputs.stream_of_file(case, kind, tmp_path), STATES["files"][case][kind]["state"])
    assert (found, "starts again" in caplog.text) == (
        ("starts again", True) if case in RESTARTS else ("resumes", False)
    )
    assert RESTARTS.get(case, "") in caplog.text


@pytest.mark.parametrize(("case", "reason"), [("whatsapp", ""), ("dated template", "one fixed date")])
def test_a_state_of_format_1_over_a_chats_windows(case, reason, tmp_path, caplog):
    pinning_outputs.write_files(tmp_path)
    messages = turnloom.load_messages("whatsapp", data_files=tmp_path / "chat.txt", split="train")
    windows = turnloom.cut(messages.map(lambda _: {"has_links": True, "starts_thread": True}), linked_only=False)
    recipe = pinning_outputs.recipe_of(*pinning_outputs.FILES[case][3:])
    found = fate(lambda: turnloom.stream(windows, recipe, batch_size=1), STATES["files"][case]["cached"]["state"])
    assert (found, reason in caplog.text) == ("starts again" if reason else "resumes", True)


@pytest.mark.parametrize("case", STATES["outputs"])
def test_a_state_of_format_1_over_an_output_resumes_where_the_order_is_the_same(case, caplog):
    saved, batches = STATES["outputs"][case], turnloom.stream(FIRST / "outputs" / case, batch_size=1)
    batches.load_state_dict(saved["state"])
    if case in ("long", "mixture"):  # of several blocks, or shards
        assert ("another order" in caplog.text, batches.epoch, len(list(batches))) == (True, 1, len(batches))
    else:
        assert pinning.column_hashes(batches).items() >= saved["next"].items()


def test_a_place_in_a_later_block_and_an_epochs_end_are_kept():
    batches = turnloom.stream(FIRST / "outputs/long", batch_size=4150, shuffle=False)
    batches.load_state_dict(STATES["unshuffled"]["state"])
    assert [batch["label_ids"].tolist() for batch in batches] == [list(range(4150, pinning_outputs.LONG_ROWS))]
    batches = turnloom.stream(FIRST / "outputs/long", batch_size=1)
    batches.load_state_dict(STATES["outputs"]["long"]["state"] | {"block": 1, "row": pinning_outputs.LONG_ROWS - 4096})
    assert (list(batches), batches.epoch) == ([], 2)


@pytest.mark.parametrize("case", OF_RECIPES)
def test_every_recipes_output_of_format_1_is_shown_by_its_recipe(case, cli, tmp_path):
    out = FIRST / "outputs" / case
    assert cli("verify", out).status == 0
    shown = cli("show", out, "--html", tmp_path / "page.html")
    stored = [column["name"] for column in Output.at(out).manifest["splits"]["train"]["columns"]]
    assert (shown.status, f"\n{stored[0]} " in shown.out and "[" in shown.out.split(f"\n{stored[0]} ")[1][:30]) == (
        0,
        False,
    )


@pytest.mark.parametrize("case", OF_RECIPES)
def test_masks_that_the_earliest_manifests_lack_are_those_that_later_ones_list(case, tmp_path):
    manifest = json.loads((FIRST / "outputs" / case / "manifest.json").read_text())
    split = manifest["splits"]["train"]
    listed = {key: split.pop(key) for key in ("masks", "unit")}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    found = Output.at(tmp_path).manifest["splits"]["train"]
    assert found["packed"] or {key: found[key] for key in listed} == listed  # packing came after masks


def test_an_output_of_format_1_runs_again_with_its_rows(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pinning_outputs.write_files(tmp_path)
    old = shutil.copytree(FIRST / "outputs/table", tmp_path / "old")
    job = cli("run", old, "--print").out
    assert all(words in job for words in ("original: true", "- none\n      - email\n      - url"))
    (tmp_path / "job.yaml").write_text(job.replace("TokenizersBackend", "old/tokenizer"))
    assert cli("run", "job.yaml", "-o", "new").status == 0
    assert_same_arrays(read_output("new"), read_output(old))


def test_packed_rows_of_format_1_get_their_mask():
    batch = next(iter(turnloom.stream(FIRST / "outputs/chat-packed", batch_size=1)))
    assert batch["attention_mask"].shape == (1, 1, *[batch["input_ids"].shape[1]] * 2)
