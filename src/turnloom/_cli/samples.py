"""`turnloom samples`."""

from pathlib import Path

import click

from turnloom._samples import sample_files
from turnloom.errors import OutputError


@click.command("samples")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="samples")
def command(folder: Path) -> None:
    """Copy the model-written samples, on which the manual's examples run, to FOLDER (samples)."""
    files = {folder / name: content for name, content in sample_files().items()}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise OutputError(f"{path} differs from the sample, and would be replaced. Name another folder.")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    click.echo(f"The samples are in {folder}.", err=True)
