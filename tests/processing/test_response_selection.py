import gzip
import logging
import random
import struct

import numpy as np
import pytest

import turnloom
from support import assert_same_arrays, read_output, rows_of
from turnloom import Dam, Ioi

WORDS = ["a", "b", "c", "é"]  # ids 2 to 5


def candidates(*turn_lists):
    return rows_of(*({"utterances": turns, "label": at % 2, "group": at // 2} for at, turns in enumerate(turn_lists)))


def first_row(recipe, turns):
    return turnloom.prepare(candidates(turns), recipe)[0]


def test_ioi_puts_the_last_turns_and_words_at_the_end():
    recipe = Ioi(vocabulary=WORDS, max_turn=3, max_utterance_len=2)
    assert first_row(recipe, ["a b c", " é\u3000zz ", "c"]) == {
        "context": [[0, 0], [3, 4], [5, 1]],
        "context_len": [0, 2, 2],
        "turn": 2,
        "response": [4, 0],
        "response_len": 1,
        "y_label": 0,
        "group": 0,
    }


def test_where_ioi_differs_from_the_original():
    assert first_row(Ioi(vocabulary=WORDS), ["a", "zz <pad>"])["response"][:3] == [1, 1, 0]
    assert first_row(Ioi(vocabulary=WORDS, max_turn=12), ["a"] * 15)["turn"] == 12
    assert first_row(Ioi(vocabulary=WORDS), ["a", ""])["response_len"] == 0
    assert first_row(Ioi(vocabulary=WORDS), ["a"])["turn"] == 0


@pytest.mark.parametrize(
    ("turn_cut", "term_cut", "turns"),
    [("tail", "tail", [[4, 1], [5, 0]]), ("head", "tail", [[2, 0], [4, 1]]), ("tail", "head", [[3, 4], [5, 0]])],
)
def test_dam_cuts_turns_and_words_apart(turn_cut, term_cut, turns):
    recipe = Dam(vocabulary=WORDS, max_turn_num=2, max_turn_len=2, turn_cut_type=turn_cut, term_cut_type=term_cut)
    assert first_row(recipe, ["a", "b c zz", "é", "a"])["turns"] == turns


def test_a_vocabulary_is_counted_in_the_training_split_only(tmp_path):
    data = {"train": candidates(["b a", "c b"]), "test": candidates(["zz zz", "c"])}
    manifest = turnloom.build(data, Dam(), tmp_path)
    assert (tmp_path / "vocabulary.txt").read_text().split() == ["<pad>", "<unk>", "b", "a", "c"]
    assert manifest["splits"]["test"]["counts"] == {"unknown words": 2, "words": 3}
    for recipe in (Dam().fit(data["train"]), Dam(vocabulary=tmp_path / "vocabulary.txt")):
        assert turnloom.prepare(data["test"], recipe)[0]["response"][0] == 4
    assert Dam(min_count=2).fit(data["train"].to_iterable_dataset()).vocabulary == ("b",)
    for alone in (data["train"], {"test": data["test"]}):
        with pytest.raises(turnloom.SettingsError, match=r"recipe\.fit\(train\)"):
            turnloom.prepare(alone, Dam())


VECTOR_FILES = {
    "word2vec": "2 2\na 1 2\né 3 -4.5 \n".encode(),
    "windows": "\ufeff2 2\r\na 1 2\r\né 3 -4.5\r\n\r\n".encode(),
    "glove": "a 1 2\né 3 -4.5".encode(),
    "binary": b"2 2\na " + struct.pack("<2f", 1, 2) + "\né ".encode() + struct.pack("<2f", 3, -4.5),
    "gzip": gzip.compress("a 1 2\né 3 -4.5\n".encode()),
}


@pytest.mark.parametrize("kind", VECTOR_FILES)
def test_vectors_give_the_vocabulary_and_the_matrix(kind, tmp_path):
    (tmp_path / "vectors").write_bytes(VECTOR_FILES[kind])
    turnloom.build(candidates(["a", "é"]), Ioi(vectors=tmp_path / "vectors"), tmp_path / "out")
    assert np.load(tmp_path / "out/embeddings.npy").tolist() == [[0, 0], [0, 0], [1, 2], [3, -4.5]]
    assert read_output(tmp_path / "out")["response"][0, 0] == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"2 2\na 1 2\nb 3\n", "line 3: expected a word and 2 numbers"),
        (b"a 1 2\nb 3 4 5\n", "line 2: expected a word and 2 numbers"),
        (b"3 2\na 1 2\n", "3 vectors are announced"),
        (VECTOR_FILES["binary"][:-2], "cut off or damaged at vector 2"),
    ],
)
def test_bad_vectors_are_named(content, message, tmp_path):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(turnloom.InputError, match=message):
        first_row(Ioi(vectors=tmp_path / "vectors"), ["a", "b"])


def test_words_that_are_not_utf8_or_have_spaces_keep_their_rows(tmp_path, caplog):
    (tmp_path / "vectors").write_bytes(b"\xe9 1 2\n\xe8 1 2\n. . . 1 2\nb 3 4\n")
    with caplog.at_level(logging.WARNING, "turnloom"):
        assert first_row(Ioi(vectors=tmp_path / "vectors"), ["a", "b"])["response"][0] == 5
    assert caplog.text.count("not valid UTF-8") == 1


@pytest.mark.parametrize("recipe", ["ioi", "dam"])
def test_the_expected_arrays_are_reproduced(recipe, shared, cli, tmp_path):
    folder = shared / "expected/response"
    files = ["--data", folder / "train.txt", "--vectors", folder / "vectors.txt"]
    assert cli("build", recipe, "--original", *files, "--format", "tfrecord", "-o", tmp_path).status == 0
    expected, found = np.load(folder / f"{recipe}.npz"), read_output(tmp_path)
    assert_same_arrays({name: found[name] for name in expected}, expected)


def write_random_corpus(folder, seed):
    rng = random.Random(seed)
    words = [f"w{number}" for number in range(30)] + ["<unk>", '"', "'s"]

    def turn(least):
        return rng.choice([" ", "  "]).join(rng.choices(words, k=rng.choice([least, 3, 49, 50, 51, 70])))

    lines = ["\t".join([rng.choice("01"), *(turn(0) for _ in range(rng.randint(1, 14))), turn(1)]) for _ in range(60)]
    (folder / "train.txt").write_text("\n".join(lines) + "\n")
    known = rng.choices(words[:25], k=30)  # some twice
    (folder / "vectors.txt").write_text(f"{len(known)} 2\n" + "".join(f"{word} 0.5 -1\n" for word in known))
    return turnloom.load_dataset("ubuntu-v1", data_files=folder / "train.txt", split="train")


@pytest.mark.parametrize("seed", range(4))
def test_random_inputs_give_the_originals_arrays(seed, original, tmp_path):
    import tensorflow as tf

    rows, vectors = write_random_corpus(tmp_path, seed), tmp_path / "vectors.txt"
    original.run("dam", tmp_path / "train.txt", tmp_path / "dam.npz", vectors=vectors)
    expected, found = np.load(tmp_path / "dam.npz"), turnloom.prepare(rows, Dam(vectors=vectors)).to_dict()
    assert_same_arrays({name: found[name] for name in expected}, expected)

    # IoI's own parser reads its records and ours alike.
    original.run("ioi", tmp_path / "train.txt", tmp_path / "theirs", vectors=vectors)
    turnloom.build(rows, Ioi(vectors=vectors, original=True), tmp_path / "out", "tfrecord")
    parser = original.load("ioi", tensorflow=tf.compat.v1).get_record_parser(Ioi)
    theirs, ours = (
        next(tf.data.TFRecordDataset(str(path)).map(parser).batch(100).as_numpy_iterator())
        for path in (tmp_path / "theirs", *tmp_path.glob("out/data/*"))
    )
    assert len(ours[0]) == 60
    assert_same_arrays(dict(enumerate(ours)), dict(enumerate(theirs)))
