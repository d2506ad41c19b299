"""`turnloom run`."""

import contextlib
import os
from pathlib import Path
from typing import Any

import click
import yaml

from turnloom._cli.build import run_build, running_params
from turnloom._cli.terminal import say
from turnloom._io.own_files import HIDDEN, MANIFEST
from turnloom._io.storage import absolute, cache_root
from turnloom._jobs.job import Job
from turnloom._jobs.manifests import differences, job_of
from turnloom._jobs.reading import Fragment
from turnloom._jobs.trust import check_are_its_files
from turnloom._output.input_paths import recall
from turnloom._output.manifest import Manifest, Output
from turnloom.errors import InputError, SettingsError


@click.command("run", params=running_params())
@click.argument("file", metavar="(JOB.yaml | OUT)")
@click.option("-o", "--output", metavar="OUT", help="Write here, and not to the job's output.path.")
@click.option("--cache-dir", metavar="PATH", help="Where parsed and tokenized rows are cached.")
@click.option("--print", "prints", is_flag=True, help="Print the job that made an output, and build nothing.")
def command(file: str, output: str | None, cache_dir: str | None, prints: bool, **running: Any) -> None:
    """Build what a YAML file describes, or build an output again from its manifest.

    Paths in the file are relative to it. Options and settings are the flags of `turnloom build`.

    \b
    sources:
      ubuntu: {corpus: ubuntu-irc, data: [train.json, valid.json], weight: 3}
      team: {corpus: slack, data: export.zip, options: {max_turns: 5}, weight: 1}
    recipe:
      name: mpc-bert
      settings: {dupe_factor: 5}
    output: {path: out, format: tfrecord}
    """
    running |= {"output": output and absolute(output), "cache_dir": cache_dir and absolute(cache_dir)}
    if os.path.isfile(file) and Path(file).name != MANIFEST:
        if prints:
            raise SettingsError(f"--print is for an output's manifest, and {file} is a job already.")
        whole = Fragment.whole(file, Path(file).read_bytes())
        with contextlib.chdir(Path(file).parent):
            _run(Job.of(whole), **running)
        return
    if file.endswith((".yaml", ".yml")):
        raise SettingsError(f"There is no file {file}. Check the path.")
    folder = file.removesuffix(MANIFEST).rstrip("/") or "."
    opened = Output.at(folder)
    old, known = opened.manifest, recall(opened.as_stored, cache_root(cache_dir))
    text = yaml.safe_dump(job_of(old, known), sort_keys=False, allow_unicode=True)
    if prints:
        click.echo(text, nl=False)
    elif output or running["overwrite"]:
        _run_again(folder, old, text, bool(known), running | {"output": running["output"] or folder})
    else:
        raise SettingsError(f"Pass -o a new folder, or --overwrite to replace {folder}.")


def _run(job: Job, output: str | None, cache_dir: str | None, **running: Any) -> Manifest:
    writing = dict(job.output)
    if not (output := output or writing.get("path")):
        raise SettingsError("The job has no output.path. Add one, or pass -o.")
    writing.pop("path", None)
    return run_build(
        lambda **how: job.load(cache_dir, **how), job.recipe, output, split=job.only_split, **writing, **running
    )


def _run_again(folder: str, old: Manifest, text: str, is_known: bool, running: dict[str, Any]) -> None:
    remedy = (
        "A manifest holds no paths and no names of people, which only the cache of its build knows. "
        f"Pass that --cache-dir, or fill them in: `turnloom run {folder} --print > job.yaml` writes a job to edit."
    )
    if HIDDEN in text:
        raise SettingsError(remedy)
    try:
        job = Job.of(Fragment.whole(f"The job of {folder}", text))
        if not is_known:
            check_are_its_files(old, job.recipe)
        new = _run(job, **running)
    except (InputError, SettingsError) as error:
        raise SettingsError(f"{error}\n{remedy}") from error
    if found := list(differences(old, new)):
        say(f"Unlike in {folder}, {'; '.join(found)}.", "yellow")
    else:
        say(f"The shards are the same as those of {folder}.", "green")
