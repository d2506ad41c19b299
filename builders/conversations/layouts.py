"""Where a record, in any of the layouts, has its turns and its answer."""

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from turnloom._core.roles import CONTINUES, MEDIA, SYSTEM_ROLES, json_text, parsed
from turnloom.builders._readers import layout_names as names
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.values import as_flag, as_list, as_objects, as_text, field, listed, plain_name, shown
from turnloom.builders.conversations.providers import text_of, tools_of
from turnloom.builders.conversations.ranked import take_ranked
from turnloom.builders.conversations.transcripts import turns_in_text
from turnloom.builders.conversations.turns import Item, exchange, items_of
from turnloom.errors import RecordError
from turnloom.processing.conversations.examples import stored
from turnloom.processing.conversations.role_names import is_role, model_role

WANTED = "messages, conversations, chosen, or a question and an answer"

_USUAL_KEYS = frozenset(["messages", "tools"])
_SYSTEM = ("system", "systemprompt", "systemmessage", "systeminstruction")
_LABEL_KEYS = ("choices", "candidates", "output", "completion", "replies", *names.CHOSEN, *names.REJECTED)


class Conversation(NamedTuple):
    """`answers` are rivals: each goes on from `items` by itself. With none, the items are the whole conversation."""

    items: list[Item]
    answers: list[list[Item]]
    rejected: list[Item]
    tools: list[str]  # as they are stored
    options: dict[str, Any]  # for the chat template
    label: int
    unread: list[str]
    is_story: bool  # as in SODA, where Client, Agent and Model are characters like any other
    scores: Sequence[float | None] = ()  # of each answer, or of the last reply


def conversation_of(record: Any) -> Conversation:
    if type(record) is dict and _USUAL_KEYS.issuperset(record) and _are_objects(record.get("messages")):
        # Nothing below could apply, and looking for it takes a third of the time of reading.
        return Conversation(
            items_of(record["messages"]), [], [], _stored_tools(json_text(record.get("tools"))), {}, 1, [], False
        )
    fields = _unwrapped({"messages": record} if isinstance(record, list) else record)
    if any(fields.get(key) for key in ("images", "image", "audios", "audio", "videos", "video")):
        raise RecordError(MEDIA, "the record has an image or audio, and only text is read")
    is_story = fields.names >= {"narrative", "speakers"}
    system, (ranked, scores) = fields.take(*_SYSTEM), take_ranked(fields)
    items, answers, rejected, instructions = _turns_and_answers(fields, record, ranked, has_system=bool(system))
    system = system or instructions
    if not items:
        raise RecordError("no turns", "the conversation has no turns")
    if system and model_role(items[0]["role"]) != "system":
        items = [{"role": "system", "content": text_of(system, "system")}, *items]
    if model_role(items[-1]["role"]) == "assistant" and not items[-1].get("tool_calls"):  # a prefill
        answers = [[first | {CONTINUES: True}, *rest] for first, *rest in filter(None, answers)]
    label = _label(fields)
    if label is not None and not answers and model_role(items[-1]["role"]) != "user":  # it judges the last reply alone
        items, answers = items[:-1], [items[-1:]]
    tools = _stored_tools(json_text(fields.take("tools", "functions")))
    if not isinstance(options := parsed(fields.take("chattemplatekwargs")) or {}, dict):
        raise RecordError("wrong type", f"chat_template_kwargs must be an object, not {shown(options)}")
    for key, value in fields.left.items():
        if plain_name(key) in _LABEL_KEYS and value:
            problem = f"{key} may say what the answer is, and cannot be read in this record"
            raise RecordError("unread answer", f"{problem}; to pass over that key, add --columns {key}=")
    label = 1 if label is None else label
    return Conversation(items, answers, rejected, tools, options, label, list(fields.left), is_story, scores)


def _turns_and_answers(
    fields: Fields, record: Any, ranked: list[Any], has_system: bool
) -> tuple[list[Item], list[list[Item]], list[Item], Any]:
    """Also any rejected answer, and the instructions that stand for a system message."""
    if ranked:
        items = _turns(fields) or _prompt(fields)
        is_copied = items[-1]["content"] in ranked  # the turns may end in the best answer
        return items[: len(items) - is_copied], list(map(_reply, ranked)), [], None
    if (chosen := fields.take(*names.CHOSEN, where=lambda value: not isinstance(value, bool))) is not None:
        items, answer, rejected = _preference(fields, chosen)
        return items, [answer], rejected, None
    if (found := _turns(fields)) is not None:
        return found, _answers(fields, found), [], None if has_system else fields.take("instructions", where=_is_text)
    if not _has_a_prompt(fields):
        return _only_list(fields, record), [], [], None
    instructions = fields.take("instructions") if fields.get("input") and not has_system else None
    items = _prompt(fields)
    answers = _answers(fields, items)
    if len(answers) == 1 and (history := parsed(fields.take("history"))):  # whose answers are examples too
        items, answers = [*_history(history), *items, *answers[0]], []
    return items, answers, [], instructions


@functools.lru_cache(maxsize=256)
def _stored_tools(given: str) -> list[str]:
    """Many conversations have the same."""
    return stored(tools_of(json.loads(given)))


def is_conversation(record: dict[str, Any]) -> bool:
    return names.names_a_conversation({plain_name(key) for key in record})


def is_turn(item: Any) -> bool:
    """And not a record by itself."""
    keys = {plain_name(key) for key in item} if isinstance(item, dict) else set()
    return bool(keys.intersection(names.SPEAKER) and keys.intersection((*names.TEXT, "parts", "toolcalls"))) and (
        "role" in keys or not names.names_a_conversation(keys)
    )


def _unwrapped(record: Any) -> Fields:
    """Batch files and logs put the request and the response into objects, and the Hub's ESConv all into a text."""
    if not isinstance(record, dict):
        raise RecordError("wrong type", f"expected an object with {WANTED}, found {shown(record)}")
    fields = Fields(record)
    for name in ("text", "body", "request", "params", "input"):
        inner = parsed(fields.get(name))
        if isinstance(inner, dict) and (is_conversation(inner) or (name != "text" and "input" in inner)):
            fields.take(name)
            fields.add(inner)
    response = fields.get("response")
    response = response.get("body", response) if isinstance(response, dict) else None
    if isinstance(response, dict) and not {"choices", "output", "candidates"}.isdisjoint(response):
        fields.take("response")
        fields.add({key: value for key, value in response.items() if plain_name(key) not in fields.names})
    return fields


def _turns(fields: Fields) -> list[Item] | None:
    for name in (*names.TURNS, "transcript", "text"):
        value = fields.get(name)
        if isinstance(value, str) and not (name == "text" and names.names_a_pair(fields.names)):
            value = turns_in_text(value, has_names=name != "text")
        elif isinstance(value, dict) and value and all(isinstance(own, list) for own in value.values()):
            value = as_objects(value, name)
        if isinstance(value, list):
            fields.take(name)
            are_texts = all(map(_is_text, value))
            speakers = fields.take("speakers", "speaker", "roles", where=_is_list) if are_texts else None
            return items_of(value, None if speakers is None else parsed(speakers))
    return None


def _has_a_prompt(fields: Fields) -> bool:
    """A list of texts beside an answer is a context in some other corpus's format."""
    prompt = fields.get(*names.QUESTION)
    is_readable = prompt is not None and not (isinstance(prompt, list) and any(map(_is_text, prompt)))
    has_answer = fields.get(*names.ANSWER, "candidates") is not None
    return is_readable and (has_answer or isinstance(prompt, list))


def _prompt(fields: Fields) -> list[Item]:
    prompt = fields.take(*names.QUESTION, where=lambda value: value != "")
    if _is_list(prompt) and all(isinstance(item, dict) and "role" in item for item in parsed(prompt)[:1]):
        return items_of(parsed(prompt))
    if isinstance(prompt, list):
        return items_of(prompt)
    texts = [as_text("" if prompt is None else prompt, "the question")]
    if texts[0].startswith("\n\nHuman:") and (turns := turns_in_text(texts[0], has_names=False)):
        return [item for item in items_of(turns) if item["content"]]
    texts.append(as_text(fields.take("input", "context", "query", where=_is_text) or "", "input"))
    return [{"role": "user", "content": "\n".join(filter(None, texts))}]


def _history(history: Any) -> list[Item]:
    if all(isinstance(item, dict) for item in as_list(history, "history")):
        return items_of(history)
    return [item for pair in history for item in exchange(pair)]


def _answers(fields: Fields, items: list[Item]) -> list[list[Item]]:
    """Those that stand beside the turns that lead to them."""
    for name, key in (("choices", "message"), ("candidates", "content")):
        if given := fields.take(name, where=lambda value: _are_objects(parsed(value))):
            return [_reply(field(choice, key, "text")) for choice in parsed(given)]
    if not items:
        return []
    if not any(is_role(item["role"]) for item in items):  # two people take turns
        if (said := fields.take("response", "completion", where=_is_text)) is not None:
            items.append({"role": items[-2]["role"] if len(items) > 1 else "2", "content": said})
        return []
    goes_on = _are_objects(fields.get("completion", "output")) or isinstance(fields.get("response"), dict)
    if model_role(items[-1]["role"]) == "assistant" and not goes_on:
        last = str(items[-1]["content"]).strip()
        for name in ("output", "completion", "response"):  # as a copy of the last reply, it adds nothing
            fields.take(name, where=lambda value: _is_text(value) and (value.strip() in last or last in value))
        return []
    answer = fields.take(*names.ANSWER)
    if isinstance(answer, list) and all(map(_is_text, answer)):
        return list(map(_reply, answer))
    return [] if answer is None else [_reply(answer)]


def _reply(value: Any) -> list[Item]:
    if _are_objects(found := parsed(value)) and (found is value or "role" in found[0]):
        return items_of(found)
    if isinstance(value, dict):
        return items_of([value if Fields(value).get(*names.SPEAKER) else {"role": "assistant"} | value])
    return [{"role": "assistant", "content": as_text(value, "the answer")}]


def _preference(fields: Fields, chosen: Any) -> tuple[list[Item], list[Item], list[Item]]:
    """The context, the chosen answer and the rejected one. Each answer may repeat the context or not."""

    def side(value: Any) -> list[Item]:
        is_whole = isinstance(value, str) and value.lstrip().startswith(("Human:", "### Human:", "<|im_start|>"))
        turns = turns_in_text(value, has_names=False) if is_whole else None
        return [] if value is None else items_of(turns) if turns else _reply(value)

    better, worse = side(chosen), side(fields.take(*names.REJECTED))
    given = _turns(fields)
    if model_role(better[0]["role"]) == "assistant":
        context = given or [*_history(parsed(fields.take("history")) or []), *_prompt(fields)]
        if not any(item["content"] for item in context):
            raise RecordError("missing field", "chosen is an answer, and the record has no prompt for it")
        return context, better, worse
    prompt = fields.take("prompt")
    opening = [item for item in items_of(prompt) if item["role"] in SYSTEM_ROLES] if isinstance(prompt, list) else []
    same = next((at for at, (one, other) in enumerate(zip(better, worse, strict=False)) if one != other), len(better))
    same = min(same, len(better) - 1, len(worse) or len(better))
    return [item for item in opening if item not in better] + better[:same], better[same:], worse[same:]


def _only_list(fields: Fields, record: Any) -> list[Item]:
    """Under any other key, a list of turns is read if it is the only one."""
    lists = [key for key, value in fields.left.items() if isinstance(value, list) and len(value) > 1]
    lists = [key for key in lists if _is_text(first := fields.left[key][0]) or _has_text(first)]
    if len(lists) == 1 and fields.get("answer", "response") is None:
        return items_of(fields.take(plain_name(lists[0])))
    remedy = "give your names with --columns question=KEY,answer=KEY or --columns messages=KEY"
    raise RecordError("missing field", f"a record needs {WANTED}, and this has {listed(record) or 'no key'}; {remedy}")


def _label(fields: Fields) -> int | None:
    """A list or a word is some other label, such as each turn's emotion or the topic."""

    def is_flag(value: Any) -> bool:
        if isinstance(value, str):
            return value.strip().lower() in ("true", "false") or value[:1].isdigit()
        return not isinstance(value, list | dict)

    if (tag := fields.take("ktotag")) is not None:
        return as_flag(tag, "kto_tag")
    value = fields.take("label", where=is_flag)
    return None if value is None else as_flag(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_list(value: Any) -> bool:
    """A table's cell holds one as JSON."""
    return isinstance(parsed(value), list)


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and set(map(type, value)) == {dict}


def _has_text(item: Any) -> bool:
    return isinstance(item, dict) and Fields(item).get(*names.TEXT) is not None
