import html
import json
import os
import shutil
import socket
from pathlib import Path

import datasets
import pytest
import yaml
from huggingface_hub import DatasetCard
from markdown_it import MarkdownIt

import turnloom
from support import ROOT, run_python, sample
from turnloom._output.hub_card import merged_card
from turnloom._samples import sample_folder


def test_against_a_mock_of_the_hub(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"http://127.0.0.1:{free.getsockname()[1]}"
    hub = {"HF_ENDPOINT": address, "HF_TOKEN": "hf_dummy", "HF_HOME": str(tmp_path / "home"), "HF_HUB_DISABLE_XET": "1"}
    cases = Path(__file__).with_name("hub_cases.py")
    done = run_python("-m", "pytest", cases, "-q", "--basetemp", tmp_path / "cases", env=os.environ | hub, cwd=ROOT)
    assert " passed" in done.stdout


@pytest.mark.parametrize(
    ("licence", "listed", "words"),
    [
        ("Free for *research*: ask us.", "other", "Free for \\*research\\*: ask us."),
        ("CC BY 4.0", "cc-by-4.0", "CC BY"),
    ],
)
def test_a_card_has_a_listed_licence_id_and_the_words_in_its_body(licence, listed, words, toy, tmp_path):
    rows = datasets.Dataset.from_list([{"sentence": "a"}], info=datasets.DatasetInfo(license=licence))
    manifest = turnloom.build(rows, turnloom.Glue(tokenizer=toy), tmp_path)
    for card in map(DatasetCard, [(tmp_path / "README.md").read_text(), merged_card("", "glue", manifest, [])]):
        assert card.data.license == listed
        assert card.data.get("license_name") == ("free-for-research-ask-us" if listed == "other" else None)
        assert words in card.text


@pytest.mark.parametrize("setting", ["![x](p.png)", "*a* _b_ `c` ~~d~~ [e][f] <b>g</b> &amp; h|i \\ $j$ k_l"])
def test_a_setting_is_text_in_the_card(setting, tmp_path):
    turnloom.build(sample("ubuntu-irc"), turnloom.Chat(style="messages", system_prompt=setting), tmp_path)
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render((tmp_path / "README.md").read_text())
    assert f"<td>{html.escape(json.dumps(setting))}</td>" in page


def test_the_owners_part_of_a_card_is_kept_and_a_stale_schema_is_not(toy, tmp_path):
    manifest = turnloom.build(sample("glue/mrpc"), turnloom.Glue(tokenizer=toy), tmp_path)
    theirs = "---\npretty_name: Ours\ndataset_info:\n- config_name: glue\n- config_name: other\n---\nOur words.\n"
    card = merged_card(theirs, "glue", manifest, []) + "More words.\n"
    assert merged_card(card, "glue", manifest, []) == card
    metadata = yaml.safe_load(card.split("---\n")[1])
    assert (metadata["pretty_name"], metadata["dataset_info"]) == ("Ours", [{"config_name": "other"}])
    assert "Our words." in card


def test_a_damaged_output_is_not_pushed(toy, tmp_path):
    turnloom.build(sample("glue/mrpc"), turnloom.Glue(tokenizer=toy), tmp_path)
    next(tmp_path.glob("data/*")).unlink()
    with pytest.raises(turnloom.OutputError, match="is missing"):
        turnloom.push(tmp_path, "me/rows")


def test_register_opens_the_corpora_to_stock_load_dataset(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.load, "_PACKAGED_DATASETS_MODULES", dict(datasets.load._PACKAGED_DATASETS_MODULES))
    turnloom.register()
    path, expected = str(sample_folder("focus") / "train_focus.json"), sample("focus").to_list()
    for streaming in (False, True):
        assert (
            list(datasets.load_dataset("turnloom/focus", data_files=path, split="train", streaming=streaming))
            == expected
        )
    pairs = datasets.load_dataset("turnloom/glue", "mrpc", data_dir=str(sample_folder("glue/mrpc")), limit=5)
    assert pairs.num_rows == {"train": 5, "validation": 4}
    monkeypatch.chdir(tmp_path)
    shutil.copy(path, tmp_path)
    with pytest.raises(turnloom.SettingsError, match="needs data_files or data_dir"):
        datasets.load_dataset("turnloom/focus")
    assert len(datasets.load_dataset("turnloom/focus", data_files="train_focus.json", split="train")) == len(expected)
    monkeypatch.setattr(datasets.load, "_PACKAGED_DATASETS_MODULES", {"json": "changed"})
    with pytest.raises(turnloom.TurnloomError, match=r"Use turnloom\.load_dataset"):
        turnloom.register()
