"""Which messages may be responses, and joining the bursts of those who are the assistant."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, codes_of, flags, mapped, pair_codes, with_columns
from turnloom._core.counts import Counts, changed
from turnloom._core.kernel import kernel
from turnloom._core.ragged import Array, nest, numbers, offsets_of, one_chunk
from turnloom._core.roles import PLACEHOLDER
from turnloom._core.tables import BOT, FORWARDED
from turnloom.errors import SettingsError
from turnloom.processing.conversations.role_names import is_role
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.roster import Roster
from turnloom.processing.messages.stretches import shown_media
from turnloom.processing.messages.table import has_text, is_kind, microseconds, topic_numbers

_BOT_NAME = re.compile(r"[a-z]Bot$|(?i:(?:^|[\W_])bot\d*$|^AutoModerator$|^ubot\w*$)")
_PLACEHOLDER = re.compile(PLACEHOLDER)
_WORD = re.compile(r"[\u3040-\u9fff]|\w[^\s\u3040-\u9fff]*")
_LISTED = 10


class Reason(IntEnum):
    """Why a message ends no row, or is in none."""

    NONE = 0
    FORWARDED = 1
    NOT_BY_ASSISTANT = 2
    BY_A_BOT = 3
    SHORT = 4
    ALONE = 5
    UNLINKED = 6
    REPLIES_LEFT_OUT = 7
    REPEATED = 8
    OPENS = 9
    FAR = 10


REASONS = {
    Reason.NONE: "too far above a reply with text",
    Reason.FORWARDED: "forwarded, at a window's end",
    Reason.NOT_BY_ASSISTANT: "not by --assistant, nor before a reply",
    Reason.BY_A_BOT: "reply by a bot",
    Reason.SHORT: "short reply",
    Reason.ALONE: "no link and no neighbour",
    Reason.UNLINKED: "no reply link",
    Reason.REPLIES_LEFT_OUT: "its replies are left out",
    Reason.REPEATED: "in a repeated row",
    Reason.OPENS: "opens a conversation, and is before no reply",
    Reason.FAR: "answers a message that is too far back",
}


class Assistants:
    """The people whose replies are wanted, by name, handle or id. Someone may be missing from any one chat."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self._wanted = {_plain(name): name for name in wanted}
        self._found: set[str] = set()
        self._turns: Counter[str] = Counter()

    def flag(self, messages: pa.Table, roster: Roster) -> Array:
        """Which messages are theirs."""
        if not self._wanted:
            return np.zeros(len(messages), bool)
        spoken = pa.table({"chat": roster.chats, "speaker": messages["speaker"]}).filter(has_text(messages)).drop_null()
        turns = Counter(zip(spoken["chat"].to_pylist(), spoken["speaker"].to_pylist(), strict=True))
        names = [
            (row["name"], (row["chat"], row["speaker"])) for row in roster.names.to_pylist() if row["name"].strip()
        ]
        names = sorted(pair for pair in names if pair[1] in turns)
        known_as = {person: name for name, person in reversed(names)}
        for person, number in turns.items():
            self._turns[known_as.get(person, person[1])] += number
        if len(self._turns) > 10_000:
            self._turns = Counter(dict(self._turns.most_common(1_000)))
        ids = [(f"{prefix}{person[1]}", person) for person in turns for prefix in ("", "user")]  # Telegram has both
        found = [(_plain(name), person) for name, person in (*names, *ids) if _plain(name) in self._wanted]
        self._found.update(name for name, _ in found)
        chats, speakers = [chat for _, (chat, _) in found], [speaker for _, (_, speaker) in found]
        return _is_by(messages, roster, np.array(chats, np.int64), pa.array(speakers, STRING))

    def check_found(self) -> None:
        for plain, name in self._wanted.items():
            if plain not in self._found:
                active = ", ".join(f"{who[:40]!r} ({turns:,})" for who, turns in self._turns.most_common(_LISTED))
                raise SettingsError(f"Nobody is called {name!r}. Check --assistant. The most active are {active}.")


def join_bursts(messages: pa.Table, is_assistant: Array, pause: float, counts: Counts) -> pa.Table:
    """Add to an assistant's message those of theirs that follow at once, and move the replies to those to it.

    The later messages lose their text. `size` is how many messages each row stands for.
    """
    parents, heads = numbers(messages["parent_row"]).copy(), np.arange(len(messages))
    if is_assistant.any():
        speakers = np.where(is_assistant & ~is_kind(messages, FORWARDED), codes_of(messages["speaker"])[0], -1)
        times = np.array(microseconds(messages))
        # Someone else's picture parts two messages, as their words would.
        is_turn = has_text(messages) | shown_media(messages, is_assistant)
        _find_bursts(is_turn, speakers, topic_numbers(messages), times, pause * 1e6, parents, heads)
    sizes, texts = np.bincount(heads, minlength=len(heads)), one_chunk(messages["text"])
    if later := (sizes == 0).sum():
        counts.add(changed("messages joined to the one before"), later)
        bursts = nest(texts.take(np.argsort(heads, kind="stable")), offsets_of(sizes))
        texts = pc.binary_join(bursts, pa.scalar("\n", STRING))
    return with_columns(messages, text=texts, parent_row=parents, size=sizes)


def objections(messages: pa.Table, roster: Roster, is_assistant: Array, options: CutOptions) -> Array:
    """For each message, the `Reason` why it may not be a response, if any."""
    found = {Reason.FORWARDED: is_kind(messages, FORWARDED)}
    if options.assistant:
        found[Reason.NOT_BY_ASSISTANT] = ~is_assistant
    if options.drop_bots:
        found[Reason.BY_A_BOT] = _is_by_a_bot(messages, roster) & ~is_assistant
    if options.min_reply_words:
        found[Reason.SHORT] = numbers(mapped(messages["text"], _words, pa.int64())) < options.min_reply_words
    return np.select(list(found.values()), list(map(int, found)))


def _is_by_a_bot(messages: pa.Table, roster: Roster) -> Array:
    """Those that the export marks, and those that are named so. One called just Bot is the assistant."""

    def is_named_so(names: pa.ChunkedArray) -> Array:
        return flags(
            mapped(
                names,
                lambda name: bool(name and _BOT_NAME.search(name) and not is_role(name.rpartition("/")[2])),
                pa.bool_(),
            )
        )

    # A Discord webhook that posts under further names, each as "id/name", relays what people say.
    marked = pc.unique(messages["speaker"].filter(is_kind(messages, BOT))).drop_null().to_pylist()
    bridges = {speaker.partition("/")[0] for speaker in marked if "/" in speaker}
    bots = pa.array([speaker for speaker in marked if speaker.partition("/")[0] not in bridges], STRING)
    is_bot = is_kind(messages, BOT) & flags(pc.is_in(messages["speaker"], bots))
    is_marked = (is_bot | is_named_so(messages["speaker"])) & numbers(messages["speaker"].is_valid())
    named = roster.names.filter(is_named_so(roster.names["name"]))
    speakers = pa.concat_arrays([one_chunk(messages["speaker"].filter(is_marked)), one_chunk(named["speaker"])])
    return _is_by(messages, roster, np.concatenate([roster.chats[is_marked], numbers(named["chat"])]), speakers)


def _is_by(messages: pa.Table, roster: Roster, chats: Array, speakers: pa.Array) -> Array:
    codes = np.concatenate(codes_of(messages["speaker"], speakers))
    people = pair_codes(np.concatenate([roster.chats, chats]), codes)
    return np.isin(people[: len(messages)], people[len(messages) :])


@kernel
def _find_bursts(
    is_turn: Array, speakers: Array, topics: Array, times: Array, pause: float, parents: Array, heads: Array
) -> None:
    """A message whose speaker is -1 is in no burst. One that answers some other message starts a new one."""
    latest = np.full(len(topics), -1)
    for at in range(len(topics)):
        if parents[at] >= 0:
            parents[at] = heads[parents[at]]
        if is_turn[at]:
            before, latest[topics[at]] = latest[topics[at]], at
            if before >= 0 and speakers[at] >= 0 and speakers[before] == speakers[at]:
                head, parent = heads[before], parents[at]
                if parent in (-1, head, parents[head]) and not abs(times[at] - times[before]) > pause:
                    heads[at], parents[at] = head, -1


def _plain(name: str) -> str:
    return " ".join(name.casefold().lstrip("@").split())


def _words(text: str) -> int:
    """Placeholders are none. In Chinese and Japanese, each character counts."""
    return len(_WORD.findall(_PLACEHOLDER.sub(" ", text)))
