"""Lines of a dump that are as Reddit's archives write them, read by Arrow. Any doubt gives None."""

import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import SPACES, STRING, flags, joined, mapped, matches, replaced, text_lengths
from turnloom._core.ragged import one_chunk
from turnloom.builders._readers import notices
from turnloom.builders._readers.arrow_parts import json_lines
from turnloom.builders._readers.chat_values import as_speaker
from turnloom.builders.reddit.entries import COMMENT, POST, unescaped
from turnloom.errors import RecordError

_TEXTS = dict.fromkeys(["id", "link_id", "parent_id", "author", "body", "title", "selftext", "subreddit"], STRING)
_ID = "[0-9a-z]+"


def plain_entries(lines: bytes) -> pa.Table | None:
    """A row for each line, with the columns of `Entry` less `line` and `kept`, and with `subreddit`."""
    for time in (pa.float64(), STRING):  # early dumps have it as text
        records = json_lines(lines, pa.schema(_TEXTS | {"created_utc": time, "score": pa.float64()}))
        if records is not None:
            try:
                return _entries({name: one_chunk(records[name]) for name in records.column_names})
            except (pa.ArrowInvalid, RecordError):
                return None
    return None


def _entries(records: dict[str, pa.Array]) -> pa.Table | None:
    ids, times = records["id"], records["created_utc"].cast(pa.float64())
    is_plain = matches(ids, f"^{_ID}$") & flags(pc.and_(pc.greater(times, 1e8), pc.less(times, 1e11)))
    if records["link_id"].null_count == len(ids) and not records["selftext"].null_count:
        is_plain &= text_lengths(records["title"]) > 0
        post = ids = joined(POST, ids)
        parent, (title, body) = pa.nulls(len(ids), STRING), map(_said, (records["title"], records["selftext"]))
        has_both = (text_lengths(title) > 0) & (text_lengths(body) > 0)
        text = joined(title, pc.if_else(has_both, "\n\n", ""), body)
    else:
        post, ids, parent, text = records["link_id"], joined(COMMENT, ids), records["parent_id"], _said(records["body"])
        is_plain &= matches(post, f"^{POST}{_ID}$") & matches(parent, f"^(?:{COMMENT}|{POST}){_ID}$")
    if text.null_count or records["author"].null_count or not is_plain.all():
        return None
    text = replaced(text, flags(pc.match_substring(text, "&")), unescaped)
    authors = mapped(records["author"], lambda author: as_speaker(author, "author"))
    speakers = pc.if_else(text_lengths(text) > 0, authors, None)
    columns = {"post": post, "id": ids, "parent": parent, "speaker": speakers, "text": text, "time": times}
    return pa.table(columns | {"score": records["score"], "subreddit": records["subreddit"]})


def _said(texts: pa.Array) -> pa.Array:
    return pc.if_else(matches(pc.utf8_trim(texts, SPACES), notices.REDDIT), "", texts)
