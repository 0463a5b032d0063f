"""What a user's own agent may say besides its verdict: its steps, tokens and cost."""

import json
from dataclasses import replace
from typing import Any

import orjson

from triage.committee.member import Answer, CallFailed, amount, token_counts
from triage.committee.messages import first_of, said_by, steps_in
from triage.committee.prompt import Prompt
from triage.committee.question import Question
from triage.committee.replies import MAX_REPLY_CHARS, Reading, error_in, failure, read_reply
from triage.committee.traces import safe_trace, told_in
from triage.domain.fields import find_key, storable
from triage.domain.member_config import MemberConfig

LAST_WORDS_BYTES = 300
TOO_LONG = "the agent wrote over 1 MB"


def agent_settings(config: MemberConfig) -> dict[str, str | None]:
    return {"agent": config.title, "version": config.version}


def agent_answer(config: MemberConfig, question: Question, output: str) -> Answer:
    if len(output) > MAX_REPLY_CHARS:
        raise CallFailed(TOO_LONG, "skip")
    reply = _parsed(output)
    reply = (
        {"messages": reply} if isinstance(reply, list) and said_by("assistant", reply) else reply
    )
    reading, usage = _read(reply, output, question), first_of(reply, "usage")
    trace, rationale = safe_trace(*told_in(reply), reading.rationale, question.case.secrets)
    return Answer(
        replace(reading, rationale=rationale),
        Prompt(orjson.Fragment(question.json)),
        agent_settings(config),
        *token_counts(usage),
        amount(first_of(reply, "cost"), first_of(usage, "cost")),
        trace,
    )


def _read(reply: Any, output: str, question: Question) -> Reading:
    """A conversation with no verdict or error beside it ends with its answer."""
    messages = first_of(reply, "messages")
    turns = said_by("assistant", messages)
    if not turns or find_key(reply, ["verdict"]) or error_in(reply):
        return read_reply(output, question)
    if not said_by("assistant", messages[-1:]) or steps_in(messages[-1:]):
        return failure("the conversation breaks off before its answer", turns[-1])
    return read_reply(turns[-1], question)


def _parsed(output: str) -> Any:
    try:
        return orjson.loads(output)
    except orjson.JSONDecodeError:
        pass
    # Python writes NaN and lone surrogates, and an agent may print a line before its answer.
    try:
        decoder = json.JSONDecoder(parse_constant=str, strict=False)
        value, _ = decoder.raw_decode(output, output.index("{"))
        return orjson.loads(storable(json.dumps(value, ensure_ascii=False)))
    except ValueError, RecursionError:
        return None
