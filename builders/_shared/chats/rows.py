"""From one chat's turns to its rows."""

from collections import Counter
from collections.abc import Iterator

import xxhash

from turnloom._core.counts import changed, counted, skipped
from turnloom._core.roles import NO_TEXT
from turnloom._io.files import File
from turnloom.builders._shared.chats.assistants import Histories
from turnloom.builders._shared.chats.config import ChatConfig
from turnloom.builders._shared.chats.cutting import windows
from turnloom.builders._shared.chats.message import ChatLog
from turnloom.builders._shared.chats.names import without_members
from turnloom.builders._shared.chats.turns import BY_A_BOT, SHORT, ChatTurns
from turnloom.builders._shared.corpus import Example

_ALONE, _UNLINKED = "no link and no neighbour", "in an unlinked window"


class ChatRows:
    """The rows of one split. `place` tells this chat from the others."""

    def __init__(self, chat: ChatLog, turns: ChatTurns, place: tuple[int, int], config: ChatConfig, split: str) -> None:
        self._chat, self._turns, self._place, self._config, self._split = chat, turns, place, config, split
        self._messages, self._texts, self._trees = turns.messages, turns.texts, turns.trees
        self._file_names: dict[str, str] = {}
        self._threads: dict[int, int | None] = {}
        self._reasons: dict[int, str] = {}  # why a turn ends no row
        # The first turn of each turn's thread: of its tree, its window, or the run that stands for one.
        self._firsts = {at: self._trees.roots[at] for at in turns.places if self._trees.holds(at)}
        self._windows: dict[int, list[int]] = {}  # by their last turn
        if config.assistant:
            self._histories = Histories(self._messages, turns.places, config.pause_seconds)
            self._firsts = self._histories.blocks | self._firsts
        else:
            self._cut_windows()

    def rows(self, counts: Counter[str], seen: set[int]) -> Iterator[Example]:
        """In the order of their last messages. Adds what became of the split's messages to `counts`.

        `seen` holds the hashes of earlier rows, for `dedupe`.
        """
        own, used = [at for at in self._turns.places if self._thread(at) is not None], set[int]()
        for at in own:
            if not (turns := self._ending_in(at, counts)):
                continue
            row = self._row(turns)
            if self._config.dedupe:
                content = xxhash.xxh3_64_intdigest(ascii((row["utterances"], row["speakers"])).encode())
                if content in seen:
                    counts[counted("rows left out: repeated")] += 1
                    self._reasons.update(dict.fromkeys(turns, "in a repeated row"))
                    continue
                seen.add(content)
            if row["reply_to"][-1] < 0:
                counts[counted("unlinked windows")] += 1
            for turn in turns:
                if turn not in used:
                    used.add(turn)
                    counts[counted("messages in conversations")] += 1 + self._turns.gained[turn]
                    if not self._texts[turn]:
                        counts[changed("messages with no text kept for their replies")] += 1
            yield row
        for at in own:
            if at not in used:
                counts[skipped(self._reasons.get(at, "too far above a reply with text"))] += 1 + self._turns.gained[at]

    def _ending_in(self, at: int, counts: Counter[str]) -> list[int]:
        """The turns of the row that this one ends, if it ends one."""
        config, is_linked = self._config, self._trees.parents[at] >= 0
        if not self._texts[at] or not (is_linked or config.assistant):
            return self._windows.get(at, [])
        if objection := self._turns.objection(at):
            self._reasons[at] = objection  # it may still be context, and is skipped only if it is not
            self._reasons.setdefault(self._trees.parents[at], "its replies are left out")
            if objection in (BY_A_BOT, SHORT):
                counts[counted(f"rows left out: {objection}")] += 1
            return []
        if is_linked:
            return self._trees.around(at, config.max_turns)
        turns = self._histories.ending_in(at, config.max_turns, lambda turn: self._thread(turn) is not None)
        if len(turns) > 1 and not (config.linked_only and self._parents(turns)[-1] < 0):
            return turns
        self._reasons[at] = _UNLINKED if len(turns) > 1 else _ALONE
        return []

    def _cut_windows(self) -> None:
        config = self._config
        for window in windows(self._messages, self._turns.places, self._trees, config.max_turns, config.pause_seconds):
            self._firsts.update(dict.fromkeys(window, window[0]))
            while window and (objection := self._turns.objection(window[-1])):
                self._reasons[window.pop()] = objection
            if len(window) > 1 and not (config.linked_only and self._parents(window)[-1] < 0):
                self._windows[window[-1]] = window
            else:
                self._reasons.update(dict.fromkeys(window, _UNLINKED if len(window) > 1 else _ALONE))

    def _parents(self, turns: list[int]) -> list[int]:
        """Their places in the row. A turn with an addressee and no link answers that person's latest one."""
        places = {at: place for place, at in enumerate(turns)}
        parents = [places.get(self._trees.parents[at], -1) for at in turns]
        if parents[-1] < 0:
            latest: dict[str | None, int] = {}
            for place, message in enumerate(self._messages[at] for at in turns):
                if message.addressee and parents[place] < 0:
                    parents[place] = latest.get(message.addressee, -1)
                latest[message.speaker] = place
        return parents

    def _thread(self, at: int) -> int | None:
        """The number of this turn's thread, or None if that belongs to another split.

        The split follows from the first message alone, so a thread stays in it when a later export has more replies.
        """
        first, config = self._firsts[at], self._config
        if first not in self._threads:
            message = self._messages[first]
            content = xxhash.xxh3_64_intdigest(ascii((message.id, message.speaker, message.text.strip())).encode())
            is_ours = not config.split_fractions or config.split_at(content / 2**64) == self._split
            number = xxhash.xxh3_64_intdigest(ascii((content, self._place, first)).encode()) >> 1
            self._threads[first] = number if is_ours else None
        return self._threads[first]

    def _row(self, turns: list[int]) -> Example:
        people: dict[str | int, int] = {}
        # An anonymous author is known by the message's position, and so is nobody else.
        speakers = [people.setdefault(self._messages[at].speaker or at, len(people) + 1) for at in turns]
        reply_to = self._parents(turns)
        named = [people.get(self._messages[at].addressee or "", -1) for at in turns]
        last = self._messages[turns[-1]]
        return {
            "id": f"{self._place[1]}:{'-'.join(map(str, turns))}",
            "source": f"{self._file_name(last.file)}, {self._chat.unit} {last.line}",
            "utterances": [self._texts[at] or NO_TEXT for at in turns],
            "speakers": speakers,
            "addressees": [speakers[parent] if parent >= 0 else to for parent, to in zip(reply_to, named, strict=True)],
            "reply_to": reply_to,
            "thread": self._thread(turns[-1]),
        }

    def _file_name(self, file: File) -> str:
        """The path below what was given, without the names of the chat's people."""
        if file.name not in self._file_names:
            path = without_members(str(file.path))
            # An underscore may be part of a name, or stand between words.
            for separator in "" if self._chat.is_published else "_ ":
                for start, name in reversed(list(self._turns.names.within(path.replace("_", separator)))):
                    path = f"{path[:start]}user{path[start + len(name) :]}"
            self._file_names[file.name] = path
        return self._file_names[file.name]
