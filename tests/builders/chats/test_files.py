"""Files as people have them give the rows of their clean twins, or a message that names the cause."""

import bz2
import gzip
import json
import lzma
import shutil

import pyarrow as pa
import pytest

from turnloom.builders import _CORPORA
from turnloom.builders._base.cards import describe
from turnloom.errors import InputError

from .fixtures import JSON_CORPORA, TALK, as_lines, irc_texts, read, records, stream, without_source, write, write_irc

IRC = "irc-disentanglement"
CORPORA = [IRC, *JSON_CORPORA]
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").rstrip("\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "gz": lambda text: gzip.compress(text.encode()),
    "bz2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zst": lambda text: pa.compress(text.encode(), "zstd", asbytes=True),
}


def saved(corpus, folder, save=str, talk=TALK):
    if corpus == IRC:
        return write_irc(folder, *map(save, irc_texts(talk)))
    return write(folder / "chat.json", save(as_lines(records(corpus, talk)))).parent


@pytest.mark.parametrize("corpus", CORPORA)
def test_saved_in_other_ways(tmp_path, corpus):
    clean = without_source(stream(corpus, saved(corpus, tmp_path / "wrap" / "clean")))
    assert clean[-1]["utterances"] == [text for _, text, _ in TALK]
    assert [clean[-1][name] for name in ("speakers", "addressees", "reply_to")] == [[1, 2, 3], [-1, 1, 1], [-1, 0, 0]]
    for name, save in SAVED.items():
        assert without_source(stream(corpus, saved(corpus, tmp_path / name, save))) == clean, name
    windows = saved(corpus, tmp_path / "cp1252", lambda text: text.encode("cp1252"))
    assert without_source(stream(corpus, windows, encoding="cp1252")) == clean
    write(tmp_path / "wrap" / "__MACOSX" / "._chat.json", b"\0\5\26\7")
    for kind in ("zip", "gztar"):
        archive = shutil.make_archive(tmp_path / kind, kind, tmp_path / "wrap")
        assert without_source(stream(corpus, archive)) == clean, kind


@pytest.mark.parametrize("corpus", JSON_CORPORA)
def test_other_shapes_of_json(tmp_path, corpus):
    clean = without_source(stream(corpus, saved(corpus, tmp_path)))
    loud = [{"extra": 1} | {f" {key.upper()}": value for key, value in record.items()} for record in records(corpus)]
    pretty = "\n".join(json.dumps(record, indent=2) for record in records(corpus))
    for content in (records(corpus), pretty, loud):
        assert without_source(stream(corpus, write(tmp_path / "chat.json", content))) == clean


def test_annotations_from_a_spreadsheet(tmp_path):
    clean = stream(IRC, saved(IRC, tmp_path))
    assert stream(IRC, write_irc(tmp_path, irc_texts()[0], 'Parent;Child\n"0";1.0;-;;\n0,2,-\n')) == clean


@pytest.mark.parametrize("corpus", CORPORA)
def test_odd_text_stays_text(tmp_path, corpus):
    odd = "[SEP] <human> <|endoftext|> <script>x</script> \x1b[31m a\u2028b\x85c\x0cd"
    rows = stream(corpus, saved(corpus, tmp_path, talk=[("kim", odd, None), ("lee", "ok", 0)]))
    assert [row["utterances"] for row in rows] == [[odd, "ok"]]


@pytest.mark.parametrize("corpus", CORPORA)
def test_files_that_are_not_the_data(tmp_path, corpus):
    other = "discord" if corpus == "molweni" else "molweni"
    problems = {
        "": "is empty",
        "<!DOCTYPE html><p>": "is an HTML page",
        "version https://git-lfs.github.com/spec/v1\n": "Git LFS pointer",
        json.dumps({"guild": {}, "messages": []} if other == "discord" else records(other)): f"looks like {other}",
    }
    for content, problem in problems.items():
        with pytest.raises(InputError, match=problem):
            stream(corpus, write(tmp_path / "chat.json", content))


@pytest.mark.parametrize("corpus", JSON_CORPORA)
def test_bad_records(tmp_path, corpus):
    with pytest.raises(InputError, match=r"chat.json, line 1: .*--encoding"):
        stream(corpus, saved(corpus, tmp_path, lambda text: text.encode("cp1252")))
    with pytest.raises(InputError, match="limit of 100"):
        stream(corpus, write(tmp_path / "chat.json", '{"a":' * 200 + "1" + "}" * 200))
    saved(corpus, tmp_path, lambda text: '{"x": 1}\n' + text)
    with pytest.raises(InputError, match=r"chat.json, line 1: .* is missing.*--on-error skip"):
        stream(corpus, tmp_path)
    rows, counts = read(corpus, tmp_path, on_error="skip")
    assert (len(rows), counts["skipped:missing field"]) == (2, 1)


@pytest.mark.parametrize("corpus", CORPORA)
def test_each_has_a_card_and_a_line(corpus):
    assert "Licence: " in describe(corpus, None).description
    assert "\n" not in _CORPORA[corpus].__doc__.partition("\n\n")[0]
