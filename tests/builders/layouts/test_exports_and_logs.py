"""Tables with roles, apps' exports and logs, given to the command with no --corpus. All files are model-written."""

import json

import pytest

import turnloom

from ..chats.fixtures import slack_message
from ..corpora import json_lines, read

Q, A = "Is the oven hot?", "Not yet."


def test_a_role_column_says_who_the_assistant_is(build):
    second = "2,system,Be brief.\n2,user,Now?\n2,assistant,Yes.\n"
    built = build({"a.csv": f"chat_id,role,content\n1,user,{Q}\n1,assistant,{A}\n1,user,Oh.\n{second}"})
    assert (built.prompts, built.targets) == ([[("user", Q)], [("system", "Be brief."), ("user", "Now?")]], [A, "Yes."])


def test_named_people_with_roles_lose_their_names_and_addresses(build):
    table = "name,role,content\nIda Berg,user,I am ida@example.org\nHelper,assistant,Thanks Ida Berg\n"
    built = build({"a.csv": table})
    assert (built.prompts, built.targets) == ([[("user", "I am [email]")]], ["Thanks @user"])


@pytest.mark.parametrize(("role", "address"), [("user", "[email]"), ("prompter", "ida@example.org")])
def test_a_log_of_a_model_is_redacted_unless_it_is_published(build, role, address):
    call = {"function": {"name": "mail", "arguments": {"to": "ida@example.org"}}}
    asked = {"chat_id": 1, "role": role, "content": "Send @property to ida@example.org"}
    built = build(
        {"a.jsonl": json_lines(asked, {"chat_id": 1, "role": "assistant", "content": "", "tool_calls": [call]})}
    )
    assert built.prompts == [[("user", f"Send @property to {address}")]]
    assert built.rows[0]["completion"][0]["tool_calls"][0]["function"]["arguments"] == {"to": address}


def node(id, parent, role, text, **more):
    return {"message_id": id, "parent_id": parent, "user_id": f"{role[0]}1", "role": role, "text": text, **more}


TREE = [
    node("q", None, "prompter", Q),
    node("a", "q", "assistant", A, rank=0),
    node("b", "q", "assistant", "Soon.", rank=1),
    node("c", "q", "assistant", "Spam.", deleted=True),
    node("d", "a", "prompter", "When?"),
]


def nested(id):
    own = next(each for each in TREE if each["message_id"] == id)
    return own | {"replies": [nested(each["message_id"]) for each in TREE if each["parent_id"] == id]}


@pytest.mark.parametrize("records", [TREE, [nested("q")], [{"message_tree_id": "q", "prompt": nested("q")}]])
def test_each_answer_in_a_tree_is_a_target_by_itself(build, records):
    built = build({"a.jsonl": json_lines(*records)})
    assert (built.prompts, built.targets) == ([[("user", Q)]] * 2, [A, "Soon."])
    assert "several names" not in built.err


def test_an_id_column_with_no_values_gives_way_to_the_names(build, tmp_path):
    build({"a.csv": f"id,user_id,user,text,parent\n1,,ida,{Q},\n2,,ugo,{A},1\n3,,ida,Oh.,2\n"})
    assert read("messages", tmp_path / "in")[-1]["speakers"] == [1, 2, 1]


def test_transcripts_whose_ids_start_again_stay_apart(build):
    said = [("agent", "Hello."), ("caller", "{}"), ("agent", "I see.")]
    rows = [f"{call},{at},{who},{text.format(call)}\n" for call in "xy" for at, (who, text) in enumerate(said)]
    built = build({"a.csv": "transcript_id,utterance_id,speaker,text\n" + "".join(rows)})
    assert (built.targets, [prompt[-1] for prompt in built.prompts]) == (["I see."] * 2, [("user", "x"), ("user", "y")])


def test_unknown_columns_of_messages_are_mapped(build):
    files = {"a.csv": f"n,talker,words\n1,ida,{Q}\n2,ugo,{A}\n"}
    assert "--columns speaker=NAME,text=NAME" in build(files, status=1)
    assert build(files, "--columns", "speaker=talker,text=words").targets == [A]


@pytest.mark.parametrize(
    "table", [f'question, answer\n{Q}, "No, not yet."\n', f'role, content\nuser, {Q}\nassistant, "No, not yet."\n']
)
def test_a_space_after_each_comma_is_no_part_of_a_text(build, table):
    built = build({"a.csv": table})
    assert (built.prompts, built.targets) == ([[("user", Q)]], ["No, not yet."])


def test_keep_names_leaves_a_tables_names_in(build):
    files = {"a.csv": "speaker,text\nIda Berg,Who is there?\nUgo,It is not Ida Berg.\n"}
    assert (build(files).targets, build(files, "--keep-names").targets) == (
        ["It is not @user."],
        ["It is not Ida Berg."],
    )


@pytest.mark.parametrize(
    "notice",
    [
        "Ugo left the group.",
        "Ugo named the group Bakers.",
        "ugo_7 started an audio call",
        "Ugo a envoyé une pièce jointe.",
    ],
)
def test_what_meta_wrote_is_no_speech(build, notice):
    said = [("Ida Berg", Q), ("Ugo Ros", f"{A} (edited)"), ("Ida Berg", "Well?"), ("Ugo Ros", notice)]
    messages = [
        {"sender_name": who, "timestamp_ms": 1700000000000 + 9000 * at, "content": text.encode().decode("latin-1")}
        for at, (who, text) in enumerate(said)
    ]
    export = {"participants": [{"name": "Ida Berg"}, {"name": "Ugo Ros"}], "messages": messages[::-1]}
    assert build({"message_1.json": json.dumps(export)}, "--assistant", "Ugo Ros").targets == [A]


def test_discords_api_layout_keeps_its_links(build):
    def message(id, who, text, **more):
        author, time = {"id": who, "username": who}, f"2024-03-01T10:0{id}:00+00:00"
        return {
            "type": 0,
            "id": str(id),
            "channel_id": "7",
            "author": author,
            "content": text,
            "timestamp": time,
        } | more

    reply = message(3, "ugo", A, type=19, message_reference={"channel_id": "7", "message_id": "1"})
    built = build({"a.json": json.dumps([reply, message(2, "pia", "Who has salt?"), message(1, "ida", Q)])})
    assert (built.prompts, built.targets) == ([[("user", Q)]], [A])


@pytest.mark.parametrize("notice", ["[ Removed by moderator ]", "[ Removed by Reddit on account of [a rule](/help). ]"])
def test_what_reddit_wrote_is_no_speech(build, notice):
    said = [("a", "t3_p", Q), ("b", "t1_a", A), ("c", "t1_a", notice)]
    records = ({"id": id, "link_id": "t3_p", "parent_id": to, "author": id * 3, "body": text} for id, to, text in said)
    assert build({"a.jsonl": json_lines(*records)}).targets == [A]


def test_a_slack_channel_with_test_in_its_name_is_no_split(build):
    day = json.dumps([slack_message(0, "U1", Q, 0), slack_message(1, "U2", A, 0)])
    built = build({"oven_test-runs/2024-03-01.json": day, "general/2024-03-01.json": day, "users.json": "[]"})
    assert (built.targets, list(built.manifest["splits"]), "Not read" in built.err) == ([A, A], ["train"], False)


@pytest.mark.parametrize(
    "notice",
    [
        "Pesan ini dihapus",
        "यह मैसेज डिलीट कर दिया गया है।",
        "EVENT: Bake day\nEvent Start time: 1710000000000",
        "<View once voice message omitted>",
        "DOC-20240313-WA0002. (file attached)\nRecipes.pdf",
        "dough.c \u200edocument omitted",
    ],
)
def test_what_whatsapp_wrote_is_no_speech(build, notice):
    said = [("Ida", Q), ("Ugo", A), ("Ida", "Well?"), ("Ugo", notice)]
    header = "[13/03/2024, 09:0{}:00] " if "\u200e" in notice else "13/03/2024, 09:0{} - "
    text = "".join(f"{header.format(at)}{who}: {words}\n" for at, (who, words) in enumerate(said))
    text = text.replace("[13/03/2024, 09:03", "\u200e[13/03/2024, 09:03")  # as an iPhone marks an attachment
    assert build({"chat.txt": text}, "--assistant", "Ugo").targets == [A]


def test_a_header_that_was_pasted_into_a_message_does_not_split_it(build):
    pasted = "She wrote:\n[01/02/2024, 08:00:00] Pia: Buy flour."
    said = [("Ida", Q), ("Ugo", pasted), ("Ida", "Oh.")]
    text = "".join(f"[13/03/2024, 09:0{at}:00] {who}: {words}\r\n" for at, (who, words) in enumerate(said))
    assert build({"chat.txt": text}, "--assistant", "Ugo").targets == [pasted]


def test_an_order_of_day_and_month_that_changes_no_row_is_not_asked_for(build):
    text = "".join(f"0{day}/04/2024, 09:01 - Ida: {Q}\n0{day}/04/2024, 09:02 - Ugo: {A}\n" for day in (2, 3))
    built = build({"Ugo Ros ile WhatsApp Sohbeti.txt": text})
    assert (built.targets, "Ugo" in json.dumps(built.manifest)) == ([A, A], False)


@pytest.mark.parametrize(
    "line", ["[2024-03-13 09:0{}:10] <{}> {}", "09:0{} <@{}> {}", "2024-03-13 09:0{}:10\t{}\t{}", "[09:0{}:10] <{}> {}"]
)
def test_an_irc_log_is_no_whatsapp_export(build, tmp_path, line):
    said = [("ida", Q), ("ugo", "one rule: wait"), ("ida", "the list: flour"), ("ugo", A)]
    built = build({"log.txt": "".join(line.format(at, *own) + "\n" for at, own in enumerate(said))})
    assert "looks like irc." in built.err
    messages = turnloom.load_messages("irc", data_files=tmp_path / "in", split="train")
    assert list(zip(messages["speaker"], messages["text"], strict=True)) == said


def test_chatgpts_export_is_read_along_its_current_branch(build):
    def node(parent, role, text):
        return {
            "parent": parent,
            "message": {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}},
        }

    nodes = {"r": {"parent": None, "message": None}, "q": node("r", "User", f"{Q} ida@example.org")}
    nodes |= {"a": node("q", "assistant", A), "b": node("q", "assistant", "No idea.")}
    built = build({"conversations.json": json.dumps([{"title": "Oven", "mapping": nodes, "current_node": "a"}])})
    assert (built.prompts, built.targets) == ([[("user", f"{Q} [email]")]], [A])


def test_claudes_export_is_read_along_its_last_branch(build):
    said = [("q", "root", "human", Q), ("b", "q", "assistant", "No idea."), ("a", "q", "assistant", A)]
    messages = [dict(zip(["uuid", "parent_message_uuid", "sender", "text"], own, strict=True)) for own in said]
    assert build({"conversations.json": json.dumps([{"uuid": "c", "chat_messages": messages}])}).targets == [A]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"messages.html": '<!DOCTYPE html>\n<html><title>Exported Data</title><div class="history">'}, "JSON"),
        ({"chat.db": b"SQLite format 3\0" + bytes(99)}, "iMessage"),
        ({"a.jsonl": '```json\n{"question": "a", "answer": "b"}\n```\n'}, "Remove what stands around the JSON"),
        ({"notes.txt": "Buy flour\nand salt\n"}, "no format that turnloom knows"),
    ],
)
def test_what_cannot_be_read_is_named(build, files, words):
    assert words in build(files, status=1)
