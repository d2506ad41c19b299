import pickle
import pickletools
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import turnloom
from support import assert_same_arrays, sample
from turnloom._samples import sample_folder
from turnloom.compat import _pickles, dam, ioi


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ubuntu():
    folder = Path(shutil.copytree(sample_folder("ubuntu-v1"), "data/ubuntu"))
    shutil.copy(folder / "valid.txt", folder / "test.txt")
    (folder / "ubuntu.200d.word2vec").write_text("3 2\nthe 0.1 0.2\ni 1 2\na -1 1e-3\n")
    return folder


def records(rows, recipe):
    turnloom.build(rows, recipe, "expected", "tfrecord", overwrite=True)
    return next(Path("expected/data").iterdir()).read_bytes()


@pytest.mark.parametrize(
    ("flag", "lower"), [("--do_lower_case", True), ("--nodo_lower_case", False), ("--do_lower_case=False", False)]
)
def test_mpc_bert(flag, lower, cli, toy):
    shutil.copytree(sample_folder("ubuntu-irc"), "data/ijcai2019")
    train = Path("data/ijcai2019/train.json")
    train.write_text(train.read_text().replace(" i ", " I "))
    Path("uncased_L-12_H-768_A-12").mkdir()
    shutil.copy(toy, "uncased_L-12_H-768_A-12")
    assert cli("compat", "mpc-bert", flag, "--dupe_factor=2", "--random_seed", 7, "--masked_lm_prob=0.2").status == 0
    recipe = turnloom.MpcBert(
        tokenizer=toy, do_lower_case=lower, dupe_factor=2, seed=7, masked_lm_prob=0.2, original=True
    )
    rows = turnloom.load_dataset("ubuntu-irc", data_files=train)
    assert Path("data/pretraining_data.tfrecord").read_bytes() == records(rows, recipe)
    assert cli("compat", "mpc-bert", f"--output_file={train}").status == 2


@pytest.mark.parametrize("opening", ["# Settings", '"""Two\nlines."""'])
def test_texar(opening, cli):
    folder = Path(shutil.copytree(sample_folder("glue/mrpc"), "data/MRPC"))
    assert "no file for test" in cli("compat", "texar").err
    (folder / "test.tsv").write_text("index\t#1 ID\t#2 ID\t#1 String\t#2 String\n0\t1\t2\ta\tb\n")
    Path("config_data.py").write_text(f"{opening}\nnum_classes = 9\nbatch = 32\nmax_seq_length = 1\n")
    assert cli("compat", "texar", "--task=MRPC", "--max_seq_length=32").status == 0
    assert sorted(path.name for path in folder.glob("*_record")) == [
        "eval.tf_record",
        "predict.tf_record",
        "train.tf_record",
    ]
    assert (folder / "eval.tf_record").read_bytes() == records(
        sample("glue/mrpc", split="validation"), turnloom.Glue(max_seq_length=32)
    )
    assert (
        Path("config_data.py").read_text()
        == f"{opening}\nmax_seq_length = 32\nnum_classes = 2\nnum_train_data = 12\nbatch = 32\n"
    )


@pytest.mark.parametrize(("task", "folder"), [("MNLI", "MNLI"), ("COLA", "CoLA"), ("XNLI", "XNLI")])
def test_texar_on_real_files(task, folder, shared, cli):
    Path("data").mkdir()
    Path("data", folder).symlink_to(shared / "data/glue" / folder)
    assert cli("compat", "texar", f"--task={task}", "--tfrecord_output_dir=out").status == 0
    assert [path.stat().st_size > 0 for path in Path("out").iterdir()] == [True] * 3


def test_ioi(ubuntu, cli):
    assert cli("compat", "ioi").status == 0
    assert pickle.loads((ubuntu / "word_dict.pkl").read_bytes()) == {"<pad>": 0, "<unk>": 1, "the": 2, "i": 3, "a": 4}
    assert pickle.loads((ubuntu / "word_emb_matrix.pkl").read_bytes()) == [
        [0, 0],
        [0, 0],
        [0.1, 0.2],
        [1, 2],
        [-1, 1e-3],
    ]
    parser = ioi.get_record_parser(SimpleNamespace(max_turn=10, max_utterance_len=50))
    names = ["context", "context_len", "response", "response_len", "turn", "y_label"]
    for name, split in [("train", "train"), ("valid", "validation"), ("test", "validation")]:
        recipe = turnloom.Ioi(vectors=ubuntu / "ubuntu.200d.word2vec", shuffle=name == "train", original=True)
        expected = turnloom.prepare(sample("ubuntu-v1", split=split), recipe).select_columns(names).to_dict()
        (batch,) = ioi.get_batch_dataset(str(ubuntu / f"{name}.tfrecords"), parser, 100, 1, 10, is_test=True)
        assert_same_arrays(dict(zip(names, batch, strict=True)), expected)
        assert [tensor.dtype.name for tensor in batch] == ["int32"] * 3 + ["int64"] * 3
    endless = ioi.get_batch_dataset(str(ubuntu / "test.tfrecords"), parser, 100, 1, 10)
    assert next(iter(endless))[0].shape == (100, 10, 50)
    assert "--emb_size" in cli("compat", "ioi", "--emb_size=200").err


@pytest.mark.parametrize("has_vectors", [True, False])
def test_dam(has_vectors, ubuntu, cli):
    vectors = ubuntu / "ubuntu.200d.word2vec" if has_vectors else (ubuntu / "ubuntu.200d.word2vec").unlink()
    done = cli("compat", "dam")
    lines = (ubuntu / "word2id").read_text().splitlines()
    end = int(lines[-1])
    assert (lines[4:6], lines[-2], f'"_EOS_" to {end}' in done.err) == (["the", "2"], "_EOS_", True)
    assert np.shape(pickle.loads((ubuntu / "word_embedding.pkl").read_bytes())) == (end + 1, 2 if has_vectors else 200)
    for name in ("data.pkl", "word_embedding.pkl"):  # Python 2 reads protocol 2, and these need no module
        codes = [code for code, _, _ in pickletools.genops((ubuntu / name).read_bytes())]
        assert max(code.proto for code in codes) == 2
        assert "GLOBAL" not in {code.name for code in codes}

    train, _, _ = pickle.loads((ubuntu / "data.pkl").read_bytes())
    conf = {"batch_size": 32, "max_turn_num": 10, "max_turn_len": 50, "_EOS_": end}
    expected = turnloom.prepare(sample("ubuntu-v1", split=None), turnloom.Dam(vectors=vectors))["train"].to_dict()
    assert dam.build_one_batch_dict(train, 0, conf) | {"group": expected["group"]} == expected
    from_ids = turnloom.load_dataset("dam-ids", data_files=ubuntu / "data.pkl", eos_id=end, split="train")
    assert turnloom.prepare(from_ids, turnloom.Dam()).to_dict() == expected


@pytest.mark.parametrize("size", [0, 1, 1000, 2001])
def test_a_list_pickled_in_pieces_is_the_same_list(size):
    with Path("list.pkl").open("wb") as sink:
        _pickles.dump([{"rows": ([n] for n in range(size))}, "end"], sink)
    assert pickle.loads(Path("list.pkl").read_bytes()) == [{"rows": [[n] for n in range(size)]}, "end"]
