"""Which messages of a table are one chat."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from turnloom.builders._shared.chats.linking import by_time
from turnloom.builders._shared.chats.message import Message
from turnloom.builders._shared.notes import warn
from turnloom.builders._shared.reader import Reader
from turnloom.errors import InputError

_FEW = 0.1  # of the messages. So many can share ids by accident.


class MessageRow(NamedTuple):
    message: Message
    conversation: str | None
    name: str | None


def group(rows: Sequence[MessageRow]) -> list[list[MessageRow]]:
    if _names_threads(rows):
        for row in rows:
            row.message.lane = row.conversation
        chats = [list(rows)]
    else:
        found: defaultdict[str | None, list[MessageRow]] = defaultdict(list)
        for row in rows:
            found[row.conversation].append(row)
        chats = list(found.values())
    for chat in chats:
        # A thread that has the id of a message outside any thread hangs from that message.
        roots = {row.message.id for row in chat if row.message.lane is None}
        for message, _, _ in chat:
            if message.lane and message.lane in roots and not message.parents:
                message.parents = (message.lane,)
    return chats


def _names_threads(rows: Sequence[MessageRow]) -> bool:
    """Whether the conversation is empty on the first message of a thread, so that the rest point out of theirs."""
    outside = {row.message.id for row in rows if row.conversation is None} - {""}
    inside = [row for row in rows if row.conversation is not None] if outside else []
    if any(row.message.id in outside for row in inside):  # ids start again in each conversation
        return False
    return any(row.conversation in outside or not outside.isdisjoint(row.message.parents) for row in inside)


def check_ids(chats: Sequence[Sequence[MessageRow]], reader: Reader) -> None:
    """Ids that start again are a sign of several chats, which a column that was not found tells apart."""
    shared, unclear = 0, []
    for chat in chats:
        if len({row.message.id for row in chat} - {""}) not in (0, len(chat)):
            messages = list({(m.id, m.speaker, m.text): m for m in by_time([row.message for row in chat])}.values())
            uses = Counter(message.id for message in messages if message.id)
            shared += sum(number for number in uses.values() if number > 1)
            unclear += _unclear_replies(messages, uses)
    if shared <= _FEW * sum(map(len, chats)):
        return
    remedy = "If a column tells the chats apart, name it with --conversation-column. If not, pass it as ''."
    if unclear:
        where, id = f"{reader.file.name}, {reader.unit} {unclear[0].line}", unclear[0].parents[0]
        raise InputError(f"{where}: this replies to {id!r}, which is the id of several messages. {remedy}")
    warn(reader, f"{shared:,} messages share their ids with others, and are read as one chat. {remedy}")


def _unclear_replies(messages: Sequence[Message], uses: Counter[str]) -> list[Message]:
    """A reply is clear if no id has come twice since its parent, as when chats stand one after the other."""
    run: set[str] = set()
    unclear = []
    for message in messages:
        if message.id in run:
            run.clear()
        if any(uses[id] > 1 and id not in run for id in message.parents):
            unclear.append(message)
        run.add(message.id)
    return unclear
