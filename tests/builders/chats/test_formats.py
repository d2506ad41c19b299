"""What is particular to each format."""

import pytest

import turnloom
from turnloom.errors import InputError

from .fixtures import (
    as_lines,
    column,
    discord_message,
    irc_texts,
    read,
    records,
    slack_message,
    stream,
    telegram_message,
    write,
    write_irc,
)


def test_irc_lines_and_links(tmp_path):
    log = (
        b"=== ravi_ [n=r@host]  has joined #help\n"
        b"[12:58] <kim> a\x0cb\xe2\x80\xa8c\xc2\x85d\n"
        b"[12:59] <Lee> caf\xe9 for ravi_\n"
        b"=== kim nods\n"
        b"[01:00]  * lee waves\n"
        b"[01:00] -server- notice\n"
        b"[01:01] <kim> lee: not annotated\n"
        b"[01:02] <lee> nor this\n"
    )
    write(tmp_path / "day.ascii.txt", "not read")
    write(tmp_path / "day.tok.txt", "not read")
    links = "1 1 -\n0 1 -\n1 2 -\n1 3 -\n2 3 -\n3 4 -\n4 50 -\n"
    rows, counts = read("irc-disentanglement", write_irc(tmp_path, log, links))
    assert rows[2]["utterances"] == ["a\x0cb\u2028c\x85d", "caf\ufffd for @user", "nods", "waves"]
    assert (rows[2]["speakers"], rows[2]["reply_to"]) == ([1, 2, 1, 2], [-1, 0, 1, 2])
    assert (len(rows), counts["skipped:no reply link"], counts["counts:inferred links"]) == (3, 2, 0)
    assert counts["skipped:system message"] == 2
    for change in ("undecodable bytes replaced", "extra parents dropped", "links from missing messages dropped"):
        assert counts[f"changed:{change}"] == 1
    assert stream("irc-disentanglement", tmp_path / "day.*") == rows


def test_irc_splits_come_from_folders(tmp_path):
    for folder in ("train", "dev", "test"):
        write_irc(tmp_path / "data" / folder, *irc_texts(), name="2020.train-a")
    splits = turnloom.load_dataset("irc-disentanglement", data_dir=tmp_path)
    assert splits.num_rows == {"train": 2, "validation": 2, "test": 2}
    assert len({data[0]["thread"] for data in splits.values()}) == 3


def test_irc_bad_input(tmp_path):
    log, links = irc_texts()
    write_irc(tmp_path, "stray\n" + log, "1 2 -\n1 3 -\n")
    with pytest.raises(InputError, match=r"day.raw.txt, line 1: expected '\[12:34\]"):
        stream("irc-disentanglement", tmp_path)
    assert stream("irc-disentanglement", tmp_path, on_error="skip")[-1]["reply_to"] == [-1, 0, 0]
    write_irc(tmp_path, log, links + "7\n")
    with pytest.raises(InputError, match=r"day.annotation.txt, line 4: expected 'PARENT CHILD -'"):
        stream("irc-disentanglement", tmp_path)
    for name in ("day.raw.txt", "day.annotation.txt"):
        with pytest.raises(InputError, match="Pass both files"):
            stream("irc-disentanglement", tmp_path / name)


def test_molweni_wrapped_and_stac(tmp_path):
    [dialogue] = records("molweni", [("A", "wood?", None), ("B", "no", 0), ("C", "A: hi", None), ("A", "ho", None)])
    dialogue["relations"] += [{"x": 3, "y": 2, "type": "Conditional"}, {"x": 0, "y": 9, "type": "QAP"}]
    rows, counts = read("molweni", write(tmp_path / "stac.json", as_lines([dialogue])))
    assert column(rows, "reply_to") == [[-1, 0]]
    assert counts["changed:links to later messages dropped"] == 1
    for folder in ("DP", "MRC"):
        write(tmp_path / "repo" / folder / "dev.json", {"data": {"title": "dev", "dialogues": [dialogue]}})
    assert column(stream("molweni", tmp_path / "repo"), "utterances") == column(rows, "utterances")


@pytest.mark.parametrize("keys", [("speaker", "conversation_id", "reply_to"), ("user", "root", "reply-to")])
def test_convokit(tmp_path, keys):
    said = [("c", "thanks u/kim_1", "[deleted]", "r", "b"), ("r", "", "kim_1", "r", None)]
    said += [("b", "[removed]", "[deleted]", "r", "r"), ("x", "alone", "kim_1", "x", None)]
    lines = [dict(zip(("id", "text", *keys), values, strict=True), timestamp=None) for values in said]
    write(tmp_path / "utterances.jsonl", as_lines(lines))
    write(tmp_path / "speakers.json", {"kim_1": {}})
    [row], counts = read("convokit", tmp_path)
    assert row["utterances"] == ["[no text]", "[no text]", "thanks u/kim_1"]
    assert stream("convokit", tmp_path, keep_names=False)[0]["utterances"][2] == "thanks @user"
    assert (row["speakers"], row["reply_to"]) == ([1, 2, 3], [-1, 0, 1])
    assert counts["skipped:no reply link"] == 1


def test_slack(tmp_path):
    write(tmp_path / "users.json", [{"id": "U01", "name": "kim", "profile": {"real_name": "Kim Park"}}])
    write(tmp_path / "channels.json", [{"id": "C1", "name": "dev"}])
    reply = slack_message(9, "U02", "<@U01>: see <https://e.org/?a&amp;b|this> in <#C1|dev> <!here>", 1)
    first = [
        slack_message(0, "U02", "<@U02> has joined the channel", subtype="channel_join"),
        slack_message(1, "U01", "R&amp;D &lt;3 &amp;lt;", 1),
        slack_message(1, "U02", "same ts"),
        reply,
    ]
    bot = {"ts": "1700090001.000100", "thread_ts": "1700000001.000100", "text": "built \ud83d", "bot_id": "B1"}
    second = [reply, slack_message(90000, "U02", "ask Kim Park", 1, subtype="thread_broadcast"), bot]
    second += [slack_message(90002 + at, "U01", f"orphan {at}", -5) for at in range(2)]
    second += [slack_message(90003, "U02", "elsewhere")]
    write(tmp_path / "dev" / "2023-11-14.json", first)
    write(tmp_path / "dev" / "2023-11-15.json", second)
    write(tmp_path / "test" / "2023-11-14.json", [slack_message(0, "U01", "hi"), slack_message(1, "U02", "<@U01> ho")])
    assert list(turnloom.load_dataset("slack", data_dir=tmp_path)) == ["train"]
    rows, counts = read("slack", tmp_path, drop_bots=False, linked_only=False, min_link_score=1)
    thread = ["R&D <3 &lt;", "see this (https://e.org/?a&b) in #dev @here", "ask @user", "built \ufffd"]
    assert column(rows, "utterances")[2:] == [thread, ["orphan 0", "orphan 1"], ["hi", "@user ho"]]
    assert (rows[2]["speakers"], rows[2]["reply_to"]) == ([1, 2, 2, 3], [-1, 0, 0, 0])
    assert (counts["counts:given links"], counts["counts:inferred links"]) == (3, 1)
    assert counts["skipped:copy of another message"] == counts["changed:broken characters replaced"] == 1


def test_slack_deleted_root_in_a_private_group(tmp_path):
    day = [slack_message(0, "USLACKBOT", "This message was deleted.", 0, subtype="tombstone")]
    write(tmp_path / "mpdm-kim--silent-1" / "2023-11-14.json", [*day, slack_message(1, "U01", "why?", 0)])
    [row] = stream("slack", tmp_path)
    assert row["utterances"] == ["[no text]", "why?"]
    assert row["source"].startswith("mpdm-user/2023-11-14.json, line ")


def test_discord(tmp_path):
    friend = {"id": "5", "name": "quiet", "nickname": "Quiet One"}
    first = [
        discord_message(1, "kim", "", attachments=[{"fileName": "cat.png"}]),
        discord_message(2, "lee", "Pinned a message.", 1, type="ChannelPinnedMessage"),
        discord_message(3, "lee", "forwarded", reference={"type": "Forward", "messageId": "1"}),
        discord_message(4, "lee", "too old", 59),
    ]
    second = [discord_message(5, "Deleted User", "@Quiet One look <@5> <:cat:123>", 1, mentions=[friend])]
    second += [discord_message(6, "Deleted User", "cute", 5)]
    write(tmp_path / "dev [7].json", {"guild": {"id": "1"}, "channel": {"id": "7"}, "messages": first})
    write(tmp_path / "dev [7] [part 2].json", {"guild": {"id": "1"}, "messages": second, "messageCount": 2})
    write(tmp_path / "empty [8].json", {"guild": {"id": "1"}, "messages": []})
    rows, counts = read("discord", tmp_path, linked_only=False, min_link_score=1)
    assert column(rows, "reply_to") == [[-1, -1], [-1, 0], [-1, 0, 1]]
    assert (rows[2]["utterances"], rows[2]["speakers"]) == (["[no text]", "@user look @user :cat:", "cute"], [1, 2, 3])
    assert counts["counts:references that are not replies"] == 2
    assert counts["changed:links to missing messages dropped"] == 1


def test_no_account_reaches_an_output(tmp_path, cli, toy):
    said = [discord_message(1, "kimiko", "hello @lee_77"), discord_message(2, "lee_77", "kimiko: hi", 1)]
    path, out = write(tmp_path / "Direct Messages - kimiko [7].json", {"messages": said}), tmp_path / "out"
    done = cli("build", "addressee", "--corpus", "discord", "--data", path, "-o", out, "--tokenizer", toy)
    assert done.status == 0, done.err
    written = str(stream("discord", path)) + (out / "manifest.json").read_text()
    written += (out / "README.md").read_text()
    assert [secret for secret in ("kimiko", "lee_77", said[0]["author"]["id"]) if secret in written] == []


def test_telegram(tmp_path):
    pieces = ["hi ", {"type": "mention_name", "text": "Kim", "user_id": 3}, {"type": "bold", "text": " and "}]
    group = [
        {"id": 1, "type": "service", "date": "2024-03-01T10:00:00", "actor": "Kim", "action": "topic_created"},
        telegram_message(2, None, "anyone?", 1),
        telegram_message(3, None, [*pieces, {"type": "mention", "text": "@someone"}], 2),
        telegram_message(4, "Kim", "other chat", 2, reply_to_peer_id="channel9"),
        telegram_message(5, "Lee", "gone", 50),
    ]
    left = [telegram_message(2, "Kim", "one"), telegram_message(3, "Lee", "two", 2)]
    account = {
        "contacts": {"list": [{"first_name": "Kim"}]},
        "chats": {"about": "", "list": [{"id": 1, "messages": group}, {"id": 2, "messages": []}, {"id": 3}]},
        "left_chats": {"list": [{"id": 4, "messages": left}]},
    }
    write(tmp_path / "all" / "chats" / "chat_1" / "files" / "sticker.json", {"v": 5})
    rows, counts = read("telegram", write(tmp_path / "all" / "result.json", account).parent)
    assert column(rows, "utterances") == [["anyone?", "hi @user and @user"], ["one", "two"]]
    assert (rows[0]["speakers"], column(rows, "reply_to")) == ([1, 2], [[-1, 0], [-1, 0]])
    assert counts["changed:links to missing messages dropped"] == 2
    assert counts["skipped:system message"] == 1
    one_chat = write(tmp_path / "result.json", {"name": "Kim", "type": "personal_chat", "messages": left})
    assert column(stream("telegram", one_chat), "utterances") == [["one", "two"]]
