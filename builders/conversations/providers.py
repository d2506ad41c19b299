"""What the APIs of OpenAI, Anthropic and Gemini write in their own ways, as plain messages and tools."""

from collections.abc import Iterator
from typing import Any

from turnloom._core.roles import MEDIA, function_of, parsed, tools_in
from turnloom.builders._readers.fields import Fields
from turnloom.builders._readers.values import as_list, as_text, field, shown
from turnloom.errors import RecordError

# What an API says about its response, beside the message.
_ENVELOPE = {"type", "id", "status", "model", "usage", "container", "context_management"}
_ENVELOPE |= {"stop_reason", "stop_sequence", "stop_details"}


def plain_items(item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One turn of theirs may be several of ours."""
    kind = item.get("type")
    if "role" not in item and isinstance(kind, str) and kind.endswith(("_call", "_call_output", "reasoning")):
        yield _from_responses(item, kind)
    elif isinstance(item.get("parts"), list) and "content" not in item:
        yield from _apart_from_results(item.get("role") or "user", list(map(_from_gemini, item["parts"])), {})
    elif isinstance(parts := item.get("content"), list) and any(map(_is_result, parts)):
        yield from _apart_from_results(item.get("role"), parts, item)
    else:
        yield {key: item[key] for key in item if key not in _ENVELOPE} if kind == "message" else item


def text_of(value: Any, what: str) -> str:
    """Of a system prompt or a summary, which may come in blocks."""
    if isinstance(value, dict):
        return text_of(field(value, "parts", "text", "content"), what)
    return "\n\n".join(text_of(block, what) for block in value) if isinstance(value, list) else as_text(value, what)


def tools_of(value: Any) -> list[Any]:
    """Each as OpenAI's chat completions have it."""
    tools: list[Any] = []
    for tool in tools_in(value):
        declared = field(tool, "function_declarations", default=None)
        tools += map(_with_lower_types, tools_in(declared)) if declared else [tool]
    return list(map(_tool, tools))


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    function = function_of(tool)
    if "name" not in function:  # one that the provider runs, such as a web search
        return tool
    schemas = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")
    own = {
        "parameters" if key in schemas else key: parsed(value) if key in schemas else value
        for key, value in function.items()
        if key != "cache_control" and (key, value) != ("type", "function")
    }
    return (tool if "function" in tool else {"type": "function"}) | {"function": own}


def _with_lower_types(schema: Any) -> Any:
    """Gemini spells JSON Schema's types in capitals."""
    if isinstance(schema, list):
        return list(map(_with_lower_types, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.lower() if key == "type" and isinstance(value, str) else _with_lower_types(value)
        for key, value in schema.items()
    }


def _from_responses(item: dict[str, Any], kind: str) -> dict[str, Any]:
    if kind == "function_call":
        call = {"id": item.get("call_id"), "name": item.get("name"), "arguments": item.get("arguments")}
        return {"role": "tool_call", "content": call}
    if kind == "function_call_output":
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": field(item, "output")}
    if kind == "reasoning":
        thought = text_of(item.get("content") or item.get("summary") or "", "reasoning")
        return {"role": "assistant", "channel": "analysis", "content": thought}
    raise RecordError("unknown part", f"the item {shown(kind)} is no message, reasoning or call of a function")


def _from_gemini(part: Any) -> dict[str, Any]:
    """As Anthropic's part of that kind."""
    fields = Fields({"text": part} if isinstance(part, str) else part)
    if call := fields.take("functioncall"):
        name, arguments = field(call, "name"), field(call, "args", default={})
        return {"type": "tool_use", "id": call.get("id"), "name": name, "input": arguments}
    if result := fields.take("functionresponse"):
        name, content = field(result, "name"), field(result, "response", default="")
        return {"type": "tool_result", "tool_use_id": result.get("id"), "name": name, "content": content}
    if fields.get("inlinedata", "filedata"):
        raise RecordError(MEDIA, "a message has an image or audio, and only text is read")
    if (text := fields.take("text")) is None and fields.names - {"thoughtsignature", "thought"}:
        raise RecordError("unknown part", f"the part {shown(part)} is no text, reasoning or tool call")
    return {"type": "thinking" if fields.get("thought") else "text", "text": text or ""}


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "tool_result"


def _apart_from_results(role: Any, parts: list[Any], item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A tool's result is a message of its own, and not the user's."""
    for part in filter(_is_result, as_list(parts, "parts")):
        known = {"tool_call_id": part.get("tool_use_id"), "name": part.get("name")}
        yield {"role": "tool", **known, "content": part.get("content", "")}
    if others := [part for part in parts if not _is_result(part)]:
        yield item | {"role": role, "content": others}
