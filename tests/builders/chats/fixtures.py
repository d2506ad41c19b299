"""Small model-written chats in each format."""

import csv
import io
import json
import tempfile

import turnloom
from turnloom._cache.provenance import Provenance

# Speaker, text and the position of the parent.
TALK = [("kim", "is the café open?", None), ("lee", "until six", 0), ("ravi", 'no, it is "shut"', 0)]
JSON_CORPORA = ["molweni", "convokit", "slack", "discord", "telegram", "reddit", "messages"]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content, indent=1)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(corpus, path, **options):
    """The rows and the counts. Every message must be in a conversation or skipped for a reason."""
    with tempfile.TemporaryDirectory() as cache:
        data = turnloom.load_dataset(corpus, data_files=str(path), split="train", cache_dir=cache, **options)
        rows, counts = data.to_list(), Provenance.of(data).counts() if len(data) else None
    if counts and options.get("on_error") != "skip":
        assert_accounted_for(counts)
    return rows, counts


def assert_accounted_for(counts):
    skipped = sum(number for key, number in counts.items() if key.startswith("skipped:"))
    assert counts["counts:messages read"] == counts["counts:messages in conversations"] + skipped


def stream(corpus, path, **options):
    """The rows alone, which is quicker."""
    return list(turnloom.load_dataset(corpus, data_files=str(path), split="train", streaming=True, **options))


def column(rows, name):
    return [row[name] for row in rows]


def positions(row):
    return [int(at) for at in row["id"].partition(":")[2].split("-")]


def without_source(rows):
    """Nor the time, which twins of a file may give in other ways."""
    return [{name: value for name, value in row.items() if name not in ("source", "time")} for row in rows]


def table(talk):
    return [{"id": at, "speaker": who, "text": text, "reply_to": to} for at, (who, text, to) in enumerate(talk)]


def as_csv(records, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def as_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def slack_message(ts, user, text, thread=None, **more):
    threaded = {} if thread is None else {"thread_ts": f"{1700000000 + thread}.000100"}
    return {"type": "message", "user": user, "text": text, "ts": f"{1700000000 + ts}.000100", **threaded, **more}


def discord_message(id, name, content, to=None, **more):
    reply = {} if to is None else {"type": "Reply", "reference": {"messageId": str(to), "channelId": "7"}}
    author = {"id": f"9000000{sum(name.encode())}", "name": name, "nickname": name}
    time = f"2024-03-01T10:{id:02d}:00.5+01:00"
    return {"id": str(id), "type": "Default", "timestamp": time, "content": content, "author": author, **reply, **more}


def telegram_message(id, name, text, to=None, **more):
    author = {"from": name, "from_id": name and f"user{sum(name.encode())}"}
    reply = {} if to is None else {"reply_to_message_id": to}
    return {"id": id, "type": "message", "date": f"2024-03-01T10:{id:02d}:00", **author, "text": text, **reply, **more}


def records(corpus, talk=TALK):
    """A talk as the records of a JSON format."""
    if corpus == "molweni":
        links = [{"x": to, "y": at, "type": "QAP"} for at, (_, _, to) in enumerate(talk) if to is not None]
        return [{"edus": [{"speaker": who, "text": text} for who, text, _ in talk], "relations": links}]
    if corpus in ("convokit", "messages"):
        return [{"conversation_id": 0} | record for record in table(talk)]
    if corpus == "reddit":
        parents = ["t3_p" if to is None else f"t1_{to}" for _, _, to in talk]
        said = [{"id": str(at), "author": who, "body": text} for at, (who, text, _) in enumerate(talk)]
        return [record | {"link_id": "t3_p", "parent_id": to} for record, to in zip(said, parents, strict=True)]
    make = {"slack": slack_message, "discord": discord_message, "telegram": telegram_message}[corpus]
    return [make(at, *turn) for at, turn in enumerate(talk)]


def write_irc(folder, log, links, name="day"):
    write(folder / f"{name}.raw.txt", log)
    write(folder / f"{name}.annotation.txt", links)
    return folder


def irc_texts(talk=TALK):
    log = "".join(f"[10:0{at}] <{who}> {text}\n" for at, (who, text, _) in enumerate(talk))
    return log, "".join(f"{at if to is None else to} {at} -\n" for at, (_, _, to) in enumerate(talk))
