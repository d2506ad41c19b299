import io

import numpy as np
import pytest
import torch

import turnloom
from support import files_of, sample
from turnloom._formats import torch as torch_format
from turnloom._formats.torch_archive import Tensor, write_tensors

ARRAYS = {
    "grid": np.arange(-6, 18, dtype=np.int8).reshape(2, 3, 4),
    "größe": np.array([0.5, -1.25], np.float32),
    "none": np.zeros((2, 0), np.int32),
    "long": np.arange(70_000) << 33,
}


@pytest.mark.parametrize("mmap", [False, True])
def test_torch_loads_what_it_would_have_saved(mmap, tmp_path):
    kinds = {name: "float32" if own.dtype.kind == "f" else "int64" for name, own in ARRAYS.items()}
    sink = io.BytesIO()
    write_tensors(
        sink, {name: Tensor(kinds[name], own.shape, np.array_split(own.ravel(), 3)) for name, own in ARRAYS.items()}
    )
    (tmp_path / "a.pt").write_bytes(sink.getvalue())
    found = torch.load(tmp_path / "a.pt", weights_only=True, mmap=mmap)
    assert list(found) == list(ARRAYS)
    for name, own in ARRAYS.items():
        torch.testing.assert_close(found[name], torch.from_numpy(own.astype(kinds[name])), rtol=0, atol=0)
        assert found[name].data_ptr() % 64 == 0


def test_a_shard_that_waits_on_disk_has_the_same_bytes(monkeypatch, toy, tmp_path):
    turnloom.build(sample("ubuntu-irc"), turnloom.MpcBert(tokenizer=toy), tmp_path / "held", "torch")
    monkeypatch.setattr(torch_format, "_HELD_BYTES", 0)
    turnloom.build(sample("ubuntu-irc"), turnloom.MpcBert(tokenizer=toy), tmp_path / "spooled", "torch")
    assert files_of(tmp_path / "held") == files_of(tmp_path / "spooled")
