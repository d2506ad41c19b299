import json
import shutil

import pytest

import turnloom
from support import files_of, sample
from turnloom._samples import sample_folder

JOB = """
sources:
  ubuntu: {corpus: ubuntu-irc, data: [train.json, valid.json], weight: 3}
  team:
    corpus: whatsapp
    data: chat.txt
    options: {assistant: Kim Park, phone-regions: [NO], Dedupe: yes, limit: }
    weight: 1
rows: 12
recipe:
  name: addressee
  settings: {tokenizer: vocab.txt, max_utr_num: 5}
output: {path: out, format: arrow, num_shards: 2}
"""


@pytest.fixture
def folder(tmp_path, toy, monkeypatch):
    """The project's folder. The command is run from another."""
    for corpus in ("ubuntu-irc", "whatsapp", "messages", "originals"):
        shutil.copytree(sample_folder(corpus), tmp_path / "project", dirs_exist_ok=True)
    shutil.copy(toy, tmp_path / "project")
    (tmp_path / "project/job.yaml").write_text(JOB)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "project"


def test_a_job_gives_what_the_same_program_does(folder, cli):
    assert cli("run", "project/job.yaml").status == 0
    options = {"assistant": "Kim Park", "phone_regions": ["NO"], "dedupe": True}
    sources = {
        "ubuntu": turnloom.load_dataset(
            "ubuntu-irc", data_dir=folder, data_files={"train": "train.json", "validation": "valid.json"}
        ),
        "team": turnloom.load_dataset("whatsapp", data_files=folder / "chat.txt", **options),
    }
    recipe = turnloom.Addressee(tokenizer=str(folder / "vocab.txt"), max_utr_num=5)
    turnloom.build(turnloom.mix(sources, {"ubuntu": 3, "team": 1}, rows=12), recipe, "same", "arrow", num_shards=2)
    assert files_of(folder / "out") == files_of("same")


def test_a_manifest_runs_again_and_stays_private(folder, cli):
    assert cli("run", "project/job.yaml", "-o", "first").status == 0
    assert "Pass -o a new folder" in cli("run", "first").err
    assert "The shards are the same" in cli("run", "first/manifest.json", "-o", "second").err
    assert files_of("first") == files_of("second")
    assert not any(word in files_of("first")["manifest.json"] for word in (b"Kim", bytes(folder)))

    (folder / "valid.json").write_text((folder / "valid.json").read_text().splitlines()[0])
    assert "the shards of validation differ; valid.json has changed" in cli("run", "first", "--overwrite").err


def test_on_another_machine_the_printed_job_is_filled_in(folder, cli):
    assert cli("run", "project/job.yaml").status == 0
    elsewhere = ["run", "project/out", "--cache-dir", "empty"]
    assert "--print > job.yaml" in cli(*elsewhere, "-o", "again").err
    (folder / "again.yaml").write_text(cli(*elsewhere, "--print").out.replace("[hidden]", "Kim Park"))
    assert cli("run", "project/again.yaml", "-o", "again").status == 0
    assert files_of("again") == files_of(folder / "out")


@pytest.mark.parametrize(
    "command",
    [
        "ioi --data data/ubuntu --split validation",
        "dam --data data/ubuntu --vectors data/ubuntu/ubuntu.200d.word2vec --format tfrecord --compression gzip",
        "glue --data data/MRPC --tokenizer vocab.txt",
        "cross-encoder --corpus messages --data help.csv --split-fractions 0.7,0.3 --no-shuffle --negatives 2",
    ],
)
def test_what_build_wrote_runs_again_from_any_folder(command, folder, cli, monkeypatch):
    monkeypatch.chdir(folder)
    assert cli("build", *command.split(), "-o", "../first").status == 0
    monkeypatch.chdir(folder.parent)
    assert cli("run", "first", "-o", "second").status == 0
    assert files_of("first") == files_of("second")


def test_a_manifest_with_no_cache_and_fewer_settings_finds_its_files_by_name(folder, cli, monkeypatch):
    monkeypatch.chdir(folder)
    talks = turnloom.load_dataset("ubuntu-irc", data_files="valid.json", cache_dir="gone")
    manifest = turnloom.build(talks, turnloom.Speaker(), "first")
    shutil.rmtree("gone")
    del manifest["recipe"]["settings"]["graph"]
    (folder / "first/manifest.json").write_text(json.dumps(manifest))
    assert "The shards are the same" in cli("run", "first", "-o", "second").err


def test_selected_rows_cannot_be_run_again(cli, tmp_path):
    turnloom.build(sample("ubuntu-irc").take(3), turnloom.Addressee(), tmp_path / "out")
    assert "selected or made in Python" in cli("run", tmp_path / "out", "-o", tmp_path / "again").err


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("sources:", "source:", "line 2: a job has no key source. The nearest is sources."),
        (
            "max_utr_num",
            "max_utterances",
            "line 12: recipe.settings has no key max_utterances. The nearest is max_utr_num.",
        ),
        ("Dedupe", "deduep", "line 7: sources.team.options has no key deduep. The nearest is dedupe."),
        ("    corpus: whatsapp", "    <<: {corpus: whatsapp}", "line 5: sources.team has YAML's merge key"),
        pytest.param("12", "[" * 2000 + "]" * 2000, "job.yaml is nested too deeply", id="deep"),
        ("format", "fromat", "The nearest is format."),
        ("whatsapp", "watsapp", "line 5: There is no corpus 'watsapp'. Did you mean whatsapp?"),
        ("num: 5", "num: five", "line 12: max_utr_num (--max-utr-num) must be a whole number, not 'five'."),
        ("rows: 12", "rows: 12\nrows: 13", "line 10: a job has rows twice."),
        ("    weight: 1\n", "", "team has no weight."),
        ("  name: addressee\n", "", "recipe needs the key name."),
        ("path: out, ", "", "no output.path"),
        ("    data: chat", "\tdata: chat", "line 6: not valid YAML"),
        ("chat.txt", "talk.txt", "In the source team: talk.txt was not found"),
        (JOB, "- a", "a job must hold keys"),
        (JOB, "# nothing", "is empty"),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, words, folder, cli):
    (folder / "job.yaml").write_text(JOB.replace(old, new))
    done = cli("run", "project/job.yaml")
    assert (done.status, (folder / "out").exists()) == (2, False)
    assert words in done.err
