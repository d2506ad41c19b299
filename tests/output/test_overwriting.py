"""Nothing that a user has is lost to a build: not a finished output, and not an input."""

import errno
import json
import os
import shutil
import signal

import fsspec
import pytest

import turnloom
from support import files_of, objects, rows_of, run_python
from turnloom._output import shards
from turnloom._samples import sample_folder

OLD = ["build", "glue", "--sample", "--split", "train", "--format", "arrow", "--num-shards", "2", "--num-proc", "1"]
NEW = [*OLD, "--max-seq-length", "9", "--overwrite"]  # its files have the same names
CHAT = "id,user,text,reply_to\n1,ann,Tea?,\n2,bob,Yes.,1\n3,cy,No.,1\n"

KILLING = """
import os, signal, sys
from fsspec.implementations.local import LocalFileSystem
from s3fs import S3FileSystem
from turnloom._cli.main import main

def count():
    global left
    left -= 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)

def plain(method):
    return lambda *arguments, **options: count() or method(*arguments, **options)

def awaited(method):
    async def wrapped(*arguments, **options):
        return count() or await method(*arguments, **options)
    return wrapped

os.replace, LocalFileSystem.rm_file = plain(os.replace), plain(LocalFileSystem.rm_file)
S3FileSystem._cp_file, S3FileSystem._rm_file = awaited(S3FileSystem._cp_file), awaited(S3FileSystem._rm_file)
root, moments, *command = sys.argv[1:]
left = -1
main([*command, "-o", "warm"])  # or each child would load the kernels
for left in map(int, moments.split()):
    if not os.fork():
        os._exit(main([*command, "-o", f"{root}/out{left}"]))
    status = os.waitstatus_to_exitcode(os.wait()[1])
    print(status)
    if status >= 0:
        break
"""


def visible(files):
    return {name: content for name, content in files.items() if not name.startswith(".")}


@pytest.mark.parametrize(("where", "has_old"), [("disk", False), ("disk", True), ("s3", True)])
def test_after_a_kill_there_is_a_whole_output_or_the_same_command_finishes_it(
    where, has_old, cli, toy, tmp_path, request
):
    old, new = ([*command, "--tokenizer", toy] for command in (OLD, NEW))
    assert cli(*old, "-o", tmp_path / "old").status == cli(*new, "-o", tmp_path / "new").status == 0
    before, after = files_of(tmp_path / "old"), files_of(tmp_path / "new")
    fs, root, moments, environment = fsspec.filesystem("file", auto_mkdir=True), str(tmp_path), range(1, 30), {}
    if where == "s3":
        fs, root, moments = request.getfixturevalue("s3"), "s3://bucket/kills", range(3, 60, 7)
        environment = {"FSSPEC_S3": json.dumps(fsspec.config.conf["s3"])}
    path = fs._strip_protocol(root)
    for moment in moments if has_old else ():
        fs.pipe({f"{path}/out{moment}/{name}": content for name, content in before.items()})
    done = run_python(
        "-c", KILLING, root, " ".join(map(str, moments)), *new, env=os.environ | environment, cwd=tmp_path
    )
    *killed, last = map(int, done.stdout.split())
    assert (set(killed), last) == ({-signal.SIGKILL}, 0)

    states = []
    for moment in moments[: len(killed)]:
        left = objects(fs, f"{path}/out{moment}")
        states.append("old" if visible(left) == before else "new" if visible(left) == after else "unfinished")
        if states[-1] == "unfinished":
            assert "Run the same build again" in cli("verify", f"{root}/out{moment}").err
            assert not has_old or all(content in left.values() for content in after.values())
        assert cli(*new, "-o", f"{root}/out{moment}").status == 0
        assert objects(fs, f"{path}/out{moment}") == after
    assert list(dict.fromkeys(states)) == ["old"] * has_old + ["unfinished", "new"]


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_build_that_fails_leaves_the_old_output_as_it_was(where, cli, tmp_path, request):
    fs = request.getfixturevalue("s3") if where == "s3" else fsspec.filesystem("file")
    out = "s3://bucket/failing" if where == "s3" else str(tmp_path)
    assert cli("build", "cross-encoder", "--sample", "-o", out).status == 0
    before = objects(fs, fs._strip_protocol(out))
    done = cli("build", "cross-encoder", "--sample", "--limit", 1, "--overwrite", "-o", out)
    assert "No false response can be drawn" in done.err
    assert objects(fs, fs._strip_protocol(out)) == before


def test_after_a_full_disk_the_old_output_is_whole_and_the_new_shards_are_kept(cli, tmp_path, monkeypatch):
    write_rows, starts = shards.write_rows, []

    def failing_once(plan, start, *rest):
        starts.append(start)
        if len(starts) == 2:
            raise OSError(errno.ENOSPC, "No space left")
        return write_rows(plan, start, *rest)

    assert cli(*OLD, "--format", "parquet", "-o", tmp_path).status == 0
    before = files_of(tmp_path)
    monkeypatch.setattr(shards, "write_rows", failing_once)
    assert (cli(*NEW, "-o", tmp_path).status, visible(files_of(tmp_path))) == (2, before)
    assert "--overwrite" in cli(*OLD, "-o", tmp_path).err
    assert (cli(*NEW, "-o", tmp_path).status, starts) == (0, [0, 6, 6])
    assert cli("verify", tmp_path).status == 0
    assert [path.suffix for path in tmp_path.rglob("train*")] == [".arrow", ".arrow"]


def test_another_build_first_finishes_a_swap_that_broke_off(cli, tmp_path, monkeypatch):
    def is_output(path):
        return str(path).startswith(str(tmp_path)) and ".turnloom" not in str(path)

    assert cli(*OLD, "-o", tmp_path).status == 0
    move = os.replace
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", lambda old, new: os.stat("/no/such") if is_output(new) else move(old, new))
        assert cli(*NEW, "-o", tmp_path).status == 2
    assert "already holds a finished output" in cli(*OLD, "-o", tmp_path).err
    assert next(iter(turnloom.stream(tmp_path, batch_size=2)))["input_ids"].shape == (2, 9)


def test_an_open_stream_refuses_the_rows_of_a_new_build(cli, tmp_path):
    assert cli(*OLD, "-o", tmp_path).status == 0
    batches, unread = (turnloom.stream(tmp_path, batch_size=2) for _ in range(2))
    assert cli(*OLD, "--overwrite", "-o", tmp_path).status == 0
    assert len(list(batches)) == 6
    assert cli(*OLD, "--shuffle", "--overwrite", "-o", tmp_path).status == 0
    with pytest.raises(turnloom.OutputError, match="was built again"):
        next(iter(unread))


def test_a_remote_name_is_no_glob(s3, cli):
    s3.pipe_file("bucket/run1/.turnloom-build/theirs", b"x")
    for command in (OLD, NEW):
        assert cli(*command, "-o", "s3://bucket/run[1]").status == cli("verify", "s3://bucket/run[1]").status == 0
    assert not [path for path in s3.find("bucket/run[1]") if "/." in path]
    assert s3.find("bucket/run1") == ["bucket/run1/.turnloom-build/theirs"]


def test_show_replaces_only_a_page(cli, tmp_path):
    chat, page = tmp_path / "chat.csv", tmp_path / "page.html"
    chat.write_text(CHAT)
    command = ["show", "addressee", "--corpus", "messages", "--data", chat, "--html"]
    assert "is not a page" in cli(*command, chat).err
    assert chat.read_text() == CHAT
    assert cli(*command, page).status == cli(*command, page).status == 0


def test_compat_replaces_no_input(cli, tmp_path):
    data = shutil.copytree(sample_folder("ubuntu-v1"), tmp_path / "data")
    shutil.copy(data / "valid.txt", data / "test.txt")
    (data / "word2id").write_text("1 2\nthe 0.1 0.2\n")
    assert "is an input" in cli("compat", "dam", "--data_path", data, "--word2vec_file", data / "word2id").err
    assert (data / "word2id").read_text() == "1 2\nthe 0.1 0.2\n"


@pytest.mark.parametrize(
    ("data", "out"), [("chats", "chats/out"), ("chats", "chats"), ("chats/**/*.*[vtn]", "chats/out")]
)
def test_outputs_and_caches_among_the_inputs_are_passed_over(data, out, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("chats")
    (tmp_path / "chats/a.csv").write_text(CHAT)
    command = ["build", "addressee", "--corpus", "messages", "--data", data, "--cache-dir", "chats/cache"]
    assert cli(*command, "-o", out).status == 0
    first = (tmp_path / out / "manifest.json").read_text()
    assert cli(*command, "-o", out, "--overwrite").status == 0
    assert (tmp_path / out / "manifest.json").read_text() == first
    (tmp_path / out / ".turnloom-build").mkdir()  # as an unfinished build leaves it
    state = {"build": "other", "files": [name for name in files_of(out) if name.startswith(("data", "tok", "READ"))]}
    (tmp_path / out / ".turnloom-build/state.json").write_text(json.dumps(state))
    (tmp_path / out / "manifest.json").unlink()
    assert cli(*command, "-o", out).status == 0
    assert (tmp_path / out / "manifest.json").read_text() == first


def test_a_manifest_holds_no_folder_of_a_windows_path(toy, tmp_path):
    path = shutil.copy(sample_folder("glue/mrpc") / "train.tsv", tmp_path / "C:\\Users\\me\\train.tsv")
    pairs = turnloom.load_dataset("glue/mrpc", data_files=path)
    (file,) = turnloom.build(pairs, turnloom.Glue(tokenizer=toy), tmp_path / "out")["splits"]["train"]["inputs"]
    assert file["name"] == "train.tsv"


@pytest.mark.parametrize("format", ["torch", "tfrecord", "parquet"])
def test_a_ragged_column_of_width_zero_is_streamed(format, tmp_path):
    row = {"id": "D", "persona": ["I like tea."], "histories": [["Hi?", "Yo"]], "persona_candidates": [["I like tea."]]}
    rows = rows_of(row | {"persona_grounding": [[1]]})
    assert (
        0
        in turnloom.build(rows, turnloom.FocusBart(original=True), tmp_path, format)["splits"]["train"][
            "widths"
        ].values()
    )
    (batch,) = turnloom.stream(tmp_path, batch_size=1)
    assert batch["reply"].shape == (1, 0)
