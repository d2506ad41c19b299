"""What real exporters write, their faults included."""

import io
import json
import zipfile

import pytest

import turnloom
from turnloom.errors import InputError

from .fixtures import (
    as_csv,
    column,
    discord_message,
    irc_texts,
    read,
    slack_message,
    stream,
    telegram_message,
    write,
    write_irc,
)

THREAD = [slack_message(0, "U1", "tea?", 0), slack_message(1, "U2", "yes", 0)]
IRC = "irc-disentanglement"


def test_slack_passes_over_what_is_no_message(tmp_path):
    write(tmp_path / "tea" / "2023-11-14.json", [*THREAD, {"type": "reminder", "id": 4}])
    write(tmp_path / "tea" / "canvas_in_the_conversation.json", [{"id": "F1", "shares": {"ts": "1.000100"}}])
    write(tmp_path / "huddle_transcripts.json", [{"id": "F2"}])
    rows, counts = read("slack", tmp_path)
    assert column(rows, "reply_to") == [[-1, 0]]
    assert (counts["counts:files passed over"], counts["counts:records that are not messages"]) == (2, 1)


def test_slackdump_has_replies_inside_and_a_file_for_each_channel(tmp_path):
    replies = [THREAD[0], THREAD[1], slack_message(2, "U3", "no")]
    write(tmp_path / "C1.json", {"channel_id": "C1", "messages": [THREAD[0] | {"slackdump_thread_replies": replies}]})
    for at in (2, 3):
        write(tmp_path / f"C{at}.json", {"channel_id": f"C{at}", "messages": [slack_message(at, "U1", "alone")]})
    rows, counts = read("slack", tmp_path)
    assert (len(rows), rows[-1]["utterances"], rows[-1]["reply_to"]) == (2, ["tea?", "yes", "no"], [-1, 0, 0])
    assert counts["skipped:no reply link"] == 2


def test_slack_speakers_wrote_the_words(tmp_path):
    upload = {"subtype": "file_share", "file": {"initial_comment": {"user": "U1", "comment": "my list"}}}
    comment = {"subtype": "file_comment", "comment": {"user": "U2", "comment": "add milk"}}
    day = [slack_message(0, "U1", "<@U1> uploaded a file", **upload), slack_message(1, None, "commented on", **comment)]
    day += [slack_message(2 + at, "U9", "hm", bot_id="B1", username=name) for at, name in enumerate(["ola", "pia"])]
    day += [slack_message(4, "U2", "ok"), slack_message(5, "U1", "Slack's words", 5, subtype="huddle_thread")]
    rows, _ = read(
        "slack",
        write(tmp_path / "2016-03-04.json", [*day, slack_message(6, "U2", "coming", 5)]),
        linked_only=False,
        min_link_score=1,
    )
    assert column(rows, "utterances") == [["my list", "add milk", "hm", "hm", "ok"], ["[no text]", "coming"]]
    assert rows[0]["speakers"] == [1, 2, 3, 4, 2]


def test_names_in_a_zip_without_the_flag_for_utf8(tmp_path):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("xxxxxx/2023-11-14.json", json.dumps(THREAD))
    path = write(tmp_path / "export.zip", packed.getvalue().replace(b"xxxxxx", "雑談".encode()))
    assert stream("slack", path)[0]["source"].startswith("雑談/2023")


def telegram(tmp_path, *messages, edit=str):
    text = json.dumps({"type": "private_supergroup", "id": 55, "messages": messages}, indent=1)
    return read("telegram", write(tmp_path / "result.json", edit(text)))


def test_telegram_faults_are_mended_and_text_stays(tmp_path):
    emoji = {"type": "custom_emoji", "text": "!", "document_id": "PATH"}
    said = telegram_message(1, "Kim", 'a\x0cb C:\\x0C "document_id": x'), telegram_message(2, "Lee", ["hi", emoji], 1)
    [row], _ = telegram(
        tmp_path, *said, edit=lambda text: text.replace("\\f", "\\x0C").replace('"PATH"', "v/a (1).tgs")
    )
    assert row["utterances"] == [said[0]["text"], "hi!"]


@pytest.mark.parametrize(
    "record", [{"type": "unsupported"}, {"type": "message", "date": "2024-03-01", "rich_message": {"blocks": []}}]
)
def test_telegram_messages_with_no_text(tmp_path, record):
    [row], _ = telegram(tmp_path, {"id": 1, **record}, telegram_message(2, "Lee", "nice", 1))
    assert (row["utterances"], row["reply_to"]) == (["[no text]", "nice"], [-1, 0])


@pytest.mark.parametrize("has_starts", [True, False])
def test_telegram_topics_stay_apart(tmp_path, has_starts):
    starts = [{"id": id, "type": "service", "date": "2024-03-01", "action": "topic_created"} for id in (1, 2)]
    said = [telegram_message(id, f"P{id}", f"topic {1 + id % 2}", 1 + id % 2) for id in range(4, 10)]
    rows, counts = telegram(tmp_path, *starts * has_starts, *said)
    assert column(rows, "utterances") == [["topic 1"] * 2, ["topic 2"] * 2, ["topic 1"] * 3, ["topic 2"] * 3]
    assert "changed:links to missing messages dropped" not in counts


def test_telegram_forwards_are_their_authors_and_no_responses(tmp_path):
    said = [
        telegram_message(1, "Kim", "any news?"),
        telegram_message(2, "Lee", "closed, says Ines Varga", forwarded_from="Ines Varga"),
        telegram_message(3, "Lee", "see you", forwarded_from="Kim"),
        telegram_message(4, "Lee", "that is all"),
        telegram_message(5, "Lee", "one more", forwarded_from=None),
    ]
    [row], counts = telegram(tmp_path, *said)
    assert (row["utterances"][1:], row["speakers"]) == (["closed, says @user", "see you", "that is all"], [1, 2, 1, 3])
    assert (counts["counts:forwarded messages"], counts["skipped:no reply link"]) == (3, 1)


def test_telegram_peer_that_is_this_chat(tmp_path):
    said = telegram_message(1, "Kim", "a"), telegram_message(2, "Lee", "b", 1, reply_to_peer_id="channel55")
    assert column(telegram(tmp_path, *said)[0], "reply_to") == [[-1, 0]]


def channel(*messages):
    return {"guild": {"id": "1"}, "channel": {"id": "7"}, "messages": messages}


def test_discord_webhooks_post_for_many(tmp_path):
    authors = [{"id": "3", "name": name, "isBot": True} for name in ("ola_1", "pia_2", "ola_1")]
    said = [discord_message(at, "x", "hm", author=author) for at, author in enumerate(authors)]
    assert column(stream("discord", write(tmp_path / "a.json", channel(*said))), "speakers")[-1] == [1, 2, 1]


def test_discord_files_of_one_channel_and_their_attachments(tmp_path):
    write(tmp_path / "late.json", channel(discord_message(2, "lee", "yes", 1)))
    write(tmp_path / "old.json", channel(discord_message(1, "kim", "tea?")))
    write(tmp_path / "media" / "recipe-1A.json", {"leaves": 3})
    write(tmp_path / "media" / "prices-2B.csv", "tea,3\n")
    rows, counts = read("discord", tmp_path)
    assert (column(rows, "utterances"), counts["counts:files passed over"]) == ([["tea?", "yes"]], 2)


def test_discord_early_replies_and_unknown_types(tmp_path):
    said = [discord_message(1, "kim", "?", type="99"), discord_message(2, "lee", "early", 1, type="Default")]
    said += [discord_message(3, "ravi", "news", type="Default", reference={"messageId": "2", "channelId": "8"})]
    [row], counts = read("discord", write(tmp_path / "a.json", channel(*said)), linked_only=True)
    assert (row["utterances"], counts["counts:references that are not replies"]) == (["[no text]", "early"], 1)


def test_discord_strangers_lose_only_their_first_word_as_the_card_says(tmp_path):
    said = discord_message(1, "kim", "who?"), discord_message(2, "lee", "@Ines Varga knows", 1)
    assert stream("discord", write(tmp_path / "a.json", channel(*said)))[0]["utterances"][1] == "@user Varga knows"


@pytest.mark.parametrize("corpus", ["discord", "messages"])
@pytest.mark.parametrize("date", ["2024-03-04T10:0{}:00.0000000+00:00", "04-Mar-24 10:0{} AM"])
def test_discord_csv(tmp_path, corpus, date):
    said = [
        (11, "kim#0042", "tea?"),
        (12, "lee", "Pinned a message."),
        (12, "lee", "yes <:cup:123>"),
        (12, "hook", "no"),
    ]
    lines = [
        {"AuthorID": id, "Author": name, "Date": date.format(at), "Content": text, "Attachments": "", "Reactions": ""}
        for at, (id, name, text) in enumerate(said)
    ]
    [_, row], counts = read(corpus, write(tmp_path / "tea.csv", as_csv(lines)).parent)
    assert (row["utterances"], row["speakers"]) == (["tea?", "yes :cup:", "no"], [1, 2, 3])
    assert counts["skipped:system message"] == 1


@pytest.mark.parametrize("time", ["NOT_RECORDED", "02:10.5"])
def test_convokit_times_that_are_no_dates(tmp_path, time):
    lines = [{"id": id, "speaker": id, "text": id, "conversation_id": "b", "timestamp": time} for id in "bac"]
    [*_, row], counts = read("convokit", write(tmp_path / "utterances.jsonl", lines))
    assert (row["utterances"], counts["changed:times that are no dates ignored"]) == (["b", "a", "c"], 3)


def meta_message(second, name, text=None, **more):
    content = {} if text is None else {"content": text.encode().decode("latin-1")}
    sender = name.encode().decode("latin-1")
    return {"sender_name": sender, "timestamp_ms": 1_700_000_000_000 + 1000 * second, **content, **more}


def test_messenger_and_instagram(tmp_path):
    late = [meta_message(6, "Zoë Brandt", "merci 🙂"), meta_message(5, "Zoë Brandt", "Liked a message")]
    late += [meta_message(4, "Ivo Kerr", "Ivo called you.", call_duration=9), meta_message(3, "Ivo Kerr", photos=[])]
    early = [meta_message(2, "Ivo Kerr", "oui"), meta_message(1, "Zoë Brandt", "un café ?")]
    for number, messages in enumerate([late, early], 1):
        content = {"participants": [{"name": "Ivo Kerr"}], "messages": messages}
        write(tmp_path / "inbox" / "ivokerr_123" / f"message_{number}.json", content)
    write(tmp_path / "ads" / "topics.json", {"topics": ["tea"]})
    [*_, row], counts = read("messages", tmp_path)
    assert (row["utterances"], row["speakers"]) == (["un café ?", "oui", "merci 🙂"], [1, 2, 1])
    assert row["source"].startswith("inbox/user/message_1.json")
    assert (counts["skipped:no text"], counts["skipped:system message"]) == (2, 1)


def test_messengers_encrypted_chats(tmp_path):
    said = [("Ivo Kerr", "Ã©", False), ("Zoë", "User unsent a message", True), ("Zoë", "hm", False)]
    messages = [{"senderName": who, "text": text, "isUnsent": gone, "timestamp": 1} for who, text, gone in said]
    path = write(tmp_path / "Ivo Kerr_1.json", {"participants": ["Ivo Kerr"], "threadName": "x", "messages": messages})
    data = turnloom.load_dataset("messages", data_files=path, split="train")
    assert data["utterances"] == [["Ã©", "hm"]]
    assert "Ivo" not in data[0]["source"] + data.info.provenance.inputs[0].name


def test_irc_new_domains(tmp_path):
    log, links = irc_texts()
    write(tmp_path / "rust.0.annotation.txt", links)
    dated = "".join(f"rust 2018-05-31 {line[:6]}:07{line[6:]} \n" for line in log.splitlines())
    write(tmp_path / "rust.0.ascii.txt", dated)
    assert stream(IRC, tmp_path)[-1]["utterances"] == ["is the café open?", "until six", 'no, it is "shut"']


def test_irc_channel_two(tmp_path):
    log = "=== Ola entered the room.\n[01:00] <Ola> hi\n=== Pia left the room (quit: ).\n[01:00] <Kim> Ola> hello\n"
    for part in ("all", "dev", "pilot-dev", "test"):
        write_irc(tmp_path / "channel-two", log, "1 3 -\n", name=f"channel-two.{part}")
    splits = turnloom.load_dataset(IRC, data_dir=tmp_path / "channel-two")
    assert splits.num_rows == {"train": 1, "validation": 1, "test": 1}  # the pilot is train, and all is not read
    assert splits["test"]["utterances"] == [["hi", "hello"]]
    for folder in ("train", "new-domains", "annotation-process/pilot-data"):
        write_irc(tmp_path / folder, *irc_texts())
    alone = turnloom.load_dataset(IRC, data_dir=tmp_path / "train")
    assert turnloom.load_dataset(IRC, data_dir=tmp_path).num_rows == alone.num_rows


def test_personachat_as_hugging_face_lays_it_out(tmp_path):
    rounds = [{"history": ["hi"], "candidates": ["no", "hello"]}]
    rounds += [{"history": ["hi", "hello", "tea ?"], "candidates": ["rain", "yes"]}]
    dialogue = {"personality": ["i like tea ."], "utterances": rounds}
    path = write(tmp_path / "chats.json", {"train": [dialogue] * 2, "valid": [dialogue]})
    splits = turnloom.load_dataset("personachat", data_files=path)
    text = "1 your persona: i like tea .\n2 hi\thello\t\tno|hello\n3 tea ?\tyes\t\train|yes\n"
    [twin] = stream("personachat", write(tmp_path / "chats.txt", text))
    assert splits.num_rows == {"train": 2, "validation": 1}
    assert splits["validation"][0] | {"source": ""} == twin | {"source": ""}
    with pytest.raises(InputError, match="round 1 needs all turns"):
        stream("personachat", write(path, [dialogue | {"utterances": rounds[1:]}]))


def test_ubuntu_irc_links_to_self_and_stray_digits(tmp_path, caplog):
    record = {"context": ["a 0", "b 1"], "relation_at": [[1, 1]], "ctx_spk": [1, 2], "ctx_adr": [-1, 2]}
    path = write(tmp_path / "x.json", record | {"answer": "c 0", "ans_idx": 1, "ans_spk": 1, "ans_adr": 2})
    for _ in ("made", "from the cache"):
        caplog.clear()
        assert turnloom.load_dataset("ubuntu-irc", data_files=path, split="train")["reply_to"] == [[-1, -1, 1]]
        assert "3 of 3 texts end in 0 or 1" in caplog.text
        assert "changed 1 (links from a turn to itself dropped)" in caplog.text
