"""The steps in their order: from messages as they were read to conversations."""

from collections.abc import Iterable, Iterator

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import flags, text_lengths, with_columns
from turnloom._core.counts import Counts, counted, truncated
from turnloom._core.ragged import Array, numbers, one_chunk
from turnloom._core.tables import CUT, FORWARDED, OBJECTS
from turnloom.errors import InputError
from turnloom.processing.conversations.dedupe import Repeats
from turnloom.processing.messages.clean import clean, clean_sources, with_names
from turnloom.processing.messages.contexts import contexts_of
from turnloom.processing.messages.cut import Cut
from turnloom.processing.messages.link import (
    RESOLVED,
    Link,
    given_parents,
    only,
    with_given_links,
)
from turnloom.processing.messages.linking import with_trusted_links, without_position_ids
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.order import MESSAGES_READ, by_time, taken, with_positions, without_copies
from turnloom.processing.messages.redact import redact_texts
from turnloom.processing.messages.responses import Assistants, join_bursts, objections
from turnloom.processing.messages.roles import RoleCut, are_roles, are_with_a_model, is_published, names_an_assistant
from turnloom.processing.messages.roster import Roster
from turnloom.processing.messages.stretches import without_leading_mentions
from turnloom.processing.messages.table import as_lists, chat_numbers, completed, is_kind

_MESSAGE_LIMIT = 50_000  # characters. The row of each reply holds a message again.
_OVERHANG = 999


def settled(messages: pa.Table, counts: Counts) -> pa.Table:
    """Completed messages in order and with no copies, each with its `position` and one `parent` that resolves.

    `parents` lists the ids that each names. The chats that have `in_order` set keep the order that they have.
    """
    counts.add(MESSAGES_READ, len(messages))
    if not (in_order := flags(messages["in_order"])).all():
        order = by_time(messages, one_chunk(messages["parents"]))
        messages = taken(messages, np.where(in_order, np.arange(len(messages)), order))
    messages = with_positions(without_copies(messages, counts))
    counts.add(counted("forwarded messages"), is_kind(messages, FORWARDED).sum())
    parents = given_parents(messages, one_chunk(messages["parents"]), counts)
    is_lost = (numbers(pc.list_value_length(messages["parents"])) > 0) & (parents < 0)
    messages = _closed(with_columns(messages, parent=messages["id"].take(pa.array(parents, mask=parents < 0))), is_lost)
    return messages.drop_columns(["parents", "in_order"])


def linked(messages: pa.Table, counts: Counts) -> pa.Table:
    """Any table of whole chats, completed and in order, with `parent_row` from the ids in `parent`."""
    messages = completed(messages)
    if "position" in messages.column_names:
        messages = taken(messages, _by_position(messages))
    else:
        unordered = np.zeros(len(messages), bool)
        messages = settled(with_columns(messages, parents=as_lists(messages["parent"]), in_order=unordered), counts)
    own = Counts()  # links fail here only where their parents were filtered out
    parents = given_parents(messages, as_lists(messages["parent"]), own)
    counts.update({name: number for name, number in own.items() if name != RESOLVED})
    return with_given_links(_closed(messages, numbers(messages["parent"].is_valid()) & (parents < 0)), parents)


class Cutter:
    """Cuts the chats of one split. It remembers what `dedupe`, `assistant` and `limit` need of earlier ones."""

    def __init__(
        self, options: CutOptions, split: str, is_private: bool, limit: int | None, has_roles: bool = False
    ) -> None:
        self._has_roles = has_roles
        self._options, self._split, self._is_private, self._left = options, split, is_private, limit
        self._repeats = Repeats(["utterances", "speakers"]) if options.dedupe else None
        self.assistants = Assistants(options.assistant)

    @property
    def is_full(self) -> bool:
        return self._left == 0

    def tables(self, chats: Iterable[pa.Table], counts: Counts) -> Iterator[pa.Table]:
        options = self._options
        # With split_fractions, each split goes through all messages. What is in no thread is counted in the first.
        shared = counts if next(iter(options.shares()), self._split) == self._split else Counts()
        kept = [name for name in options.keep_columns if name not in CUT]
        for messages in chats:
            messages = without_position_ids(linked(messages, shared))
            if self._has_roles or names_an_assistant(messages["role"]):
                for rows in self._role_tables(messages, kept, shared, counts):
                    self._left = self._left and self._left - len(rows)
                    yield rows
            else:
                turns = self.turns(messages, shared)
                cut = Cut(turns, options, contexts_of(turns, options, self._split))
                cut.count_shared(shared)
                yield from cut.tables(kept, self._repeats, self._left, counts)
                self._left = self._left and self._left - cut.responses
            if self.is_full:
                return

    def _role_tables(self, messages: pa.Table, kept: list[str], shared: Counts, counts: Counts) -> Iterator[pa.Table]:
        options, roster = self._options, Roster(messages)
        messages = only(messages, numbers(messages["link"]) == Link.GIVEN)
        is_assistant = self.assistants.flag(messages, roster)
        messages = with_columns(messages, raw_text=one_chunk(messages["text"]), is_assistant=is_assistant)
        messages = self._with_role_texts(messages, shared)
        messages = with_columns(messages, objection=objections(messages, roster, np.ones(len(messages), bool), options))
        columns = datasets.Features(CUT | {"messages": OBJECTS}).arrow_schema
        schema = pa.schema([*columns, *(pa.field(name, pa.list_(messages[name].type)) for name in kept)])
        for rows in RoleCut(messages, options, self._split, counts).tables(schema, kept):
            if self._repeats is not None:
                is_new = self._repeats.are_new(rows)
                counts.add(counted("rows left out: repeated"), (~is_new).sum())
                rows = rows.filter(is_new)
            yield rows[: self._left]
            if self.is_full:
                return

    def _with_role_texts(self, messages: pa.Table, counts: Counts) -> pa.Table:
        """A conversation with a model is only redacted, since an @ there is mostly code. People's is cleaned too."""
        is_plain, raw = are_with_a_model(messages), one_chunk(messages["text"])
        kinds = self._options.redacted_kinds(self._is_private and not is_published(messages["role"]))

        def redacted(texts: pa.Array) -> pa.Array:
            return redact_texts(texts, kinds, self._options.phone_regions, counts)

        texts, sources = pc.replace_with_mask(raw, is_plain, redacted(raw.filter(is_plain))), messages["source"]
        if not is_plain.all():
            is_role = are_roles(messages["speaker"])  # words such as agent and customer are nobody's name
            nameless = {name: pc.if_else(is_role, None, messages[name]) for name in ("speaker", "names")}
            people = with_columns(messages, text=pc.if_else(is_plain, "", raw), **nameless)
            people = self._redact(self._cleaned(people, Roster(people), counts), counts)
            texts, sources = pc.if_else(is_plain, texts, people["text"]), people["source"]
        details = redacted(one_chunk(messages["details"]).cast(pa.string()).cast(pa.json_())).storage
        return with_columns(messages, text=one_chunk(texts), source=sources, details=details)

    def _cleaned(self, messages: pa.Table, roster: Roster, counts: Counts) -> pa.Table:
        if "mentions" not in messages.column_names:  # or `turnloom.clean` has run
            messages = (with_names if self._options.keep_names else clean)(messages, roster, counts)
        return clean_sources(messages, roster, self._is_private)

    def turns(self, messages: pa.Table, counts: Counts) -> pa.Table:
        """`linked` messages as rows have them: cleaned, and with the links that rows show."""
        options = self._options
        roster, messages = Roster(messages), with_columns(messages, raw_text=messages["text"])
        is_assistant = self.assistants.flag(messages, roster)
        messages = self._cleaned(messages, roster, counts)
        was_long = _are_longer(messages["text"], _MESSAGE_LIMIT)
        messages = self._redact(with_trusted_links(messages, roster, options, counts), counts)
        if options.assistant:
            messages = with_columns(messages, text=without_leading_mentions(messages, is_assistant))
        messages = join_bursts(messages, is_assistant, options.pause_seconds, counts)
        if (is_long := was_long | _are_longer(messages["text"], _MESSAGE_LIMIT)).any():
            counts.add(truncated(f"messages over {_MESSAGE_LIMIT:,} characters"), is_long.sum())
            messages = with_columns(messages, text=pc.utf8_slice_codeunits(messages["text"], 0, _MESSAGE_LIMIT))
        return with_columns(
            messages, objection=objections(messages, roster, is_assistant, options), is_assistant=is_assistant
        )

    def _redact(self, messages: pa.Table, counts: Counts) -> pa.Table:
        """A long text is read a little past the limit. That end is dropped, with any number that the cut halved."""
        texts, kinds = one_chunk(messages["text"]), self._options.redacted_kinds(self._is_private)
        if (is_cut := _are_longer(texts, _MESSAGE_LIMIT + _OVERHANG)).any():
            texts = pc.utf8_slice_codeunits(texts, 0, _MESSAGE_LIMIT + _OVERHANG)
        texts = redact_texts(texts, kinds, self._options.phone_regions, counts)
        if is_cut.any():
            texts = pc.if_else(is_cut, pc.utf8_slice_codeunits(texts, 0, -_OVERHANG), texts)
        return with_columns(messages, text=texts)


def _closed(messages: pa.Table, is_lost: Array) -> pa.Table:
    """A reply whose parent is missing answers none of the messages that are there."""
    return with_columns(messages, has_links=flags(messages["has_links"]) | is_lost)


def _by_position(messages: pa.Table) -> Array:
    chats, positions = chat_numbers(messages), numbers(messages["position"])
    order = np.lexsort((positions, chats))
    if len(twice := np.flatnonzero((np.diff(positions[order]) == 0) & (np.diff(chats) == 0))):
        one, other = messages["source"].take(order[twice[0] : twice[0] + 2]).to_pylist()
        raise InputError(
            f"{one} and {other} have the same chat and position. If tables were joined, cut each by itself and join "
            "the results. To order one chat by time, remove the column position."
        )
    return order


def _are_longer(texts: pa.Array | pa.ChunkedArray, characters: int) -> Array:
    is_long = text_lengths(texts) > characters
    return numbers(pc.utf8_length(texts)) > characters if is_long.any() else is_long
