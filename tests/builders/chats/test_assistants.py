"""From a group chat to the replies of one person."""

import json

import pytest

import turnloom
from turnloom.errors import SettingsError

from .fixtures import as_csv, column, discord_message, read, slack_message, stream, table, telegram_message, write


@pytest.fixture
def texts_of(tmp_path):
    def run(talk, **options):
        rows, _ = read("messages", write(tmp_path / "chat.csv", as_csv(table(talk))), **options)
        found = [
            (row["utterances"], row.get("responses") or [{"turns": range(len(row["utterances"]))}]) for row in rows
        ]
        return ["|".join(texts[at] for at in own["turns"]) for texts, responses in found for own in responses]

    return run


def alternating(minutes):
    return as_csv(
        [{"speaker": ["Ola", "Pia Berg"][at % 2], "text": f"m{at}", "time": 60 * minutes * at} for at in range(100)]
    )


@pytest.mark.parametrize("minutes", [1, 90])
def test_all_of_one_persons_replies_are_targets(tmp_path, minutes):
    talks = turnloom.load_dataset(
        "messages", data_files=write(tmp_path / "a.csv", alternating(minutes)), assistant="pia berg"
    )
    rows = turnloom.prepare(talks["train"], turnloom.Chat(style="prompt-completion"))
    assert [reply["content"] for [reply] in rows["completion"]] == [f"m{at}" for at in range(1, 100, 2)]
    assert [prompt[-1]["content"] for prompt in rows["prompt"]] == [f"m{at}" for at in range(0, 100, 2)]


def test_no_message_is_in_two_splits(tmp_path):
    path = write(tmp_path / "a.csv", alternating(90))
    splits = turnloom.load_dataset("messages", data_files=path, assistant="Pia Berg", split_fractions=(0.5, 0.5))
    train, validation = ({text for turns in data["utterances"] for text in turns} for data in splits.values())
    assert train
    assert validation
    assert not train & validation


def test_bursts_links_and_several_assistants(texts_of):
    talk = [
        ("kim", "a", None),
        ("ola", "b", None),
        ("lee", "c", 0),
        ("lee", "d", None),
        ("lee", "e", 1),
        ("kim", "f", 3),
    ]
    assert texts_of(talk, assistant="lee") == ["a|b|c\nd", "a|b|c\nd|e"]
    assert texts_of(talk, assistant=["@Lee", "kim", "ola"]) == ["a|b", "a|b|c\nd", "a|b|c\nd|e", "a|b|c\nd|e|f"]
    assert texts_of(talk, assistant=["ola", "kim"], linked_only=True) == ["a|b|c|d|e|f"]


@pytest.mark.parametrize("name", ["Doe, Ines", "user765", "765"])
def test_names_and_ids_reach_no_output(tmp_path, cli, name):
    said = [telegram_message(1, "Ola", "tea?"), telegram_message(2, "Doe, Ines", "yes") | {"from_id": "user765"}]
    path, out = write(tmp_path / "result.json", {"messages": said}), tmp_path / "out"
    done = cli(
        "build", "chat", "--style", "messages", "--data", path, "--assistant", name, "--assistant", "ola", "-o", out
    )
    assert done.status == 0, done.err
    manifest = json.loads((out / "manifest.json").read_text())
    assert (manifest["splits"]["train"]["written"], manifest["corpus"]["options"]["assistant"]) == (1, ["[hidden]"] * 2)
    assert not any(b"Ines" in file.read_bytes() or b'"ola' in file.read_bytes() for file in out.rglob("*.*"))


def test_an_unknown_name_lists_the_most_active(tmp_path):
    write(tmp_path / "users.json", [{"id": "U1", "name": "kim"}, {"id": "U2", "name": "lee"}])
    write(tmp_path / "a" / "2024-01-01.json", [slack_message(at, "U1", "hm") for at in range(3)])
    write(tmp_path / "b" / "2024-01-01.json", [slack_message(0, "U1", "tea?"), slack_message(1, "U2", "yes")])
    assert len(turnloom.load_dataset("slack", data_dir=tmp_path, assistant="lee", num_proc=2, split="train")) == 1
    with pytest.raises(SettingsError, match=r"Nobody is called 'le'.*'kim' \(4\), 'lee' \(1\)"):
        turnloom.load_dataset("slack", data_dir=tmp_path, assistant=["kim", "le"])


def test_bots_give_no_responses(tmp_path, texts_of):
    said = [discord_message(1, "kim", "a"), discord_message(2, "helper", "b", 1), discord_message(3, "kim", "c", 2)]
    said[1]["author"]["isBot"] = True
    rows, counts = read("discord", write(tmp_path / "a.json", {"messages": said}), drop_bots=True)
    assert (column(rows, "utterances"), counts["counts:rows left out: reply by a bot"]) == ([["a", "b", "c"]], 1)
    assert texts_of([("kim", "a", None), ("Talbot", "b", None), ("TeaBot", "c", None)], drop_bots=True) == ["a|b"]


def test_short_replies(texts_of):
    replies = ["ok then", "@ola !! https://example.org ok", "that will do", "好的谢谢"]
    talk = [("kim", "a", None), *(("lee", text, 0) for text in replies)]
    assert texts_of(talk, min_reply_words=3, max_turns=2, redact="url") == ["a|that will do", "a|好的谢谢"]


def test_repeats_are_found_across_files(tmp_path):
    for name, reply in {"a": "yes", "b": "no", "c": "yes"}.items():
        write(tmp_path / f"{name}.csv", as_csv(table([("kim", "tea?", None), (name, reply, 0)])))
    rows, counts = read("messages", tmp_path, dedupe=True, num_proc=2)
    assert (rows, counts["counts:rows left out: repeated"]) == (stream("messages", tmp_path)[:2], 1)


KINDS = {
    "email": ["a.b@example.org"],
    "url": ["https://example.org/a"],
    "phone": ["+44 20 7946 0958", "(415) 555-0132", "555-123-4567"],
    "card": ["4111 1111 1111 1111", "378282246310005"],
    "ip": ["192.0.2.7", "2001:db8::1"],
    "secret": ["ghp_" + "a1" * 18, "AKIA" + "EXAMPLE1" * 2, "xoxb-1234567-3456789-abcDEF", "sk-proj-" + "x1" * 15],
}


@pytest.mark.parametrize("kind", KINDS)
def test_redacting(texts_of, kind):
    talk = [("kim", f"see {text}, ok", None) for texts in KINDS.values() for text in texts]
    expected = [f"see {f'[{kind}]' if own == kind else text}, ok" for own, texts in KINDS.items() for text in texts]
    assert texts_of(talk, redact=["none", kind], max_turns=99, linked_only=False) == ["|".join(expected)]


def test_redacting_leaves_other_numbers(texts_of):
    plain = "at 10:30:15 on 2024-01-31, order 4111111111111112 of 9999999999999, v1.2.3.4.5, std::bad, a token: later"
    talk = [("kim", plain, None), ("lee", "password: hunter22 or call 020 7946 0958", None)]
    found = texts_of(talk, redact=list(KINDS), phone_regions="US,gb")
    assert found == [f"{plain}|password: [secret] or call [phone]"]
