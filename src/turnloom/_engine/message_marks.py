"""The `__eou__` with which Ubuntu V2 ends each message of a turn. It is one word to IoI, and six tokens to BERT."""

import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.ragged import is_list, is_text, numbers, offsets_of, one_chunk

_MARK = "__eou__"


def without_message_marks(batch: pa.Table) -> pa.Table:
    """Only a turn that ends in the mark is taken to be marked up. In any other, someone has typed it."""
    turns = one_chunk(batch["utterances"]) if "utterances" in batch.column_names else None
    if turns is None or not (is_list(turns.type) and is_text(turns.type.value_type)):
        return batch
    texts = turns.flatten()
    is_marked = pc.or_(pc.ends_with(texts, _MARK), pc.ends_with(texts, f"{_MARK} "))
    if not pc.any(is_marked).as_py():
        return batch
    plain = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, rf"(?:\s*{_MARK})+\s*", " "))
    offsets = offsets_of(numbers(pc.list_value_length(turns).fill_null(0)))
    cleaned = pa.LargeListArray.from_arrays(offsets, pc.if_else(is_marked, plain, texts), mask=turns.is_null())
    return batch.set_column(batch.column_names.index("utterances"), "utterances", cleaned)
