"""A small model-written file for each corpus, and ways to load and pack one."""

import io
import json
import pickle
import tarfile
import zipfile
from dataclasses import dataclass, field
from itertools import starmap

import turnloom


@dataclass
class Fixture:
    """`text` has the words café and alpha in its turns. `fault` is an edit that spoils one record, on `line`."""

    corpus: str
    name: str
    text: str | bytes
    rows: int
    fault: tuple[str, str] | None = None
    line: int = 0
    beside: dict[str, str] = field(default_factory=dict)

    @property
    def data(self):
        return self.text if isinstance(self.text, bytes) else self.text.encode()

    def files(self, data=None):
        others = {name: text.encode() for name, text in self.beside.items()}
        return {self.name: self.data if data is None else data, **others}

    def write(self, folder, data=None):
        return write(folder, self.files(data))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def plain(rows):
    return [
        {name: str(value) if name == "time" else value for name, value in row.items() if name != "source"}
        for row in rows
    ]


def read(corpus, path, **options):
    """The rows without `source`, streamed since that is quicker."""
    return plain(turnloom.load_dataset(corpus, data_files=path, split="train", streaming=True, **options))


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def tarred(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def json_lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def irc(answer="try alpha", **changes):
    return {
        "context": ["the café wifi drops", "which card ?"],
        "relation_at": [[1, 0]],
        "ctx_spk": [1, 2],
        "ctx_adr": [-1, 1],
        "answer": answer,
        "ans_idx": 0,
        "ans_spk": 3,
        "ans_adr": 1,
    } | changes


def focus(name="tower", **changes):
    only_round = {
        "dialogue1": ["Is there a café?", "Yes, on deck alpha."],
        "persona_candidate": ["I like tea.", "I fear heights."],
        "persona_grounding": [True, False],
        "knowledge_candidates": ["It is red.", "A deck serves tea."],
        "knowledge_answer_index": 1,
    } | changes
    return {
        "dialogID": name,
        "persona": ["I like tea."],
        "landmark_link": "a tower",
        "knowledge": ["The tower is red. A deck serves tea."],
        "utterance": [{key: value for key, value in only_round.items() if value is not None}],
    }


DAM_SPLIT = {"y": [1, 0], "c": [[4, 5, 28270, 6], [4, 5, 28270, 6]], "r": [[7, 8], [9]]}
_TABS = "1\tthe café is shut\tsince when\ttry alpha\n0\tthe café is shut\tsince when\tbananas\n1\thello\thi there\n"
_TALKS = [
    [["ann", "café wifi is down", "-"], ["bo", "try alpha", "ann"]],
    [["cy", "hello", "-"], ["di", "hi", "cy"]],
]
# Id, speaker, text and parent. Each chat format below holds these messages.
_CHAT = [(1, "ann", "the café wifi drops", None), (2, "bo", "try alpha", 1), (3, "cy", "or reboot", 1)]


def _listed(records, key=None):
    """A JSON list, with its records from line 2."""
    text = "[\n" + ",\n".join(json_lines(*records).splitlines()) + "\n]"
    return f'{{"{key}": {text}}}\n' if key else text + "\n"


def _molweni(*texts):
    units = [{"speaker": "ann", "text": texts[0]}, {"speaker": "bo", "text": texts[1]}]
    return {"edus": units, "relations": [{"x": 0, "y": 1, "type": "QAP"}]}


def _convokit(id, speaker, text, parent):
    return {"id": id, "conversation_id": 1, "speaker": speaker, "text": text, "reply-to": parent, "timestamp": id}


def _slack(id, speaker, text, _):
    return {"type": "message", "user": speaker, "text": text, "ts": f"{id}.000100", "thread_ts": "1.000100"}


def _discord(id, speaker, text, parent):
    reply = {"type": "Reply", "reference": {"messageId": str(parent)}} if parent else {"type": "Default"}
    return {"id": str(id), "author": {"id": speaker, "name": speaker}, "content": text, **reply}


def _telegram(id, speaker, text, parent):
    return {"id": id, "date_unixtime": str(id), "from": speaker, "text": text, "reply_to_message_id": parent}


def _reddit(id, speaker, text, parent):
    return {
        "id": id,
        "link_id": "t3_p",
        "parent_id": f"t1_{parent}" if parent else "t3_p",
        "author": speaker,
        "body": text,
    }


def _exchange(who, what, asker, answerer, text):
    return [{who: asker, what: "what now?"}, {who: answerer, what: text}]


def _wizard(text):
    turns = _exchange("speaker", "text", "0_Apprentice", "1_Wizard", text)
    turns[1]["checked_sentence"] = {"chosen_Tea_0": "Tea is brewed."}
    return {"chosen_topic": "Tea", "persona": "i bake.", "chosen_topic_passage": ["Tea is brewed."], "dialog": turns}


def _msc(text):
    earlier = [{"dialog": [{"text": "hello"}, {"text": "hi"}], "time_num": 2, "time_unit": "days"}]
    dialog = _exchange("id", "text", "Speaker 1", "Speaker 2", text)
    return {"personas": [["I bake."], ["I swim."]], "dialog": dialog, "previous_dialogs": earlier}


def _chatgpt(text):
    def node(role, said, parent):
        content = {"content_type": "text", "parts": [said]}
        return {"message": {"author": {"role": role}, "content": content}, "parent": parent}

    return {"mapping": {"a": node("user", "what now?", None), "b": node("assistant", text, "a")}, "current_node": "b"}


def _by_id(records):
    """One JSON object, with its records from line 2."""
    return "{\n" + ",\n".join(f'"{id}": {json_lines(record).strip()}' for id, record in records.items()) + "\n}\n"


_REPLIES = [text for _, _, text, _ in _CHAT]
_NO_TEXT = ('"or reboot"', "[[]]")
_ALL = [
    Fixture(
        "ubuntu-irc", "train.json", json_lines(irc(), irc("no", ans_idx=1), irc("ok")), 3, ('idx": 1', 'idx": 7'), 2
    ),
    Fixture(
        "ouchi-tsuboi",
        "5.json",
        _listed(_TALKS, "train"),
        2,
        ('"di", ', ""),
        3,
    ),
    Fixture("ubuntu-v1", "train.txt", _TABS, 3, ("0\t", "maybe\t"), 2),
    Fixture("douban", "train.txt", _TABS, 3, ("0\t", "maybe\t"), 2),
    Fixture("ecommerce", "train.txt", _TABS, 3, ("0\t", "maybe\t"), 2),
    Fixture(
        "ubuntu-v2",
        "train.csv",
        'Context,Utterance,Label\n"café, anyone? __eou__ __eot__ ",try alpha __eou__,1.0\nhi __eou__ __eot__,no,0.0\n',
        2,
        (",0.0", ""),
        3,
    ),
    Fixture("dam-ids", "data.pkl", pickle.dumps([DAM_SPLIT] * 3, 2), 2),
    Fixture(
        "focus",
        "train_focus.json",
        _listed([focus(), focus("bridge", knowledge_answer_index=0)], "data"),
        2,
        ('index": 0', 'index": 9'),
        3,
    ),
    Fixture(
        "personachat",
        "train_self_original.txt",
        "1 your persona: i bake.\n2 a café?\talpha\n1 your persona: i swim.\n2 hi\thello\n3 well?\tyes\n",
        2,
        ("well?\t", "well? "),
        5,
    ),
    Fixture(
        "glue/rte",
        "train.tsv",
        "index\tsentence1\tsentence2\tlabel\n0\tA café.\tIt is alpha.\tnot_entailment\n1\tA b.\tB.\tentailment\n",
        2,
        ("\tentailment", "\tperhaps"),
        3,
    ),
    Fixture(
        "xnli/fr",
        "multinli.train.fr.tsv",
        "premise\thypo\tlabel\nLe café ferme.\tIl est alpha.\tcontradictory\nIl pleut.\tIl fait froid.\tneutral\n",
        2,
        ("neutral", "perhaps"),
        3,
    ),
    Fixture(
        "irc-disentanglement",
        "log.raw.txt",
        "".join(f"[10:0{id}] <{speaker}> {text}\n" for id, speaker, text, _ in _CHAT),
        2,
        ("[10:03]", "10:03"),
        3,
        beside={"log.annotation.txt": "0 0 -\n0 1 -\n0 2 -\n"},
    ),
    Fixture(
        "molweni", "train.json", _listed([_molweni("a café?", "alpha"), _molweni("hm", "or reboot")]), 2, _NO_TEXT, 3
    ),
    Fixture("convokit", "utterances.jsonl", json_lines(*starmap(_convokit, _CHAT)), 2, _NO_TEXT, 3),
    Fixture("slack", "general/2020-01-01.json", _listed(starmap(_slack, _CHAT)), 2, _NO_TEXT, 4),
    Fixture("discord", "general.json", _listed(starmap(_discord, _CHAT), "messages"), 2, _NO_TEXT, 4),
    Fixture("telegram", "result.json", _listed(starmap(_telegram, _CHAT), "messages"), 2, _NO_TEXT, 4),
    Fixture(
        "conversations",
        "train.jsonl",
        json_lines(*({"messages": _exchange("role", "content", "user", "assistant", text)} for _, _, text, _ in _CHAT)),
        3,
        (', "content": "or reboot"', ""),
        3,
    ),
    Fixture("reddit", "comments.jsonl", json_lines(*starmap(_reddit, _CHAT)), 2, _NO_TEXT, 3),
    Fixture(
        "whatsapp",
        "chat.txt",
        "".join(f"13.03.24, 10:0{id} - {speaker}: {text}\n" for id, speaker, text, _ in _CHAT),
        2,
        ("13.03.24, 10:03", "33.33.24, 10:03"),
        3,
    ),
    Fixture(
        "messages",
        "chat.csv",
        "id,speaker,text,reply_to\n1,ann,the café wifi drops,\n2,bo,try alpha,1\n3,cy,or reboot,1\n",
        2,
        (",or reboot,1", ""),
        4,
    ),
    Fixture(
        "irc",
        "kiln.log",
        "".join(f"[10:0{id}] <{speaker}> {text}\n" for id, speaker, text, _ in _CHAT),
        2,
        ("[10:03]", "soon"),
        3,
    ),
    Fixture("wizard-of-wikipedia", "train.json", _listed(map(_wizard, _REPLIES)), 3, _NO_TEXT, 4),
    Fixture(
        "topical-chat",
        "train.json",
        _by_id(
            {f"t_{own[:2]}": {"content": _exchange("agent", "message", "agent_1", "agent_2", own)} for own in _REPLIES}
        ),
        3,
        _NO_TEXT,
        4,
    ),
    Fixture("msc", "train.txt", json_lines(*map(_msc, _REPLIES)), 3, _NO_TEXT, 3),
    Fixture(
        "multiwoz",
        "dialogues_001.json",
        _listed(
            {"dialogue_id": f"MUL{at}.json", "turns": _exchange("speaker", "utterance", "USER", "SYSTEM", text)}
            for at, text in enumerate(_REPLIES)
        ),
        3,
        _NO_TEXT,
        4,
    ),
    Fixture(
        "dailydialog",
        "dialogues_train.txt",
        "".join(f"what now ? __eou__ {text} __eou__\n" for text in _REPLIES),
        3,
        ("__eou__ or reboot __eou__", ""),
        3,
    ),
    Fixture(
        "empathetic-dialogues",
        "train.csv",
        "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\n"
        + "".join(f"hit:0_conv:1,{id},sad,No wifi_comma_ again.,{id % 2},{text},,\n" for id, _, text, _ in _CHAT),
        1,
        ("conv:1,3,", "conv:1,third,"),
        4,
    ),
    Fixture("assistant-export", "conversations.json", _listed(map(_chatgpt, _REPLIES)), 3, _NO_TEXT, 4),
]
FIXTURES = {fixture.corpus.partition("/")[0]: fixture for fixture in _ALL}
