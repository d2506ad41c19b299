import dataclasses
import importlib
import inspect
import re

import pytest

from support import ROOT, run_examples
from turnloom._core.tables import CUT, LOG_ORDER, MESSAGES
from turnloom.builders import _CORPORA
from turnloom.processing import _RECIPES

PAGES = sorted(str(page.relative_to(ROOT)) for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
NEED_SERVERS = ["docs/remote.md"]  # run in tests/output
WITH_EXAMPLES = [page for page in PAGES if re.search("^```(python|sh)", (ROOT / page).read_text("utf-8"), re.MULTILINE)]


@pytest.mark.parametrize("page", [page for page in WITH_EXAMPLES if page not in NEED_SERVERS])
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run_examples(page, cli)


def test_the_samples_replace_nothing_of_the_users(cli, tmp_path):
    assert cli("samples", tmp_path).status == cli("samples", tmp_path).status == 0
    (tmp_path / "whatsapp/chat.txt").write_text("mine")
    assert "Name another folder" in cli("samples", tmp_path).err
    assert (tmp_path / "whatsapp/chat.txt").read_text() == "mine"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8")):
            target = (ROOT / page).parent / name if name else ROOT / page
            assert target.exists(), f"{page} links to {name}"
            assert not anchor or anchor in anchors_of(target), f"{page} links to {name}#{anchor}"
    assert [page for page in PAGES[1:] if page not in (ROOT / "README.md").read_text("utf-8")] == []


def test_the_table_of_corpora_by_recipes_is_true():
    table = re.search(r"^\| corpus \|.*?\n\n", (ROOT / "docs/files.md").read_text("utf-8"), re.DOTALL | re.MULTILINE)[0]
    lines = [line.split("|")[1:-1] for line in table.strip().splitlines()]
    recipes = [re.findall("`(.+?)`", cell) for cell in lines[0][1:]]
    listed = {
        (re.search("`(.+?)`", corpus)[1], recipe): bool(cell.strip())
        for corpus, *cells in lines[2:]
        for names, cell in zip(recipes, cells, strict=True)
        for recipe in names
    }
    assert listed == {
        (corpus, name): not recipe().missing_columns(
            CUT | LOG_ORDER if builder.columns is MESSAGES else builder.columns
        )
        for corpus, builder in _CORPORA.items()
        for name, recipe in _RECIPES.items()
    }


@pytest.mark.parametrize("module", ["", ".builders", ".metrics", ".models", ".processing", ".processing.toolkit"])
def test_public_names_are_listed_and_have_docstrings_that_give_their_arguments(module):
    module, listed = importlib.import_module(f"turnloom{module}"), (ROOT / "docs/api.md").read_text("utf-8")
    for name in module.__all__:
        value = getattr(module, name)
        assert f"`{name}`" in listed or name.endswith("Builder")
        if inspect.isfunction(value) or dataclasses.is_dataclass(value):
            words = set(re.findall(r"\w+", value.__doc__))
            is_like_another = re.search(r"See `\w+`|those of `\w+`\.", value.__doc__) or name == "CorpusConfig"
            assert is_like_another or set(inspect.signature(value).parameters) <= words, name


@pytest.mark.parametrize(
    ("page", "fact"),
    [
        ("dataset_cards/xnli.md", "license: cc-by-nc-4.0"),
        ("dataset_cards/personachat.md", "parlai/personachat/personachat.tgz"),
        ("dataset_cards/personachat.md", "CC BY 4.0"),
        ("dataset_cards/ubuntu-irc.md", "`dev.json`"),
        ("docs/originals.md", "`transformers.AdamW`"),
        ("docs/originals.md", "`cross-encoder` cuts the longest turn"),
    ],
)
def test_the_pages_give_the_facts_that_users_depend_on(page, fact):
    assert fact in (ROOT / page).read_text("utf-8")
