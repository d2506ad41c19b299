"""Which corpus a file looks like, judged by its first characters."""

import re
from collections.abc import Callable

from turnloom._io.files import File
from turnloom._io.text import BAD_BYTE, open_text
from turnloom.builders._readers.columnar import column_names, is_columnar
from turnloom.builders._readers.message_columns import names_messages
from turnloom.builders._readers.whatsapp_headers import starts_with_header
from turnloom.errors import InputError

_JSON = r"\A\s*[\[{](?s:.*)"
# The first match counts. Corpora in one entry share a format.
_SIGNS = {
    ("ubuntu-irc",): r'"ctx_spk"\s*:',
    ("focus",): r'"(dialogID|landmark_link|persona_grounding)"\s*:',
    ("molweni",): r'"edus"\s*:',
    ("convokit",): r'"(conversation_id|root)"\s*:.*("reply-to"|"meta"\s*:.*"reply_to"|"reply_to"\s*:.*"meta")\s*:',
    ("reddit",): _JSON + r'"(link_id"\s*:\s*"t3_|selftext"\s*:)',
    ("discord",): r'"guild"\s*:|\A"?AuthorID"?\W"?Author"?\W"?Date"?\W"?Content',
    ("telegram",): r'"(date_unixtime|text_entities)"\s*:|"from_id"\s*:\s*"(user|channel)\d',
    ("slack",): r'"ts"\s*:\s*"\d+\.\d+"',
    ("personachat",): r"""\A1 (your|partner's) persona:|"personality"\s*:\s*\[""",
    ("conversations",): _JSON
    + r'("(messages|conversations?|prompt)"\s*:\s*\[\s*\{[^\]]*?"(role|from)"|"instruction"\s*:|"completion"\s*:'
    + r'|"dialog(ue)?"\s*:\s*\[)',
    ("ouchi-tsuboi",): r'\A\s*\{\s*"(train|dev|valid|test)"\s*:\s*\[\s*\[',
    ("ubuntu-v2",): r'\A"?Context"?,',
    ("irc-disentanglement",): r"(?m)^(\S+ [\d-]{10} )?\[\d\d:\d\d(:\d\d)?\] <|\A\d+ \d+ -",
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
    ("dam-ids",): r"\A\((l|\(?d)p\d+\n",
}


def head_of(file: File, encoding: str) -> str | None:
    """None for a file that is no text."""
    try:
        with open_text(file, encoding) as (text, _):
            return text.read(1 << 14)
    except InputError:
        return None


def lookalikes(file: File, encoding: str) -> tuple[str, ...]:
    """The corpora whose format this is, if any. Many files can be read as `messages`, so that comes last."""
    head = head_of(file, encoding)
    if head is None:
        return _columnar_lookalikes(file)
    if starts_with_header(head):
        return ("whatsapp",)
    found = next((names for names, sign in _SIGNS.items() if re.search(sign, head)), ())
    return found or (("messages",) if names_messages(head) else ())


def _columnar_lookalikes(file: File) -> tuple[str, ...]:
    try:
        names = set(column_names(file)) if is_columnar(file) else set()
    except InputError:
        return ()
    if names & {"messages", "conversations", "completion", "instruction"}:
        return ("conversations",)
    return ("messages",) if names_messages(",".join(names)) else ()


def lookalike_hint(file: File, encoding: str, corpus: str) -> str:
    """A sentence to add to a message, or "" if the file looks like `corpus` or like nothing known."""
    names = lookalikes(file, encoding)
    if not names or corpus in names or corpus.partition("/")[0] in names:
        return ""
    if names == ("messages",) and BAD_BYTE in (head_of(file, encoding) or ""):  # the encoding is the likelier fault
        return ""
    return f" The file looks like {' or '.join(names)}, not {corpus}: try --corpus {names[0]}."


def with_sign(files: list[File], encoding: str, has_sign: Callable[[str], object]) -> list[File]:
    """An export's own files, without the attachments among them. If none has the sign, all stay to give their errors.

    So does a file beside them that is no text, since it may be an export that failed.
    """
    heads = {file: head_of(file, encoding) for file in files} if len(files) > 1 else {}
    own = {file for file, head in heads.items() if head and has_sign(head)}
    folders = {file.path.parent for file in own}
    return [file for file in files if not own or file in own or (heads[file] is None and file.path.parent in folders)]
