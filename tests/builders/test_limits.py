"""Small Parquet files that stand for more than memory holds."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import turnloom


def repeated(text, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [text])


def load(corpus, path, table, **options):
    pq.write_table(table, path, compression="zstd", store_schema=False, **options)
    return turnloom.load_dataset(corpus, data_files=path, split="train")


@pytest.mark.parametrize("corpus", ["conversations", "messages"])
@pytest.mark.parametrize(("size", "rows"), [(100 << 20, 1), (900_000, 3000)], ids=["one record", "a dictionary"])
def test_a_file_that_unpacks_to_too_much_is_refused(size, rows, corpus, tmp_path):
    names = ["instruction", "output"] if corpus == "conversations" else ["speaker", "text"]
    table = pa.table([repeated("q", rows), repeated("a" * size, rows)], names)
    with pytest.raises(turnloom.InputError, match=r"bomb\.parquet unpacks to over 100 times its size.*JSON lines"):
        load(corpus, tmp_path / "bomb.parquet", table)


def test_a_record_of_many_copies_of_one_text_is_refused(tmp_path):
    turns = pa.ListArray.from_arrays([0, 2, 202], repeated("a" * 500_000, 202))
    with pytest.raises(turnloom.InputError, match="row 2: a record is over the limit of 64 MiB"):
        load("conversations", tmp_path / "a.parquet", pa.table({"dialog": turns}))


@pytest.mark.parametrize(
    "options", [{}, {"use_dictionary": False}, {"row_group_size": 700}, {"dictionary_pagesize_limit": 99}], ids=str
)
def test_nested_texts_that_repeat_are_read(options, tmp_path):
    talks = [[{"role": "user", "content": f"q{at}"}, {"role": "assistant", "content": "a"}] for at in range(2500)]
    rows = load("conversations", tmp_path / "a.parquet", pa.table({"messages": talks}), **options)
    assert list(rows["messages"]) == talks
