import re
import runpy
import shutil
import sys

import pytest

from support import ROOT
from trainers import tiny_encoder
from turnloom._samples import sample_folder


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_mpc_bert_from_pretraining_to_its_table(example, toy, tmp_path):
    folder = shutil.copytree(sample_folder("ubuntu-irc"), tmp_path / "data")
    shutil.copy(folder / "valid.json", folder / "test.json")
    encoder = tiny_encoder("bert", tmp_path / "encoder", toy)
    data = ["--corpus", "ubuntu-irc", "--data", folder, "--model", encoder, "--output", tmp_path]
    printed = example("mpc_bert.py", *data, "--tasks", "addressee", "response", "--epochs", 1)
    assert re.findall(r"'eval_(\w+)_loss'", printed)[-7:] == ["mlm", "nsp", "rur", "iss", "pcd", "msur", "snd"]
    rows = re.findall(r"^\| (\w+ \S+) \| ([\d.]+) \| [\d.]+ \(.+\) \| [\d.]+ \| [\d.]+ \|$", printed, re.MULTILINE)
    assert [name for name, _ in rows] == ["addressee P@1", "addressee Acc", "response R@1", "response R2@1"]
    assert [chance for _, chance in rows[2:]] == ["0.100", "0.500"]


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
