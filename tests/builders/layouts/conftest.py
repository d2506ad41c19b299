import json
from types import SimpleNamespace

import datasets
import pytest

from ..corpora import write


@pytest.fixture
def build(cli, tmp_path):
    """Builds `chat` from files with no --corpus. Gives each example's prompt and completion, and their texts."""

    def run(files, *flags, status=0):
        folder = write(tmp_path / "in", files)
        data, out = folder / next(iter(files)) if len(files) == 1 else folder, tmp_path / "out"
        done = cli("build", "chat", "--data", data, "--style", "prompt-completion", "-o", out, "--overwrite", *flags)
        assert bool(done.status) == bool(status), done.err
        if status:
            return done.err
        manifest = json.loads((out / "manifest.json").read_text())
        rows = [row for split in datasets.load_dataset(str(out), streaming=True).values() for row in split]
        return SimpleNamespace(
            rows=rows,
            prompts=[[(own["role"], own.get("content")) for own in row["prompt"]] for row in rows],
            targets=[row["completion"][0].get("content") for row in rows],
            manifest=manifest,
            err=done.err,
        )

    return run
