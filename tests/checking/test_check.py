import json

import datasets
import pytest

import turnloom
from support import CHAT_TOKENIZER, rows_of, sample, talk, write_json_lines
from turnloom.processing import _RECIPES

LONG = "have you tried turning it off"
PRIVATE = {
    "e-mail addresses": "kim@example.org",
    "phone numbers": "+44 20 7946 0958",
    "card numbers": "4111 1111 1111 1111",
    "secrets": "password: hunter22",
}


def pairs(*responses):
    return rows_of(*(talk([f"q {at}", response], [1, 2]) for at, response in enumerate(responses)))


def by_kind(report):
    return {finding["kind"]: finding for finding in report["findings"]}


@pytest.mark.parametrize("streaming", [False, True])
def test_leakage_is_of_long_responses_whatever_their_case_and_spacing(streaming):
    chinese = "你试过把它关掉然后再打开吗"
    data = {
        "train": rows_of(talk([LONG, chinese, "yes it is"], [1, 2, 1])),
        "test": pairs("yes it is", " Have  you\ttried turning it OFF ", f"{LONG} again", chinese, "a b c d e f"),
    }
    report = turnloom.check({name: rows.to_iterable_dataset() if streaming else rows for name, rows in data.items()})
    assert (report["leakage"], report["rows"], report["ok"]) == ({"test": 0.5}, {"train": 1, "test": 5}, False)
    assert by_kind(report)["leakage"]["examples"] == ["row 1", "row 3"]


def test_a_mixtures_sources_leak_into_each_other():
    report = turnloom.check(
        turnloom.mix({"a": {"train": pairs(LONG)}, "b": {"train": pairs("x"), "test": pairs(LONG)}})
    )
    assert (report["leakage"], by_kind(report)["leakage"]["source"]) == ({"test": 1}, "b")


def test_repeats_and_unlinked_rows():
    same, unlinked = talk(["a", "b"], [1, 2]) | {"label": 1}, talk(["a", "c"], [1, 2], [-1, -1]) | {"label": 1}
    found = by_kind(turnloom.check(rows_of(same, same | {"label": 0}, unlinked, same, same)))
    assert {kind: (own["count"], own["examples"]) for kind, own in found.items()} == {
        "repeated rows": (2, ["row 3", "row 4"]),
        "no link": (1, ["row 2"]),
    }
    verdicts = [
        (rows_of(same, unlinked), None),
        (rows_of(same, unlinked), turnloom.Speaker()),
        (rows_of(unlinked), None),
    ]
    assert [turnloom.check(rows, recipe)["ok"] for rows, recipe in verdicts] == [False, True, True]


def chat(question, content, **more):
    said = [{"role": "system", "content": content}, {"role": "user", "content": question}]
    return {"messages": [*said, {"role": "assistant", "content": content, **more}]}


@pytest.mark.parametrize(
    "row",
    [
        lambda text: chat(text, LONG),
        lambda text: chat([{"type": "text", "text": text}], [{"type": "text", "text": LONG}]),
        lambda text: {"messages": json.dumps(chat(text, LONG)["messages"])},
        lambda text: {"messages": [text, LONG]},
    ],
)
def test_messages_in_any_form_are_turns(row):
    found = by_kind(turnloom.check({"train": pairs(LONG), "test": rows_of(row("a"), row("b"))}))
    assert {kind: own["count"] for kind, own in found.items()} == {"leakage": 2}


def test_rows_that_differ_are_no_repeats():
    calls = rows_of(*(chat("go", None, tool_calls=[{"name": name}]) for name in "ab"))
    other_layout = rows_of(*({"messages": [{"from": "human", "value": text}]} for text in "ab"))
    joined = datasets.concatenate_datasets([pairs("a"), rows_of(chat("a", "b"), chat("a", "c"))])
    named_links = rows_of(talk(["a", "b"], [1, 2]) | {"reply_to": ["", "m1"]})
    assert [turnloom.check(rows)["findings"] for rows in (calls, other_layout, joined, named_links)] == [[]] * 4


def test_a_column_of_text_named_source_is_searched_and_not_printed():
    found = by_kind(turnloom.check(rows_of({"source": "mail kim@example.org, before 12", "target": "x"})))
    assert found["e-mail addresses"]["examples"] == ["row 0"]


def test_private_text_is_counted_and_never_printed_and_the_remedy_works(cli, tmp_path):
    said = ["hello", *(f"use {text} now" for text in PRIVATE.values())]
    messages = [
        {"id": at + 1, "speaker": f"p{at % 2}", "text": text, "reply_to": 1 if at else None}
        for at, text in enumerate(said)
    ]
    data = ["--corpus", "messages", "--data", write_json_lines(tmp_path / "chat.jsonl", messages), "--max-turns", 2]
    lenient, strict, as_json = (
        cli("check", *data, "--redact", "none", *more) for more in ([], ["--strict"], ["--json"])
    )
    assert (lenient.status, strict.status, as_json.status) == (0, 1, 0)
    found = by_kind(json.loads(as_json.out))
    assert {kind: own["examples"] for kind, own in found.items()} == {
        kind: [f"chat.jsonl, line {line}"] for line, kind in enumerate(PRIVATE, 2)
    }
    assert not [text for text in PRIVATE.values() if text in strict.out + as_json.out]
    kinds = ",".join(own["remedy"].removesuffix(".").split()[-1] for own in found.values())
    assert cli("check", *data, "--strict", "--redact", kinds).status == 0


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [{"role": "system", "content": "key AKIAIOSFODNN7EXAMPLE"}, {"role": "user", "content": None}]},
        {"sentence": "a", "source": "a whole article", "notes": [["x", "ftp://kim:pw@host/"]]},
    ],
)
def test_secrets_are_found_in_any_column(row):
    assert by_kind(turnloom.check(rows_of(row)))["secrets"]["examples"] == ["row 0"]


def test_a_recipes_findings_name_their_rows(toy):
    rows = [talk(["a", "b", f"c {'d ' * at}"], [1, 2, 1]) for at in range(40)]
    rows[17], rows[31] = talk(["a", "é€", "b"], [1, 2, 1]), talk(["a", "b"], [1, 2], [-1, -1])
    for recipe, kind in [(turnloom.Addressee, "no addressee target"), (turnloom.Speaker, "skipped: new responder")]:
        found = by_kind(turnloom.check(rows_of(*rows), recipe(tokenizer=toy)))
        assert (found[kind]["examples"], found["unknown tokens"]["examples"]) == (["row 31"], ["row 17"])


def test_skipped_rounds_are_a_share_of_all_rounds():
    (found,) = turnloom.check(sample("focus"), turnloom.Chat(tokenizer=CHAT_TOKENIZER, max_length=8))["findings"]
    assert (found["count"], found["total"], found["share"]) == (8, 8, 1)


def test_what_rules_score(toy):
    rows = rows_of(talk(list("abcd"), [1, 2, 2, 1], [-1, 0, 0, 2]))
    rules = turnloom.check(rows, turnloom.Addressee(tokenizer=toy))["baselines"]["train"]["addressee"]
    assert {name: found["P@1"] for name, found in rules.items()} == pytest.approx(
        {"chance": (1 + 1 / 2 + 2 / 3) / 3, "the previous turn": 2 / 3, "the latest turn by someone else": 1}
    )


def test_snd_is_guessed_from_speaker_ids_only_in_the_original(shared):
    talks = turnloom.load_dataset("molweni", data_dir=shared / "data/molweni", split="validation")
    reports = (turnloom.check(talks, turnloom.MpcBert(objectives=["snd"], original=on)) for on in (True, False))
    usual, hidden = (report["baselines"]["validation"]["SND"]["a table of the speaker ids"] for report in reports)
    assert usual["accuracy"] > 0.65 > 0.52 > hidden["accuracy"]


@pytest.mark.parametrize("name", [*_RECIPES, "addressee --graph", "speaker --graph"])
def test_every_recipe_is_checked(name, cli):
    done = cli("check", *name.split(), "--sample", "--json", *["--tokenizer", CHAT_TOKENIZER] * (name == "chat"))
    report = json.loads(done.out, parse_constant=pytest.fail)
    assert bool(report["baselines"]["train"]) == (name not in ("chat", "seq2seq", "bi-encoder"))
    assert all(finding["examples"] for finding in report["findings"])


def test_an_empty_split_and_rows_with_no_text():
    talks = sample("ubuntu-irc")
    report = turnloom.check({"train": talks, "test": talks.select([])}, turnloom.Speaker())
    assert (report["leakage"], report["baselines"]["test"]) == ({"test": 0}, {})
    with pytest.raises(turnloom.InputError, match="no text"):
        turnloom.check(turnloom.prepare(talks, turnloom.Speaker()))


def test_the_page_has_the_findings(cli, tmp_path):
    record = {"context": ["hi"], "ctx_spk": [1], "ctx_adr": [-1], "relation_at": [], "ans_spk": 2, "ans_adr": 1}
    for name in ("train.json", "test.json"):
        write_json_lines(tmp_path / name, [record | {"answer": LONG, "ans_idx": 0}])
    assert cli("show", "addressee", "--data", tmp_path, "--html", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert all(words in page for words in ("100.0% in test", "test.json, line 1", "the previous turn"))


def test_one_split_is_compared_with_train_which_is_not_searched(cli, tmp_path):
    for split, said in [("train", [LONG, "kim@example.org", "b"]), ("test", ["c", LONG])]:
        write_json_lines(tmp_path / f"{split}.jsonl", [{"dialog": said}])
    report = json.loads(cli("check", "--corpus", "conversations", "--data", tmp_path, "--split", "test", "--json").out)
    assert (report["rows"], report["leakage"], list(by_kind(report))) == ({"test": 1}, {"test": 1}, ["leakage"])
