import re
import runpy
import shutil
import sys

import pytest

from support import ROOT
from turnloom._samples import sample_folder


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.syspath_prepend(ROOT / "examples")
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_mpc_bert_from_pretraining_to_its_table(example, tmp_path):
    folder = shutil.copytree(sample_folder("ubuntu-irc"), tmp_path / "data")
    shutil.copy(folder / "valid.json", folder / "test.json")
    data = ["--corpus", "ubuntu-irc", "--data", folder, "--batch-size", 8]
    printed = example("pretrain_mpc_bert.py", *data, "--output", tmp_path / "pre")
    losses = printed.splitlines()[-1]
    assert re.findall(r"(\w+) \d", losses) == ["MLM", "NSP", "RUR", "ISS", "PCD", "MSUR", "SND"]
    assert example("pretrain_mpc_bert.py", *data, "--output", tmp_path / "pre").splitlines()[-1] == losses

    printed = example(
        "finetune_mpc_bert.py", *data, "--pretrained", tmp_path / "pre", "--output", tmp_path, "--epochs", 0.2
    )
    rows = re.findall(r"^\| (\w+ \S+) \| ([\d.]+) \| [\d.]+ \(.+\) \| [\d.]+ \| [\d.]+ \|$", printed, re.MULTILINE)
    assert [name for name, _ in rows] == [
        "addressee P@1",
        "addressee Acc",
        "speaker P@1",
        "response R@1",
        "response R2@1",
    ]
    assert [chance for _, chance in rows[3:]] == ["0.100", "0.500"]


def test_a_chat_model_from_an_export(example, tmp_path):
    (tmp_path / "chat.txt").write_text("13.03.24, 09:01 - Ola: Tea?\n13.03.24, 09:02 - Pia: Always.\n")
    data = ["--corpus", "whatsapp", "--data", tmp_path / "chat.txt", "--assistant", "Pia", "--output", tmp_path / "out"]
    printed = example("finetune_chat.py", *data, "--epochs", 1, "--ask", "Tea?")
    assert re.search(r"training loss: \d.*\nreply: ", printed)
    assert (tmp_path / "out" / "model.safetensors").exists()


def test_fine_tuning(example, tmp_path):
    printed = example("finetune_mrpc.py", "--data", sample_folder("glue/mrpc"), "--epochs", 1, "--output", tmp_path)
    assert re.search(r"validation accuracy: [01]\.\d+", printed)
    assert (tmp_path / "model.safetensors").exists()
