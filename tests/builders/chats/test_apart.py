"""Messages of two chats never meet in one conversation."""

import json

import pytest

import turnloom
from support import write_json_lines


@pytest.mark.parametrize(("reply_to", "chats"), [(None, 2), (2, 1)])
def test_each_list_of_messages_is_a_chat_unless_a_reply_joins_them(reply_to, chats, tmp_path):
    said = [{"id": at, "speaker": "ab"[at % 2], "text": f"say {at}", "reply_to": None} for at in range(1, 5)]
    said[2]["reply_to"] = reply_to
    file = write_json_lines(tmp_path / "in.jsonl", [{"messages": said[:2]}, {"messages": said[2:]}])
    assert len(set(turnloom.load_messages("messages", data_files=file, split="train")["chat"])) == chats


def test_a_glob_for_each_channel(tmp_path):
    for at, channel in enumerate(["general", "random"], 1):
        (tmp_path / channel).mkdir()
        (tmp_path / channel / "2024-01-01.json").write_text(json.dumps([{"user": "U1", "text": "a", "ts": f"{at}.0"}]))
    globs = [f"{tmp_path}/general/*.json", f"{tmp_path}/random/*.json"]
    assert len(set(turnloom.load_messages("slack", data_files=globs, split="train")["chat"])) == 2
