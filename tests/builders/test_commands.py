"""Every command on every corpus, with nothing replaced."""

import json

import pytest

from .corpora import FIXTURES

RECIPES = {"glue": "glue", "xnli": "glue", "focus": "focus-gpt2", "personachat": "focus-bart", "dam-ids": "dam"}


@pytest.mark.parametrize("name", FIXTURES)
def test_build_show_and_check(name, cli, tmp_path):
    case, recipe = FIXTURES[name], RECIPES.get(name, "addressee")
    data = case.write(tmp_path / "in")
    given = [recipe, "--corpus", case.corpus, "--data", data]
    built = cli("build", *given, "-o", tmp_path / "out")
    assert built.status == 0, built.err
    splits = json.loads((tmp_path / "out/manifest.json").read_text())["splits"]
    for shown in (given, [tmp_path / "out"]):
        done = cli("show", *shown, "--html", tmp_path / "page.html")
        assert (done.status, "row 0 of" in done.out) == (0, True), done.err
        assert f"{recipe} on {case.corpus}" in (tmp_path / "page.html").read_text()
    for checked in (given, given[1:]):
        done = cli("check", *checked, "--json")
        assert done.status == 0, done.err
        assert list(json.loads(done.out)["rows"]) == list(splits)
