"""Finds the tool calls in a conversation, or in a plain list of steps.

It reads OpenAI's chat and Responses forms, and the near relatives that Anthropic, LangChain,
Inspect AI and OpenTelemetry write.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from triage.domain.steps import Step

_TOOL = ("tool", "tool_name", "name", "function", "action", "step")
_ARGUMENTS = ("arguments", "args", "input", "tool_input", "parameters", "params")
_RESULT = ("result", "output", "observation", "response", "content")
_ANSWERED = ("tool_call_id", "tool_use_id", "call_id", "id")
_CALL_PARTS = ("tool_use", "tool_call", "function_call")
_RESULT_PARTS = ("tool_result", "tool_call_response", "function_call_output")
_ROLES = {"human": "user", "ai": "assistant", "function": "tool", "model": "assistant"}
_ROLES |= {role: role for role in ("user", "assistant", "tool", "system", "developer")}
UNNAMED = "step"


def decoded(value: Any) -> Any:
    """Arguments and results often come as JSON inside a string."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


def first_of(record: Any, *names: str) -> Any:
    for name in names if isinstance(record, dict) else ():
        if (value := record.get(name)) is not None:
            return value
    return None


def role_of(item: Any) -> str | None:
    if not isinstance(item, dict):
        return None
    # Without a `role`, {"type": "tool", "name": ..., "input": ...} is a step and no message.
    if "role" not in item and ("content" not in item or first_of(item, *_ARGUMENTS) is not None):
        return None
    return _ROLES.get(str(first_of(item, "role", "type")).lower())


def text_in(content: Any) -> str:
    """The words of a message, without its calls."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_in, content)))
    if isinstance(content, dict) and content.get("type") not in (*_CALL_PARTS, *_RESULT_PARTS):
        return text_in(first_of(content, "text", "content", "parts"))
    return content if isinstance(content, str) else ""


def said_by(role: str, messages: Any) -> list[str]:
    turns = messages if isinstance(messages, list) else []
    return [text for turn in turns if role_of(turn) == role and (text := text_in(turn))]


def steps_in(given: Any) -> list[Step]:
    """Each call with its result. What has no known form becomes a step's result, and is kept."""
    steps: list[Step] = []
    waiting: list[tuple[Any, int]] = []
    user_said, answered = "", False
    for sort, item in _events(given if isinstance(given, list) else [given]):
        if sort == "assistant":
            answered = True
        elif sort == "user":
            # The opening turns are the case itself.
            user_said = item if answered else ""
        elif sort == "call":
            waiting.append((first_of(item, "call_id", "id"), len(steps)))
            steps.append(_step(item, user_said))
            user_said = ""
        elif (place := _answered(waiting, first_of(item, *_ANSWERED))) is not None:
            steps[place] = replace(steps[place], result=_result(item))
        else:
            steps.append(_step(item, ""))
    return steps


def _events(items: list[Any]) -> Iterator[tuple[str, Any]]:
    for item in items:
        if not isinstance(item, dict):
            yield "call", item
        elif item.get("type") in _RESULT_PARTS:
            yield "result", item
        elif role := role_of(item):
            yield from _message_events(role, item)
        elif item.get("type") not in ("reasoning", "message"):
            yield "call", item


def _message_events(role: str, message: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    parts = [part for part in _listed(first_of(message, "parts", "content")) if type(part) is dict]
    results = [part for part in parts if part.get("type") in _RESULT_PARTS]
    yield from (("result", found) for found in results or [message] * (role == "tool"))
    if role in ("user", "assistant") and (text := text_in(message)):
        yield role, text
    calls = _listed(first_of(message, "tool_calls", "function_call"))
    for call in calls or [part for part in parts if part.get("type") in _CALL_PARTS]:
        yield "call", call


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _answered(waiting: list[tuple[Any, int]], call_id: Any) -> int | None:
    """The place of the call that a result belongs to. Some models use an id again."""
    named = [n for n, (known, _) in enumerate(waiting) if call_id and known == call_id]
    unnamed = [n for n, (known, _) in enumerate(waiting) if not (known and call_id)]
    return waiting.pop([*named[-1:], *unnamed][0])[1] if named or unnamed else None


def _step(item: Any, user_said: str) -> Step:
    if not isinstance(item, dict):
        is_name = isinstance(item, str) and len(item.split()) == 1
        return Step(item, user_said=user_said) if is_name else Step(UNNAMED, result=item)
    call = item["function"] if isinstance(item.get("function"), dict) else item
    tool = next((call[key] for key in _TOOL if isinstance(call.get(key), str) and call[key]), None)
    arguments, result = decoded(first_of(call, *_ARGUMENTS)), _result(item)
    if arguments is None and result is None:
        known = (*_TOOL, *_ARGUMENTS, *_RESULT, *_ANSWERED, "type", "role", "user_said")
        result = {key: value for key, value in item.items() if key not in known} or None
    return Step(tool or UNNAMED, arguments, result, user_said or text_in(item.get("user_said")))


def _result(item: dict[str, Any]) -> Any:
    result = first_of(item, *_RESULT)
    parts = result if isinstance(result, list) else []
    if parts and all(isinstance(part, dict) and part.get("type") == "text" for part in parts):
        result = text_in(parts)
    if error := item.get("error"):
        return {"error": first_of(error, "message") or error}
    return decoded(result)
