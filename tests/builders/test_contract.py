"""What every corpus must do, whatever its format."""

import bz2
import gzip
import json
import lzma
import os
import re
from importlib import resources
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import yaml

import turnloom
from turnloom import InputError
from turnloom._cache.provenance import Provenance
from turnloom._core.tables import CUT, MESSAGES
from turnloom.builders import _CORPORA

from .corpora import FIXTURES, plain, read, tarred, write, zipped

every_corpus = pytest.mark.parametrize("case", FIXTURES.values(), ids=FIXTURES)
TEXT = {name: case for name, case in FIXTURES.items() if isinstance(case.text, str)}
text_corpora = pytest.mark.parametrize("case", TEXT.values(), ids=TEXT)

HUB_LICENCES = {"unknown", "other", "apache-2.0", "mit", "cdla-sharing-1.0"}
HUB_LICENCES |= {f"cc-by{terms}-4.0" for terms in ("", "-sa", "-nc", "-nc-sa")}
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def cached(case, path, **options):
    return turnloom.load_dataset(case.corpus, data_files=path, split="train", **options)


def declared_by(builder):
    return CUT if builder.columns is MESSAGES else builder.columns


def edited(case):
    """Other rows from as many bytes."""
    return (
        case.data.replace(b"alpha", b"omega") if isinstance(case.text, str) else case.data.replace(b"K\x07", b"K\x03")
    )


@pytest.fixture
def clean(case, tmp_path):
    rows = read(case.corpus, case.write(tmp_path / "clean"))
    assert len(rows) == case.rows
    return rows


def test_every_corpus_has_a_fixture():
    assert sorted(FIXTURES) == sorted(_CORPORA)


@pytest.mark.parametrize("corpus", _CORPORA)
def test_is_a_real_builder_with_a_card(corpus):
    builder = _CORPORA[corpus]
    assert issubclass(builder, datasets.GeneratorBasedBuilder)
    _, front, body = (resources.files("turnloom.dataset_cards") / f"{corpus}.md").read_text("utf-8").split("---\n", 2)
    assert yaml.safe_load(front)["license"] in HUB_LICENCES
    assert body.startswith(f"# {corpus}\n\n")
    sections = dict(re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", body, re.MULTILINE))
    for title in ("Source", "Fields", "Splits", "Licence", "Limits", "Citation"):
        assert sections[title].strip()
    assert [column for column in declared_by(builder) if f"`{column}`" not in sections["Fields"]] == []


@every_corpus
def test_rows_have_the_declared_features_and_the_core_columns(case, clean, tmp_path):
    rows = cached(case, tmp_path / "clean")
    declared = declared_by(_CORPORA[case.corpus.partition("/")[0]])
    assert type(rows) is datasets.Dataset
    assert rows.info.description
    assert rows.info.license
    assert rows.data.schema.equals(rows.features.arrow_schema)
    assert plain(rows) == clean
    stream = cached(case, tmp_path / "clean", streaming=True)
    assert isinstance(stream, datasets.IterableDataset)
    assert (stream.features, list(stream)) == (rows.features, list(rows))
    assert len(set(rows["id"])) == len(rows)
    assert all(re.search(r", (line|train row) \d+$", source) for source in rows["source"])
    if "utterances" not in declared:
        assert {"id", "source", "label"} < set(rows.features) <= set(declared)
        return
    assert rows.features == datasets.Features(declared)
    for row in rows:
        assert len(row["utterances"]) == len(row["speakers"]) == len(row["addressees"]) == len(row["reply_to"]) > 0
        assert min(row["speakers"]) >= 1
        assert all(addressee == -1 or addressee >= 1 for addressee in row["addressees"])
        assert all(-1 <= parent < turn for turn, parent in enumerate(row["reply_to"]))


@every_corpus
def test_two_processes_give_the_same_rows(case, tmp_path):
    folders = [case.write(tmp_path / "a"), case.write(tmp_path / "b", edited(case))]
    rows = cached(case, folders, num_proc=2, cache_dir=tmp_path / "cache")
    assert plain(rows) == read(case.corpus, folders)
    assert len(rows) >= case.rows


@every_corpus
def test_the_cache_follows_content_and_options(case, clean, tmp_path):
    folder = case.write(tmp_path / "data")
    first = cached(case, folder)
    stored = Path(first.cache_files[0]["filename"])
    made = stored.stat()
    assert cached(case, folder).cache_files == first.cache_files
    assert (stored.stat().st_ino, stored.stat().st_mtime_ns) == (made.st_ino, made.st_mtime_ns)
    assert plain(cached(case, folder, limit=1)) == clean[:1]

    before = (folder / case.name).stat()
    case.write(folder, edited(case))
    os.utime(folder / case.name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (folder / case.name).stat().st_size == before.st_size
    assert plain(cached(case, folder)) == read(case.corpus, folder) != clean


@every_corpus
def test_the_cache_sees_an_edited_gzip(case, clean, tmp_path):
    found = []
    for data in (case.data, edited(case)):
        files = {f"{name}.gz": gzip.compress(content, 0, mtime=0) for name, content in case.files(data).items()}
        for name in files:
            os.utime(write(tmp_path / "data", {name: files[name]}) / name, (0, 0))
        found.append(plain(cached(case, tmp_path / "data")))
    assert found[0] == clean != found[1]


@text_corpora
def test_marks_line_ends_and_blank_lines_change_nothing(case, clean, tmp_path):
    forms = {
        "bom": case.text.encode("utf-8-sig"),
        "utf-16-le": ("\ufeff" + case.text.replace("\n", "\r\n")).encode("utf-16-le"),
        "utf-16-be": ("\ufeff" + case.text).encode("utf-16-be"),
        "crlf": case.data.replace(b"\n", b"\r\n"),
        "cr": case.data.replace(b"\n", b"\r"),
        "no last newline": case.data.rstrip(b"\n"),
        "blank lines after": case.data + b"\n \n\n",
    }
    if not case.beside:  # links in a file beside count every line
        forms["blank lines between"] = b"\n" + case.data.replace(b"\n", b"\n\n")
    for form, data in forms.items():
        assert read(case.corpus, case.write(tmp_path / "data", data)) == clean, form


@text_corpora
def test_odd_characters_stay_text(case, clean, tmp_path):
    odd = "al\u2028\x85\x0c\x1c\x1b[31m[SEP]<script>pha"
    expected = json.loads(json.dumps(clean).replace("alpha", json.dumps(odd)[1:-1]))
    found = read(case.corpus, case.write(tmp_path / "data", case.text.replace("alpha", odd).encode()))
    assert [row | {"thread": 0} for row in found] == [row | {"thread": 0} for row in expected]  # a hash of the texts
    assert expected != clean


@text_corpora
@pytest.mark.parametrize("encoding", ["cp1252", "gb18030"])
def test_another_encoding_needs_the_option(case, clean, tmp_path, encoding):
    folder = case.write(tmp_path / "data", case.text.encode(encoding))
    assert read(case.corpus, folder, encoding=encoding) == clean
    if case.corpus in ("irc", "irc-disentanglement"):  # logs mix encodings, so bad bytes are replaced
        assert "\ufffd" in str(read(case.corpus, folder))
        return
    with pytest.raises(InputError, match=rf"{case.name}, line \d+: .*--encoding"):
        read(case.corpus, folder)


@every_corpus
def test_compressed_files(case, clean, tmp_path):
    for suffix, compress in COMPRESSORS.items():
        files = {f"{name}.{suffix}": compress(content) for name, content in case.files().items()}
        assert read(case.corpus, write(tmp_path / suffix, files)) == clean
        main = f"{case.name}.{suffix}"
        with pytest.raises(InputError, match="cut off"):
            read(case.corpus, write(tmp_path / suffix, {main: files[main][:-12]}))


@every_corpus
def test_archives_with_clutter(case, clean, tmp_path):
    files = {f"export/{name}": content for name, content in case.files().items()}
    junk = [f"__MACOSX/export/{case.name}", f"export/._{Path(case.name).name}", "export/.DS_Store", "export/README.txt"]
    files |= dict.fromkeys(junk, b"\0\5\26\7junk")
    assert read(case.corpus, write(tmp_path / "unpacked", files)) == clean
    for name, data in {"a.zip": zipped(files), "a.tar.gz": gzip.compress(tarred(files))}.items():
        assert read(case.corpus, write(tmp_path, {name: data}) / name) == clean
        with pytest.raises(InputError, match=f"{name} is cut off"):
            read(case.corpus, write(tmp_path, {name: data[: len(data) // 2]}) / name)


@every_corpus
def test_what_is_not_data_is_named(case, tmp_path):
    for data, words in {
        b"": "is empty",
        b"<!DOCTYPE html>\n<html><body>Sign in</body></html>\n": "HTML page",
        b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n": "Git LFS pointer",
    }.items():
        with pytest.raises(InputError, match=f"{case.name}.* {words}"):
            read(case.corpus, case.write(tmp_path, data))


@every_corpus
@pytest.mark.parametrize("on_error", ["stop", "skip"])
def test_the_wrong_corpus_is_named(case, tmp_path, on_error):
    other = FIXTURES["focus" if case.corpus == "ubuntu-irc" else "ubuntu-irc"]
    with pytest.raises(InputError, match=f"looks like {other.corpus}"):
        read(case.corpus, case.write(tmp_path, other.data), on_error=on_error)


@text_corpora
def test_a_bad_record_stops_or_is_counted_and_listed(case, tmp_path):
    assert case.text.count(case.fault[0]) == 1
    folder = case.write(tmp_path, case.text.replace(*case.fault).encode())
    with pytest.raises(InputError, match=f"{case.name}, line {case.line}: .*--on-error skip"):
        cached(case, folder)
    for _ in ("made", "from the cache"):
        rows = cached(case, folder, on_error="skip")
        (entry,) = map(json.loads, Provenance.of(rows).skipped_records())
        assert (entry["file"], entry["line"], entry["split"]) == (str(folder / case.name), case.line, "train")
        assert Provenance.of(rows).counts()[f"skipped:{entry['reason']}"] == 1
    assert len(rows) in (case.rows - 1, case.rows)  # a record is a row, or a turn of one
    assert plain(rows) == read(case.corpus, folder, on_error="skip")
