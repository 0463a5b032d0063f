"""Makes an agent's steps fit to store: credentials masked, and the size bounded."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import orjson

from memory.digest import digest
from triage.committee.messages import decoded, first_of, steps_in
from triage.committee.secrets import mask_known, mask_secrets
from triage.domain.fields import storable
from triage.domain.steps import Step, Trace

MAX_STEPS, MAX_VALUE_CHARS, MAX_TRACE_CHARS = 200, 8000, 100_000
STEP_KEYS = ("steps", "messages", "trajectory", "tool_calls", "trace")
LINK_KEYS = ("trace_url", "trace_link", "trace")
_MAX_NAME_CHARS, _MAX_TURN_CHARS, _LEAST_VALUE_CHARS = 100, 500, 100
_MAX_DEPTH = 50
_LINK = re.compile(r"https?://[^\s<>\"'\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]{1,2000}")


def told_in(reply: Any) -> tuple[list[Step] | None, str | None]:
    """The steps and the link in a reply or a row of votes. Its `evidence` is a last step."""
    if not isinstance(reply, dict):
        return None, None
    links = (first_of(reply.get(key), "url") or reply.get(key) for key in LINK_KEYS)
    url = next((link for link in links if isinstance(link, str) and _LINK.fullmatch(link)), None)
    lists = (decoded(reply.get(key)) for key in STEP_KEYS)
    given = next((found for found in lists if isinstance(found, list | dict)), None)
    if isinstance(given, dict):
        given = first_of(given, *STEP_KEYS) or (None if url else given)
    steps = None if given is None else steps_in(given)
    if evidence := reply.get("evidence"):
        steps = [*(steps or ()), Step("evidence", result=decoded(evidence))]
    return steps, url


def safe_trace(
    steps: list[Step] | None, url: str | None, words: str, secrets: Collection[str] = ()
) -> tuple[Trace, str]:
    """The trace, and the agent's `words`, in which it may repeat a credential that it was given."""
    if steps is None and url is None:
        return Trace(), words
    kept = (steps or [])[:MAX_STEPS]
    # Masking comes first, as a cut could leave a part of a credential that is no longer known.
    parts = [_masked(value) for value in (url, words, *map(vars, kept))]
    found = frozenset(secrets).union(*(found for _, found in parts))
    url, words, *masked = mask_known([value for value, _ in parts], found)
    room = _room([step[part] for step in masked for part in ("arguments", "result")])
    safe = [
        Step(
            storable(step["tool"][:_MAX_NAME_CHARS]),
            _within(step["arguments"], room),
            _within(step["result"], room),
            step["user_said"][:_MAX_TURN_CHARS],
        )
        for step in masked
    ]
    link = url if _LINK.fullmatch(url or "") else None
    left_out = len(steps or ()) - len(kept)
    return Trace(None if steps is None else safe, link, left_out), words


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _masked(value: Any) -> tuple[Any, frozenset[str]]:
    """The runs of a case share most of their steps, so a small one is masked only once."""
    if not value:
        return value, frozenset()
    text = orjson.dumps(_shallow(value, _MAX_DEPTH))
    return (_mask_json if len(text) < 2 * MAX_VALUE_CHARS else _mask_json.__wrapped__)(text)


@lru_cache(maxsize=256)
def _mask_json(text: bytes) -> tuple[Any, frozenset[str]]:
    return mask_secrets(orjson.loads(text))


def _shallow(value: Any, depth: int) -> Any:
    if isinstance(value, dict | list) and not depth:
        return "[nested too deeply]"
    if isinstance(value, dict):
        return {key: _shallow(inner, depth - 1) for key, inner in value.items()}
    return [_shallow(inner, depth - 1) for inner in value] if isinstance(value, list) else value


def _room(values: list[Any]) -> int:
    """The characters that each value may have. The longest give way first."""
    sizes, room = [len(as_text(value)) for value in values], MAX_VALUE_CHARS
    while room > _LEAST_VALUE_CHARS and sum(min(size, room) for size in sizes) > MAX_TRACE_CHARS:
        room = room * 3 // 4
    return room


def _within(value: Any, room: int) -> Any:
    if len(text := as_text(value)) <= room:
        return value
    # The digest keeps two values apart that differ only beyond the cut.
    note = f"… [cut from {len(text):,} characters, digest {digest(text)[:8]}]"
    return text[: room - len(note)] + note
