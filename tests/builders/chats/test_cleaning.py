"""Names leave the texts, and ordinary words stay."""

import pyarrow as pa
import pytest

import turnloom
from support import write_json_lines
from turnloom._cache.provenance import Provenance
from turnloom._core.counts import Counts
from turnloom.builders._base import chat_log
from turnloom.processing.messages import clean as cleaning
from turnloom.processing.messages.pipeline import linked
from turnloom.processing.messages.redact import redacted
from turnloom.processing.messages.roster import Roster

PEOPLE = ["kim", "Ana Silva", "zed_42", "[ox]", "well", "will", "10", "http", "C", "don", "grub", "张三"]
PEOPLE += ["The Best", "Drop", "Flurry", "Silver Lining"]


def clean(text, hides=False, answered=None):
    """By the steps over a table, whose quick test of which texts may hold a name must miss none."""
    speakers, counts = [*PEOPLE, "kim"], Counts()
    parents = [None] * len(PEOPLE) + [answered]
    texts = chat_log.texts(["hm"] * len(PEOPLE) + [text])
    table = pa.table({"chat": [0] * len(speakers), "id": [*PEOPLE, "x"], "speaker": speakers, "text": texts})
    messages = linked(table.append_column("parent", pa.array(parents, pa.string())), counts)
    row = cleaning.clean(messages, Roster(messages), counts).to_pylist()[-1]
    return redacted(row["text"], ("url", "email") * hides, (), counts), tuple(row["mentions"])


@pytest.mark.parametrize(
    ("text", "cleaned", "people"),
    [
        ("Kim: try it", "try it", ["kim"]),
        ("kim , try it", "try it", ["kim"]),
        ("kim:try it", "try it", ["kim"]),
        ("kim, zed_42: both of you", "both of you", ["kim", "zed_42"]),
        ("[ox]: hi", "hi", ["[ox]"]),
        ("Ana: hi", "hi", ["Ana Silva"]),
        ("will: can you?", "can you?", ["will"]),
        ("kim> try it", "try it", ["kim"]),
        ("zed_42 -> try it", "try it", ["zed_42"]),
        ("ask Flurry, The Best or ana silva; thanks flurry!", "ask @user, @user or @user; thanks @user!", []),
        ("@410001 try it", "@user try it", []),
        ("kim:", "@user", ["kim"]),
        ("<@U1|old>: hi <@!2>", "hi @user", ["U1", "2"]),
        ("@Ana Silva is right, @kim.", "@user is right, @user.", ["Ana Silva", "kim"]),
        ("@kim#1234 and @kim.other and @stranger", "@user and @user and @user", ["kim"]),
        ("see /u/kim and u/some-one", "see @user and @user", ["kim"]),
        ("@张三你好", "@user你好", ["张三"]),
        ("ask ZED_42, [ox] or kim's friend Ana Silva", "ask @user, @user or @user's friend @user", []),
        ("half \ud83d a pair", "half \ufffd a pair", []),
    ],
)
def test_names_are_taken_out(text, cleaned, people):
    assert clean(text) == (cleaned, tuple(people))


@pytest.mark.parametrize(
    "text",
    [
        "well, I will go",
        "10:30 works, or @10 or @5pm or @noon",
        "10, 20 or 30",
        "note: kimchi is not skim milk",
        "http://example.org/@kim and kim@example.org",
        "C:\\temp",
        "I don't know",
        "reinstall the grub loader, then grub works",
        "use `@property`, @here",
        "Which is the best price? I can drop by. Drop it. The best!",
        "a silver lining, in one flurry",
        "well> and kim.txt; sold @1500 or @150000.50",
        "menu/items and kim.txt",
    ],
)
def test_ordinary_text_stays(text):
    assert clean(text) == (text, ())


def test_a_common_word_is_an_address_when_the_link_says_so():
    assert clean("will, try it", answered="will")[0] == "try it"


def test_addresses_are_replaced():
    text = "mail a.b+c@example.co.uk, or see (https://example.org/a?b=1) and www.example.org."
    assert clean(text, hides=True)[0] == "mail [email], or see ([url]) and [url]."


def test_a_long_message_that_redaction_shortens_is_counted_and_keeps_no_half_number(tmp_path):
    text = "4111 1111 1111 1111, " * 3000
    path = write_json_lines(tmp_path / "chat.jsonl", [{"speaker": "a", "text": "hi"}, {"speaker": "b", "text": text}])
    talks = turnloom.load_dataset("messages", data_files=path, redact=["card"], split="train")
    assert "1" not in talks[0]["utterances"][1]
    assert Provenance.of(talks).counts()["truncated:messages over 50,000 characters"] == 1
