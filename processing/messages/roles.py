"""Cutting the chats whose `role` says who the assistant is. They give the rows that a file of conversations would."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom._core.arrow import STRING, flags, mapped
from turnloom._core.counts import Counts, counted, skipped
from turnloom._core.json_columns import stored_schema
from turnloom._core.ragged import Array, numbers, one_chunk
from turnloom._core.roles import SYSTEM_ROLES, Message
from turnloom.processing.conversations import role_names
from turnloom.processing.conversations.cut_ids import cut_id
from turnloom.processing.conversations.examples import CONTEXT_TURNS, as_context, model_row, reply_rows, thread_of
from turnloom.processing.messages.link import LINK_KINDS, Link
from turnloom.processing.messages.options import CutOptions
from turnloom.processing.messages.responses import REASONS, Reason
from turnloom.processing.messages.threads import splits_of

_Node = dict[str, Any]  # a message, with its `row` in the table
_Found = tuple[list[_Node], dict[str, Any]]  # a row's messages, and its columns
_READ = ("chat", "position", "id", "source", "time", "score", "role", "speaker", "text", "topic", "details")
_ROWS_AT_ONCE = 1024


def roles_in(speakers: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The speakers, if they are roles, or else nulls. One member of a group who is called Bot changes nothing."""
    return one_chunk(speakers) if 3 * are_roles(speakers).sum() >= len(speakers) else pa.nulls(len(speakers), STRING)


def are_roles(speakers: pa.Array | pa.ChunkedArray) -> Array:
    return flags(mapped(speakers, lambda name: bool(name) and role_names.is_role(name), pa.bool_()))


def is_published(roles: pa.Array | pa.ChunkedArray) -> bool:
    """Only OpenAssistant calls its users prompters."""
    return "prompter" in pc.unique(roles).to_pylist()


def names_an_assistant(roles: pa.Array | pa.ChunkedArray) -> bool:
    """A forum's roles, such as user and moderator, do not."""
    return role_names.says_who_answers([str(role) for role in pc.unique(roles).drop_null().to_pylist()])


def are_with_a_model(messages: pa.Table) -> Array:
    """For each message, whether its chat has nobody but a model, its tools and a user with no name."""
    is_other = flags(mapped(messages["role"], lambda role: not (role and role_names.model_role(role)), pa.bool_()))
    # An id has digits, and a tool's name is on no user's message.
    is_user = flags(mapped(messages["role"], lambda role: role_names.model_role(role or "") == "user", pa.bool_()))
    has_name = numbers(pc.list_value_length(messages["names"]).fill_null(0)) > 0
    is_other = is_other | (is_user & (has_name | flags(mapped(messages["speaker"], _is_a_name, pa.bool_()))))
    return ~flags(pc.is_in(messages["chat"], pc.unique(messages["chat"].filter(is_other))))


class RoleCut:
    """The messages have `parent_row`, `objection`, `is_assistant` and `raw_text`."""

    def __init__(self, messages: pa.Table, options: CutOptions, split: str, counts: Counts) -> None:
        self._options, self._split, self._counts = options, split, counts
        names = dict.fromkeys([*_READ, "parent_row", "objection", "is_assistant", "raw_text", *options.keep_columns])
        table = messages.select([name for name in names if name in messages.column_names])
        self._nodes = [node | {"row": row} for row, node in enumerate(table.to_pylist())]

    def tables(self, schema: pa.Schema, kept: Sequence[str]) -> Iterator[pa.Table]:
        rows = (self._row(nodes, columns, kept) for nodes, columns in self._conversations())
        while piece := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            yield pa.Table.from_pylist(piece, stored_schema(schema)).cast(schema)

    def _conversations(self) -> Iterator[_Found]:
        for tree, paths in self._trees():
            is_one = len(paths) == 1 and len(paths[0]) == len(tree)
            said = [node for node in tree if role_names.model_role(_role(node)) not in SYSTEM_ROLES] or tree
            thread = thread_of(
                [node["raw_text"] for node in said] if is_one else [said[0]["id"] or "", said[0]["raw_text"]]
            )
            if self._is_ours(thread):
                used: set[int] = set()
                for nodes, columns in (found for path in paths for found in self._rows(path, is_one)):
                    used.update(node["row"] for node in nodes)
                    yield nodes, columns | {"thread": thread}
                self._count(tree, used)

    def _trees(self) -> Iterator[tuple[list[_Node], list[list[_Node]]]]:
        """Each conversation's messages, and its paths: one if nothing branches, or else one to each message."""
        for _, found in itertools.groupby(self._nodes, lambda node: node["chat"]):
            chat, trees, roots = list(found), dict[Any, list[_Node]](), dict[int, int]()
            is_linked = any(node["parent_row"] >= 0 for node in chat)
            for node in chat:
                roots[node["row"]] = roots.get(node["parent_row"], node["row"])
                trees.setdefault(roots[node["row"]] if is_linked else node["topic"], []).append(node)
            for tree in trees.values():
                is_chain = len({node["parent_row"] for node in tree}) == len(tree) and all(map(_is_said, tree))
                yield tree, [tree] if is_chain or not is_linked else [self._path(node) for node in tree]

    def _path(self, node: _Node) -> list[_Node]:
        path = [node]
        while path[-1]["parent_row"] >= 0 and len(path) < CONTEXT_TURNS:
            path.append(self._nodes[path[-1]["parent_row"]])
        return path[::-1]

    def _rows(self, path: list[_Node], is_whole: bool) -> Iterator[_Found]:
        """Of a path in a tree, only the last message is a reply, and it needs all that it answers."""
        if not is_whole and not all(map(_is_said, path)):
            return
        path = list(filter(_is_said, path))
        names = list(map(_role, path))
        wanted = {_role(node) for node in path if node["is_assistant"]}
        responders = wanted if self._options.assistant else role_names.responders_among(names)
        roles = role_names.roles_of(names)
        if role_names.is_with_a_model(names) and all(roles) and responders == role_names.responders_among(names):
            messages = [_message(node, str(role)) for node, role in zip(path, roles, strict=True)]
            messages = messages if is_whole else [*as_context(messages[:-1]), messages[-1]]
            has_reply = any(own["role"] == "assistant" and own.get("weight") != 0 for own in messages)
            if has_reply and "user" in roles and (row := model_row(messages)):
                yield path, row
            return
        is_prompt = bool(path) and roles[0] in SYSTEM_ROLES and names[0] not in responders
        system, turns = [_message(node, "system") for node in path[:is_prompt]], path[is_prompt:]
        said, most = [(_role(node), node["text"]) for node in turns], self._options.max_turns or CONTEXT_TURNS
        for places, row in reply_rows(said, responders, system, most):
            last = turns[places[-1]]
            is_wanted = last["is_assistant"] or not self._options.assistant
            if (is_whole or last is path[-1]) and is_wanted and not last["objection"]:
                yield path[:is_prompt] + turns[places.start : places.stop], row

    def _row(self, nodes: list[_Node], columns: dict[str, Any], kept: Sequence[str]) -> dict[str, Any]:
        prompts = len(nodes) - len(columns["utterances"])
        turns = [node for node in nodes if not (prompts and role_names.model_role(_role(node)) in SYSTEM_ROLES)]
        turns = (turns if len(turns) >= len(columns["utterances"]) else nodes[prompts:])[: len(columns["utterances"])]
        is_given = turns[-1]["parent_row"] >= 0
        return {
            "id": cut_id(turns[-1]["chat"], (node["position"] for node in turns)),
            **{name: turns[-1][name] for name in ("source", "time", "score")},
            "link_kind": LINK_KINDS[Link.GIVEN if is_given else Link.NEXT_TURN].as_py(),
            "link_score": 1.0 if is_given else None,
            "is_response": [False] * (len(turns) - 1) + [True],
            **columns,
            **{name: [node[name] for node in turns] for name in kept},
        }

    def _is_ours(self, thread: int) -> bool:
        shares = self._options.shares()
        return not shares or list(shares)[int(splits_of(np.array(thread / 2**63), shares))] == self._split

    def _count(self, tree: list[_Node], used: set[int]) -> None:
        self._counts.add(counted("messages in conversations"), len(used))
        for reason, number in Counter(_why_unused(node) for node in tree if node["row"] not in used).items():
            self._counts.add(skipped(reason), number)


def _is_a_name(speaker: str | None) -> bool:
    return speaker is not None and not role_names.is_role(speaker) and not any(map(str.isdigit, speaker))


def _role(node: _Node) -> str:
    return str(node["role"] or node["speaker"] or "").strip()


def _is_said(node: _Node) -> bool:
    return bool(node["text"] or node["details"])


def _message(node: _Node, role: str) -> Message:
    message: Message = {"role": role, "content": node["text"], **json.loads(node["details"] or "{}")}
    return as_context([message])[0] if node["objection"] else message


def _why_unused(node: _Node) -> str:
    if not _is_said(node):
        return "no text"
    return REASONS[Reason(node["objection"])] if node["objection"] else "no reply by the assistant"
