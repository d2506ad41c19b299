"""On the published corpora, every link of every conversation is an annotated one."""

import json

import turnloom
from turnloom._cache.provenance import Provenance
from turnloom._core.counts import Kind

from .fixtures import positions


def links_of(row):
    at = positions(row)
    return {(at[parent], at[turn]) for turn, parent in enumerate(row["reply_to"]) if parent >= 0}


def given_links(rows):
    """Their number, once the reader's counts are seen to add up."""
    found = Provenance.of(rows).counts()
    counts = found.of(Kind.COUNTED)
    assert counts["messages read"] == counts["messages in conversations"] + sum(found.of(Kind.SKIPPED).values())
    assert len(rows) == counts["given links"] + counts.get("unlinked windows", 0)
    assert counts.get("inferred links", 0) == 0
    return counts["given links"]


def validation_rows_built(cli, corpus, folder, out, toy):
    done = cli("build", "mpc-bert", "--corpus", corpus, "--data", folder, "-o", out, "--tokenizer", toy,
               "--dupe-factor", 1, "--max-seq-length", 32, "--split", "validation")  # fmt: skip
    assert done.status == 0, done.err
    return json.loads((out / "manifest.json").read_text())["splits"]["validation"]["written"]


def test_irc_disentanglement(shared, cli, toy, tmp_path):
    folder = shared / "data" / "irc_disentanglement"
    splits = turnloom.load_dataset("irc-disentanglement", data_dir=folder)
    assert list(splits) == ["train", "validation"]
    assert validation_rows_built(cli, "irc-disentanglement", folder, tmp_path, toy) == len(splits["validation"])
    logs, checked = {}, 0
    for data in splits.values():
        for row in data.select_columns(["id", "source", "utterances", "reply_to"]).to_list():
            name, _, line = row["source"].partition(", line ")
            if name not in logs:
                annotations = (folder / name.replace(".raw.", ".annotation.")).read_text().splitlines()
                links = {tuple(map(int, link.split()[:2])) for link in annotations}
                logs[name] = links, (folder / name).read_bytes().decode(errors="replace").split("\n")
            links, lines = logs[name]
            assert links_of(row) <= links
            assert positions(row)[-1] == int(line) - 1
            for at, text in zip(positions(row), row["utterances"], strict=True):
                assert text == "[no text]" or text.rpartition("@user")[2] in lines[at]
            checked += row["reply_to"][-1] >= 0
    assert len(logs) == 163
    assert checked == sum(map(given_links, splits.values())) > 50_000


def test_molweni(shared, cli, toy, tmp_path):
    folder = shared / "data" / "molweni"
    splits = turnloom.load_dataset("molweni", data_dir=folder)
    assert all(map(given_links, splits.values()))
    assert validation_rows_built(cli, "molweni", folder, tmp_path, toy) == len(splits["validation"])
    dialogues = json.loads((folder / "dev.json").read_text())
    relations = {(n, link["x"], link["y"]) for n, dialogue in enumerate(dialogues) for link in dialogue["relations"]}
    rows = splits["validation"].to_list()
    assert {(int(row["id"].partition(":")[0]), *link) for row in rows for link in links_of(row)} == relations
