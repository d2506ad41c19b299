"""Small model-written corpora, each in its own file format, for `--sample` and the manual's examples."""

from pathlib import Path

_ROOT = Path(__file__).parent


def sample_folder(corpus: str) -> Path:
    return _ROOT / corpus.replace("/", "-")


def sample_files() -> dict[Path, bytes]:
    """The content of each, by its path below the samples' folder."""
    files = (file for file in sorted(_ROOT.glob("[!_]*/**/*")) if file.is_file())
    return {file.relative_to(_ROOT): file.read_bytes() for file in files}
