"""However a file is cut, and whether Arrow or Python reads a part, the result is that of one pass."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from support import sample
from turnloom._cache.provenance import Provenance
from turnloom.builders import FocusBuilder, UbuntuIrcBuilder, UbuntuV1Builder

RECORD = {
    "context": ["a é", "b 1"],
    "ctx_spk": [1, 2],
    "ctx_adr": [-1, 1],
    "relation_at": [[1, 0]],
    "answer": "c",
    "ans_spk": 1,
    "ans_adr": 2,
    "ans_idx": 1,
}
CHANGES = [
    *(
        {"relation_at": links}
        for links in ([], [[1, 1]], [[1, 0], [1, -1]], [[2, 0]], [[0, 1]], [[1]], [[3, 0]], [None])
    ),
    *({"ctx_spk": speakers} for speakers in ([1], [0, 1], [1.0, 2], ["1", 2], [True, 2], [1, 2**31])),
    *({"answer": text} for text in (None, 7, "\ud800", "\udc00", "", "\0\U0001f600")),
    *({"ans_idx": index} for index in (-1, 2, -2, 3)),
    {"ans_adr": 0},
    {"context": [], "ctx_spk": [], "ctx_adr": [], "relation_at": [], "ans_idx": -1},
    {"other": {"any": [1, "thing"]}},
]
PLAIN = json.dumps(RECORD, ensure_ascii=False).encode()
JSON_LINES = [
    *(json.dumps(RECORD | change).encode() for change in CHANGES),
    *(b"", PLAIN[:30], PLAIN + PLAIN, PLAIN + b"\r", b"\xef\xbb\xbf" + PLAIN, PLAIN.replace(b"\xc3\xa9", b"\xe9")),
    *(json.dumps(RECORD, indent=1).encode(), PLAIN.replace(b'"answer"', b'"Answer"'), b"[" + PLAIN + b"]", b"{}"),
]
ROWS = [b"1\ta b\tc\td", b"0\ta b\tc\te \xc3\xa9", b"1\ta b\tf"]
TABLE_LINES = [
    *(
        b"",
        b" ",
        b"1",
        b"1\t",
        b"1\tr",
        b"0\t\tr",
        b"2\ta\tb",
        b"1.0\ta b\tc\td",
        b"10\ta\tb",
        b"\t\t",
        b"1\ta\x08\tb\0",
    ),
    *(b"1\ta b\tc\td\r", b"1\ta\rb\tc", b"1\t\xe9\tb", b"\xef\xbb\xbf0\ta b\tg", b"\x1a"),
]
TALK = json.dumps({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b é"}]}).encode()
TALK_LINES = [b"", TALK[:30], TALK + TALK, b'{"data": [' + TALK + b"]}", b'{"messages": 1}', b'["a", "b"]', b"\xe9"]
ROUND = {
    "persona_grounding": [True, False],
    "persona_candidate": ["p", "q"],
    "knowledge_candidates": ["k", 'l"}, {"dialogID"'],
    "knowledge_answer_index": 1,
}
FIRST, SECOND = ROUND | {"dialogue1": ["a", "b é"]}, ROUND | {"dialogue2": ["a", "b", "c"]}
DIALOGUE = {"dialogID": "d", "landmark_link": "l", "persona": ["p"], "knowledge": [], "utterance": [FIRST, SECOND]}
ROUND_CHANGES = [
    *({"dialogue2": turns} for turns in (None, ["a", "b"], ["a", "b", None], [*"abcd"], [*"abcde"], ["a", "b", 3])),
    *({"persona_grounding": flags} for flags in (None, [1, 0], [True], [True, None])),
    *({"knowledge_answer_index": index} for index in (None, -1, -2, 2, "1", 1.5)),
    {"persona_candidate": [*"abcdef"], "persona_grounding": [False] * 5},
    {"dialogue1": ["again"]},
]
DIALOGUE_CHANGES = [
    *({"utterance": [FIRST, SECOND | change]} for change in ROUND_CHANGES),
    *({"utterance": rounds} for rounds in (None, [], [None], [SECOND], [FIRST] * 17)),
    *({"dialogID": name} for name in (None, 7, "\ud800")),
    {"landmark_link": None},
    {"other": [{"dialogID": 1}, {"dialogID": 2}, {"dialogID": 3}]},
]
ONE = json.dumps(DIALOGUE, ensure_ascii=False).encode()
PRETTY = json.dumps(DIALOGUE, indent="\t").encode()
ENTRIES = [
    *(json.dumps(DIALOGUE | change).encode() for change in DIALOGUE_CHANGES),
    *(b"", b"null", ONE[:40], ONE + ONE, ONE + b"{}", ONE + b" null", ONE.replace(b"\xc3\xa9", b"\xe9")),
    json.dumps(dict(reversed(DIALOGUE.items()))).encode(),
    ONE + b'], "others": [' + ONE,
]
AROUND_LISTS = [
    (b"[", b"]"),
    (b'\xef\xbb\xbf{\r\n"version": 2, "data": [\r\n', b"\r\n]\r\n}\r\n"),
    *((b'{"data": [', end) for end in (b"]}", b",]}", b",", b"", b"]", b"]}]", b'], "n": 3}', b"]}" + ONE)),
    *((start, b"]}") for start in (b'{"others": [', b'{"data": [[', b'{"data": [1, ', b'{"a": {"data": [', b"[")),
]


def outcome(corpus, path, **options):
    try:
        rows = turnloom.load_dataset(
            corpus, data_files=path, split="train", cache_dir=tempfile.mkdtemp(dir=path.parent), **options
        )
    except turnloom.InputError as error:
        return str(error)
    provenance = Provenance.of(rows)
    return rows.to_dict(), provenance.counts().by_kind(), list(provenance.skipped_records())


@pytest.mark.parametrize(
    ("corpus", "usual", "odd"), [("ubuntu-irc", [PLAIN], JSON_LINES), ("ubuntu-v1", ROWS, TABLE_LINES)]
)
@settings(max_examples=25)
@given(data=st.data())
def test_any_cut_gives_the_result_of_one_pass(corpus, usual, odd, data):
    lines = data.draw(st.lists(st.sampled_from(usual) | st.sampled_from(odd), min_size=3, max_size=12))
    on_error, size = data.draw(st.sampled_from(["skip", "stop"])), data.draw(st.sampled_from([1, 30, 400]))
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr("turnloom._io.parts.PART_BYTES", size)
        path = Path(folder, "train.txt")
        path.write_bytes(b"\n".join([usual[0], *lines]) + data.draw(st.sampled_from([b"", b"\n", b"\n\n"])))
        assert outcome(corpus, path, on_error=on_error) == outcome(corpus, path, on_error=on_error, limit=99)


@pytest.mark.parametrize(
    ("corpus", "usual", "odd"),
    [("ubuntu-irc", PLAIN, JSON_LINES), ("ubuntu-v1", ROWS[0], TABLE_LINES), ("conversations", TALK, TALK_LINES)],
)
def test_each_odd_line_in_a_part_of_its_own(corpus, usual, odd, tmp_path, monkeypatch):
    monkeypatch.setattr("turnloom._io.parts.PART_BYTES", 1)
    path = tmp_path / "train.txt"
    path.write_bytes(b"".join(usual + b"\n" + line + b"\n" for line in odd))
    in_parts = outcome(corpus, path, on_error="skip")
    assert in_parts == outcome(corpus, path, on_error="skip", limit=999)
    assert in_parts[2]


@pytest.mark.parametrize("size", [1, 10_000])
def test_a_list_in_parts_gives_the_result_of_one_pass(size, tmp_path, monkeypatch):
    monkeypatch.setattr("turnloom._io.parts.PART_BYTES", size)
    path, found = tmp_path / "train.json", []
    for (start, end), entry in [*((AROUND_LISTS[2], odd) for odd in ENTRIES), *((ends, ONE) for ends in AROUND_LISTS)]:
        path.write_bytes(start + b",\n".join([PRETTY, ONE, entry, ONE, PRETTY]) + end)
        found.append(outcome("focus", path, on_error="skip"))
        assert found[-1] == outcome("focus", path, on_error="skip", limit=99), (start, entry, end)
    assert {len(result[0]["id"]) for result in found if isinstance(result, tuple)} >= {3, 4, 5, 6}


@pytest.mark.parametrize(("start", "end"), AROUND_LISTS[:3])
def test_a_plain_list_needs_no_python_however_it_is_laid_out(start, end, tmp_path, monkeypatch):
    monkeypatch.setattr("turnloom._io.parts.PART_BYTES", 600)
    monkeypatch.setattr(FocusBuilder, "read", None)
    (tmp_path / "train.json").write_bytes(start + b" ,\r\n".join([PRETTY, ONE] * 3) + end)
    with ThreadPoolExecutor(2) as executor:
        rows = outcome("focus", tmp_path / "train.json", executor=executor)[0]
    assert rows["utterances"] == [["a", "b", "c"]] * 6


def test_an_error_names_its_line_in_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr("turnloom._io.parts.PART_BYTES", 1)
    (tmp_path / "train.txt").write_bytes(b"1\ta\tb\n" * 40 + b"7\ta\tb\n")
    with ThreadPoolExecutor(2) as executor:
        error = outcome("ubuntu-v1", tmp_path / "train.txt", executor=executor)
    assert error.endswith("train.txt, line 41: label '7' is not one of 0, 1. Fix the line, or pass --on-error skip.")


@pytest.mark.parametrize("builder", [FocusBuilder, UbuntuIrcBuilder, UbuntuV1Builder])
def test_plain_files_need_no_python_for_each_row(builder, tmp_path, monkeypatch):
    expected = list(sample(builder.corpus, streaming=True))
    monkeypatch.setattr(next(base for base in builder.__mro__ if "read" in vars(base)), "read", None)
    assert sample(builder.corpus, cache_dir=tmp_path).to_list() == expected


def test_a_subclass_still_reads_each_record(tmp_path):
    class Shouting(UbuntuV1Builder):
        def read(self, reader):
            return (row | {"utterances": [text.upper() for text in row["utterances"]]} for row in super().read(reader))

    (tmp_path / "train.txt").write_bytes(ROWS[2])
    assert turnloom.load_dataset(Shouting, data_dir=tmp_path)["train"][0]["utterances"] == ["A B", "F"]


def test_so_does_one_of_a_corpus_with_companion_files_and_one_of_a_chat_is_refused(tmp_path):
    class Last(turnloom.builders.DailyDialogBuilder):
        def read(self, reader):
            return list(super().read(reader))[-1:]

    class Silent(turnloom.builders.WhatsAppBuilder):
        def read(self, reader):
            return []

    (tmp_path / "dialogues_train.txt").write_text("a __eou__ b __eou__ c __eou__\n")
    (tmp_path / "dialogues_act_train.txt").write_text("1 2 3\n")
    assert turnloom.load_dataset(Last, data_dir=tmp_path)["train"]["acts"] == [[1, 2, 3]]
    with pytest.raises(turnloom.SettingsError, match="load_messages"):
        turnloom.load_dataset(Silent, data_dir=tmp_path)
