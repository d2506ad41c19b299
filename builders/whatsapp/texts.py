"""What a person wrote, without what WhatsApp added or put in the place of a picture or a deleted message."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import SPACES, matches, replaced
from turnloom._core.ragged import Array, nest, offsets_of
from turnloom.builders._base.chat_log import names_column
from turnloom.builders._readers import notices
from turnloom.builders._readers.whatsapp_headers import MARKS

LEFT_TO_RIGHT = "\u200e"  # an iPhone puts it before WhatsApp's own words, in any language

_NO_MARKS = dict.fromkeys(map(ord, MARKS))
_MENTION = re.compile("@\u2068([^\u2069\n]*)\u2069")
_EDITED = re.compile(
    r"\s*\u200e?<(?=[^\W\da-z]\w* )[^<>\n]*(?:edit|bearbeitet|modifi|bewerkt|измен|düzenlendi|تعديل|נערכה)[^<>\n]*>$"
)
# Android marks none of its own words. A caption follows on the next line.
_MEDIA = re.compile(
    r"""(?: <(?![a-z])[^\W\d]+(?:[ ][^\W\d]+){1,5}> | <[^\x00-\x7f]+> | <[\w ]+:[ ][^<>\n]+\.\w+>
          | (?:[A-Z]{3}-\d{8}-WA\d+\.\w* | [^\n]+\.vcf)[ ]\([^()\n]+\) | [^\n]+[ ]\(file[ ]attached\)
          | (?:image|video|audio|sticker|GIF|document)[ ]omitted
          | [\w ]+:[ ]https://maps\.google\.com/\S+
        )[ ]*(?:\n|$)""",
    re.VERBOSE,
)
_FILE_NAME = re.compile(r"\A[^\n]*\.\w{1,12}(?:\n|\Z)")  # a document's own, on the line where a caption would be
# What a text must have for any of the patterns above to change it.
_MAY_BE_MARKED = rf"[{MARKS}]|<|\) *(?:\n|$)|omitted|maps\.google"


def said(texts: pa.Array, has_attachment: Array, is_android: bool) -> pa.Array:
    """Empty where nothing is left. `has_attachment` flags the lines that an iPhone marks so."""
    is_marked = has_attachment | matches(texts, _MAY_BE_MARKED)
    attachments = iter(has_attachment[is_marked])
    texts = pc.utf8_trim(replaced(texts, is_marked, lambda text: _said(text, next(attachments), is_android)), SPACES)
    return pc.if_else(matches(texts, notices.WHATSAPP), "", texts)


def mentioned(texts: pa.Array) -> pa.Array:
    """The `names` of each message. They include members who say nothing."""
    has_any, sizes = matches(texts, "@\u2068"), np.zeros(len(texts), np.int64)
    names = [
        [(name, name) for name in map(name_of, _MENTION.findall(own))] for own in texts.filter(has_any).to_pylist()
    ]
    sizes[has_any] = list(map(len, names))
    return nest(names_column(names).flatten(), offsets_of(sizes))


def name_of(written: str) -> str:
    """Someone who is no contact has a tilde."""
    return " ".join(written.translate(_NO_MARKS).lstrip("~").split())


def _said(text: str, has_attachment: bool, is_android: bool) -> str:
    if text.endswith(">"):
        text = text[:-100] + _EDITED.sub("", text[-100:])
    if not is_android and (has_attachment or text.startswith(LEFT_TO_RIGHT)):
        text = re.sub(r"^.*\.\w{1,12}( •)? $", "", text.partition(LEFT_TO_RIGHT)[0])  # a document's name is no caption
    text = _MENTION.sub(lambda mention: f"@{name_of(mention[1])}", text).translate(_NO_MARKS).strip()
    media = _MEDIA.match(text.replace("\xa0", " "))
    if media is None:
        return text
    return _FILE_NAME.sub("", text[media.end() :]) if text.startswith("DOC-") else text[media.end() :]
