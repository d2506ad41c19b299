import os
import shutil
import subprocess
import sys
import time

import turnloom
from support import sample
from turnloom._cache.entries import entries

HOLDING = """
import sys
from pathlib import Path
from turnloom._cache.leases import hold
hold(Path(sys.argv[1]), Path(sys.argv[2]))
print(flush=True)
input()
"""


def filled(folder):
    talks = sample("ubuntu-irc", cache_dir=folder)
    turnloom.build(talks, turnloom.Speaker(), folder / "out")
    return turnloom.prepare(talks, turnloom.Speaker())


def left_by_an_ended_job(tmp_path):
    filled(tmp_path / "live")
    return shutil.copytree(tmp_path / "live/turnloom", tmp_path / "ended/turnloom")


def kinds(root):
    return sorted(entry.kind for entry in entries(root))


def test_it_lists_what_takes_room_and_leaves_what_this_process_uses(cli, tmp_path):
    rows = filled(tmp_path)
    done = cli("cache", "--cache-dir", tmp_path, "--prune", 0)
    assert "Removed 0 entries" in done.err
    assert all(kind in done.out for kind in ("text rows of ubuntu-irc", "token rows", "prepared rows"))
    assert os.path.exists(rows.cache_files[0]["filename"])
    files = [file for file in (tmp_path / "turnloom").rglob("*") if file.is_file() and file.parent.name != ".leases"]
    assert sum(entry.size for entry in entries(tmp_path / "turnloom")) == sum(file.stat().st_size for file in files)


def test_age_counts_from_the_last_use(cli, tmp_path):
    root = left_by_an_ended_job(tmp_path)
    for path in root.rglob("*"):
        os.utime(path, (time.time() - 10 * 86400,) * 2)
    assert "Removed 0" in cli("cache", "--cache-dir", root.parent, "--prune", 11).err
    sample("ubuntu-irc", cache_dir=root.parent)
    shutil.rmtree(root / ".leases")  # as if this process had ended
    assert "Removed 3" in cli("cache", "--cache-dir", root.parent, "--prune", 9).err
    assert kinds(root) == ["text rows of ubuntu-irc"]


def test_another_process_keeps_its_entry_until_it_is_killed(cli, tmp_path):
    root = left_by_an_ended_job(tmp_path)
    command = [sys.executable, "-c", HOLDING, root, next(root.glob("encoded/*.arrow"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        cli("cache", "--cache-dir", root.parent, "--prune", 0)
        assert kinds(root) == ["token rows"]
        job.kill()
    cli("cache", "--cache-dir", root.parent, "--prune", 0)
    assert [file.name for file in root.rglob("*") if file.is_file()] in ([], ["turn"])
    assert len(filled(root.parent)) > 0


def test_a_folder_with_no_cache_is_left_alone(cli, tmp_path):
    assert "holds 0 bytes" in cli("cache", "--cache-dir", tmp_path, "--prune", 0).out
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "turnloom/inputs").mkdir(parents=True)
    (tmp_path / "turnloom/inputs/train.json").write_text("mine")
    assert "Removed 0" in cli("cache", "--cache-dir", tmp_path, "--prune", 0).err
