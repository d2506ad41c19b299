"""Which corpus a file is of. Each has a test that a file must pass, and none is what is left over."""

import re
from collections.abc import Callable, Sequence, Set

from turnloom._io.files import File
from turnloom._io.text import BAD_BYTE, open_text
from turnloom.builders._base.outlines import Outline, outline_of
from turnloom.builders._readers import layout_names as layouts
from turnloom.builders._readers.irc_lines import is_log
from turnloom.builders._readers.message_columns import USUAL, names_messages
from turnloom.builders._readers.renaming import Renamer
from turnloom.builders._readers.values import plain_name
from turnloom.builders._readers.whatsapp_headers import starts_with_header
from turnloom.errors import InputError
from turnloom.processing.conversations.role_names import model_role

_HEAD_SIZES = (1 << 14, 1 << 22)  # the second is for a first record that starts with a long text
_EMPATHETIC = {"convid", "utteranceidx", "speakeridx", "utterance"}
_MARKED_TEXT = re.compile(r'(?i)(\\n|\s)*(###\s*)?((human|user|system):|<\|im_start\|>|\{.*"(dialog|emotion_type)\\")')
# JSON must have all of these places, in the form of `Outline.paths` with = before the value.
_PLACES = [
    ("assistant-export", [r"mapping\.\w*\.(message|children)"]),
    ("assistant-export", [r"chatmessages\[\]\.sender", "uuid="]),
    ("assistant-export", ["chatmessages=", "account.uuid="]),
    ("wizard-of-wikipedia", ["chosentopic=", "(dialog|chosentopicpassage)="]),
    ("wizard-of-wikipedia", [r"post\[", r"response\[", r"knowledge\[\]\["]),
    ("topical-chat", [r"(\w+\.)?content\[\]\.agent=agent_"]),
    ("topical-chat", [r"\w+\.agent1\.fs1|s\w+wikileadsection="]),
    ("msc", ["(previousdialogs|initpersonas|initpersonachat)="]),
    ("msc", [r"personas\[\]\[", r"dialog\[\]\.id=Speaker"]),
    ("msc", [r"persona1\[", r"persona2\[", r"dialogue\[", r"speaker\["]),
    ("multiwoz", [r"(\w+\.)?goal[.=]", r"(\w+\.)?log\[\]\.text="]),
    ("multiwoz", [r"dialogueid=[A-Z]+\d+\.json", "turns="]),
    ("dailydialog", [r"(dialog|utterances)\[\]=.", r"acts?\[\]=\d", r"emotions?\[\]=\d"]),
    ("discord", [r"(messages\[\]\.)?author\.username=", r"(messages\[\]\.)?channelid=", r"(messages\[\]\.)?type=\d"]),
    ("messages", [r"prompt\.messageid=", r"prompt\.text="]),
]
_JSON = r"\A\s*[\[{](?s:.*)"
# These are looked for in the start of the file. The first match counts. Corpora in one entry share a format.
_SIGNS = {
    ("ubuntu-irc",): r'"ctx_spk"\s*:',
    ("focus",): r'"(dialogID|landmark_link|persona_grounding)"\s*:',
    ("molweni",): r'"edus"\s*:',
    ("convokit",): r'"(conversation_id|root)"\s*:.*("reply-to"|"meta"\s*:.*"reply_to"|"reply_to"\s*:.*"meta")\s*:',
    ("reddit",): _JSON + r'"(link_id"\s*:\s*"t3_|selftext"\s*:)',
    ("discord",): r'"guild"\s*:|"reference"\s*:\s*\{\s*"messageId"|\A"?AuthorID"?\W"?Author"?\W"?Date"?\W"?Content',
    ("telegram",): r'"(date_unixtime|text_entities)"\s*:|"from_id"\s*:\s*"(user|channel)\d',
    ("slack",): r'"ts"\s*:\s*"\d+\.\d+"',
    ("personachat",): r"""\A1 (your|partner's) persona:|"personality"\s*:\s*\[""",
    ("ouchi-tsuboi",): r'\A\s*\{\s*"(train|dev|valid|test)"\s*:\s*\[\s*\[',
    ("ubuntu-v2",): r'\A"?Context"?[,;\t]"?(Utterance|Ground Truth)',
    ("irc-disentanglement",): r"\A\d+ \d+ -",
    ("xnli",): r"\Alanguage\tgold_label|\Apremise\thypo\t",
    ("glue/mnli",): r"\A.*\tsentence1_binary_parse\t",
    ("glue/mrpc",): r"\A.*#1 String\t",
    ("glue/qqp",): r"\A.*\tquestion1\tquestion2",
    ("glue/qnli",): r"\Aindex\tquestion\tsentence",
    ("glue/stsb",): r"\Aindex\tgenre\tfilename",
    ("glue/rte", "glue/wnli"): r"\Aindex\tsentence1\tsentence2",
    ("glue/sst2", "glue/cola"): r"\Asentence\tlabel|\Aindex\tsentence\r?\n",
    ("glue/cola",): r"\A[a-z][\w-]*\t[01]\t[*?]*\t",
    ("ubuntu-v1", "douban", "ecommerce"): r"\A[01]\t.*\t",
    ("dailydialog",): r"\A\s*[^\s{\[][^\t\n]*__eou__(?![^\n]*__eot__)",
    ("dam-ids",): rf"\A\((l|\(?d)p\d+\n|\A{BAD_BYTE}[\x02-\x05]",
}


def head_of(file: File, encoding: str) -> str | None:
    """None for a file that is no text."""
    try:
        with open_text(file, encoding) as (text, _):
            return text.read(1 << 14)
    except InputError:
        return None


def lookalikes(file: File, encoding: str, columns: Sequence[str] = ()) -> tuple[str, ...]:
    """The corpora whose format this is, if any. `columns` is the option of that name."""
    for size in _HEAD_SIZES:
        try:
            outline = outline_of(file, encoding, renamer := Renamer(columns), size)
        except InputError:
            return ()
        found = _json_lookalikes(outline, file) if outline.paths else _text_lookalikes(outline, file, renamer)
        if found or not outline.paths or len(outline.head) < size:
            break
    return found


def _by_signs(head: str) -> tuple[str, ...]:
    return next((names for names, sign in _SIGNS.items() if re.search(sign, head[: _HEAD_SIZES[0]])), ())


def _text_lookalikes(outline: Outline, file: File, renamer: Renamer) -> tuple[str, ...]:
    if is_log(outline.head):
        is_annotated = re.search(r"\.(raw|ascii|tok)\.txt$", file.path.name.lower())
        return ("irc-disentanglement",) if is_annotated else ("irc",)
    if starts_with_header(outline.head):
        return ("whatsapp",)
    if language := re.fullmatch(r"multinli\.train\.(\w\w)\.tsv", file.path.name):
        return tuple(f"xnli/{language[1]}" for name in _by_signs(outline.head) if name == "xnli")
    headers = [set(map(plain_name, renamer.names(cells))) for cells in outline.headers]
    return _by_signs(outline.head) or next(filter(None, map(_by_names, headers)), ())


def _by_names(names: Set[str]) -> tuple[str, ...]:
    if names >= _EMPATHETIC:
        return ("empathetic-dialogues",)
    if names_messages(names) and not layouts.surely_names_a_pair(names):
        return ("messages",)
    return ("conversations",) if layouts.names_a_conversation(names) else ()


def _json_lookalikes(outline: Outline, file: File) -> tuple[str, ...]:
    places = "\n".join(f"{path}={value}" for path, value in outline.paths.items())
    for corpus, signs in _PLACES:
        if all(re.search(f"(?m)^(?:{sign})", places) for sign in signs):
            return (corpus,)
    # Before the signs, since the arguments of a tool's call can have any key.
    if any(_has_roles(outline, path.removesuffix("role")) for path in outline.paths if path.endswith("[].role")):
        return ("conversations",)
    if found := _by_signs(outline.head):
        return found
    top, listed = outline.keys_in(""), outline.keys_in("messages[].")
    if names_messages(listed) and listed.isdisjoint({"role", "value"}):
        # A chat's export is one JSON document, or gives its messages ids. A corpus has a dialogue in each record.
        has_ids = not listed.isdisjoint([*USUAL["id"], *USUAL["reply"]])
        return ("messages",) if has_ids or file.path.suffix.lower() == ".json" else ("conversations",)
    is_bare = outline.is_list and (outline.paths.get("") or "[]" in outline.paths or _are_turns(outline, top))
    if is_bare or _MARKED_TEXT.match(outline.paths.get("text", "")):
        return ("conversations",)
    lists = (outline.keys_in(f"{key}[].") for key in top)
    has_turns = any(not own.isdisjoint(layouts.SPEAKER) and not own.isdisjoint(layouts.TEXT) for own in lists)
    return _by_names(top) or (("conversations",) if has_turns else ())


def _has_roles(outline: Outline, prefix: str) -> bool:
    """Whether a list at the top of a record holds a model's messages, and no tree of them."""
    is_near = bool(re.fullmatch(r"((body|request|params|input)\.)?\w*\[\]\.", prefix))
    keys = outline.keys_in(prefix)
    is_tree = not keys.isdisjoint(USUAL["reply"]) or "replies" in keys
    return is_near and not is_tree and model_role(outline.paths[f"{prefix}role"]) is not None


def _are_turns(outline: Outline, keys: Set[str]) -> bool:
    """Whether the items of a list have a model's roles, and nothing that a table of messages would add."""
    role = outline.paths.get("role") or outline.paths.get("from") or ""
    return model_role(role) is not None and keys.isdisjoint([*USUAL["conversation"], *USUAL["reply"]])


def lookalike_hint(file: File, encoding: str, corpus: str, columns: Sequence[str] = ()) -> str:
    """A sentence to add to a message, or "" if the file looks like `corpus` or like nothing known."""
    names = lookalikes(file, encoding, columns)
    if not names or corpus in names or corpus.partition("/")[0] in names:
        return ""
    if names in (("messages",), ("conversations",)) and BAD_BYTE in (head_of(file, encoding) or ""):
        return ""  # the encoding is the likelier fault
    return f" The file looks like {' or '.join(names)}, not {corpus}: try --corpus {names[0]}."


def with_sign(files: list[File], encoding: str, has_sign: Callable[[str], object]) -> list[File]:
    """An export's own files, without the attachments among them. If none has the sign, all stay to give their errors.

    So does a file beside them that is no text, since it may be an export that failed.
    """
    heads = {file: head_of(file, encoding) for file in files} if len(files) > 1 else {}
    own = {file for file, head in heads.items() if head and has_sign(head)}
    folders = {file.path.parent for file in own}
    return [file for file in files if not own or file in own or (heads[file] is None and file.path.parent in folders)]
