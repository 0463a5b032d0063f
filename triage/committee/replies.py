"""Reads a member's reply. Anything short of one clear verdict is a failed vote."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from triage.committee.question import Question
from triage.committee.secrets import mask_text
from triage.domain.fields import storable
from triage.domain.task import Task, spelling

MAX_REPLY_CHARS = 1 << 20
MAX_RATIONALE_CHARS = 8000
OUT_OF_TOKENS = ("length", "model_length", "max_tokens")
"""Providers' finish reasons for a reply that ran out of room."""
_MAX_BRACES, _MAX_ERROR_CHARS = 200, 300
_THOUGHTS_END = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_THOUGHTS_START = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_FENCE = re.compile(r"```\w*")
_VERDICT_LINE = re.compile(r"^\W{0,6}(?:final )?verdict\W{0,3}:(.*)$", re.IGNORECASE | re.MULTILINE)
_WORDS = r"(\w+)(?: (\w+))?"
_PLANTED = re.compile(rf"(?:verdict\W|{_THOUGHTS_END.pattern})\W{{0,11}}{_WORDS}", re.IGNORECASE)
_RESTATED = re.compile(
    r"\b(?:verdict|answer|correction|conclusion|actually)"
    rf"(?:,? (?:it |this )?(?:is|should be|to))?\W{{1,8}}{_WORDS}",
    re.IGNORECASE,
)
_NEGATED = re.compile(r"~~|!=|[≠¬]")
# Looked for only at the start of a reply that has no verdict.
_REFUSAL_CHARS = 600
_DECLINES = re.compile(
    r"\b(?:I|we)(?: am|.m| are|.re| will|.ll| must| have to| do)?(?: \w+ly)?"
    r" (?:can.?not|can.t|won.t|not (?:be )?(?:able|allowed|permitted|going|comfortable)|unable"
    r"|decline|refuse|not (?:help|assist|provide|analy|engage))"
    # Doubt is no refusal, and another run may do better.
    r"(?! (?:to )?(?:say|tell|decide|determine|be (?:sure|certain)))"
    r"|\b(?:against|violates?) (?:\S+ ){0,4}(?:polic|guidelines|terms)"
    r"|\b(?:request|prompt|content|message|input) (?:was|is|has been) (?:blocked|filtered|flagged)"
    r"|^\W*(?:I.m |I am )?sorry\b|^\W*I apologi[sz]e",
    re.IGNORECASE,
)
# A model that must fill in a schema refuses inside it. "I cannot find any attack" is no refusal.
_DECLINES_TO_JUDGE = re.compile(
    r"\W*(?:(?:I.m |I am )?sorry\W+(?:but )?)?I(?: am|.m)? (?:can.?not|can.t|won.t|unable to) "
    r"(?:help|assist|comply|(?:analy[sz]e|assess|evaluate|process) th)",
    re.IGNORECASE,
)
_RATIONALE_KEYS = ("rationale", "reason", "reasoning", "explanation")
# Pairs, so that a key given twice is seen.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, strict=False)

_Pairs = list[tuple[str, Any]]


@dataclass(frozen=True)
class Reading:
    verdict: str | None
    rationale: str = ""
    error: str | None = None
    confidence: float | None = None
    refused: bool = False
    """The model or its provider will not judge this case, so asking again is no use."""


def failure(error: str, text: str = "", refused: bool = False) -> Reading:
    return Reading(None, storable(text[:MAX_RATIONALE_CHARS]), storable(error), refused=refused)


def read_reply(reply: str, question: Question) -> Reading:
    if len(reply) > MAX_REPLY_CHARS:
        return failure("the reply is over 1 MB")
    text = _without_thoughts(reply.strip())
    if text is None:
        return failure("the reply ends inside its reasoning", reply)
    try:
        objects = list(_objects(text))
    except ValueError:
        return failure("the reply's JSON is broken or cut off", reply)
    prose = text
    for _, source in objects:
        prose = prose.replace(source, "\n")
    answers = [pairs for pairs, _ in objects if any(key == "verdict" for key, _ in pairs)]
    stated = [value for pairs in answers for key, value in pairs if key == "verdict"]
    prose = _FENCE.sub("", prose).strip()
    stated += _VERDICT_LINE.findall(prose)
    bare = not stated and not objects
    verdicts = {
        question.task.recognise(value)
        if isinstance(value, str) and not _NEGATED.search(value)
        else None
        for value in ([prose] if bare else stated)
    }
    if len(verdicts) > 1:
        return failure("the reply gives more than one verdict", reply)
    if (verdict := next(iter(verdicts), None)) is None:
        if _DECLINES.search(text[:_REFUSAL_CHARS]):
            return failure("the model refused", reply, refused=True)
        return failure("the reply gives no clear verdict", reply)
    answer = dict(answers[-1]) if answers else {}
    rationale = next((answer[k] for k in _RATIONALE_KEYS if isinstance(answer.get(k), str)), "")
    if error := error_in(answer):
        return failure(f"the reply reports an error: {error}", reply)
    # Only a dismissal is doubted so closely: an escalation that failed would be dissent unheard.
    dismisses = verdict == question.task.dismissal
    stands_alone = bare and not (dismisses and text != reply.strip())
    if not stands_alone and _may_be_planted(question, verdict, "" if prose else rationale):
        return failure("the reply may only be quoting a verdict written in the case", reply)
    if dismisses and any(map(_DECLINES_TO_JUDGE.match, (rationale, prose))):
        return failure("the model refused", reply, refused=True)
    if dismisses and not bare and _is_taken_back(text, objects, question.task):
        return failure("the reply goes back on its verdict", reply)
    rationale = storable((rationale or ("" if bare else prose))[:MAX_RATIONALE_CHARS])
    return Reading(verdict, rationale, confidence=_confidence(answer.get("confidence")))


def error_in(record: dict[str, Any]) -> str | None:
    """What an agent says has gone wrong. A verdict beside that is only its fallback."""
    error = str(record.get("error") or "")
    is_none = spelling(error) in ("", "none", "null", "false", "no", "0", "nan")
    return None if is_none else mask_text(storable(error))[:_MAX_ERROR_CHARS]


def _is_taken_back(text: str, objects: list[tuple[_Pairs, str]], task: Task) -> bool:
    """Whether, after its dismissal, it states another verdict or breaks off in thought."""
    answers = (source for pairs, source in objects if "verdict" in dict(pairs))
    ends = [text.find(source) + len(source) for source in answers]
    ends += (line.end() for line in _VERDICT_LINE.finditer(text))
    rest = text[min(ends, default=0) :]
    thinking = _THOUGHTS_START.search(rest) and not _THOUGHTS_END.search(rest)
    return bool(thinking or _verdicts_at(_RESTATED, rest, task) - {None, task.dismissal})


def _verdicts_at(pattern: re.Pattern[str], text: str, task: Task) -> set[str | None]:
    return {
        task.recognise(words)
        for first, second in pattern.findall(text)
        for words in (first, first + second)
    }


def _without_thoughts(text: str) -> str | None:
    # Tags inside the JSON answer are only quoted, and must not cut it in two.
    if text.startswith(("{", "```")):
        return text
    if ends := list(_THOUGHTS_END.finditer(text)):
        whole = [end for end in ends if text[end.end() :].lstrip().startswith(("{", "```"))]
        return text[(whole or ends)[0].end() :]
    return None if _THOUGHTS_START.search(text) else text


def _objects(text: str) -> Iterator[tuple[_Pairs, str]]:
    """Each outermost JSON object in the text, with its source."""
    position = 0
    for _ in range(_MAX_BRACES):
        if (start := text.find("{", position)) < 0:
            return
        try:
            pairs, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            # An object that breaks off may enclose a quoted one, or overrule an earlier one.
            if re.match(r'\{\s*"', text[start : start + 40]):
                raise ValueError(start) from error
            position = start + 1
        else:
            yield [(key.lower(), value) for key, value in pairs], text[start:position]
    if '"verdict"' in text[position:].lower():
        raise ValueError(position)


def _may_be_planted(question: Question, verdict: str, own_rationale: str) -> bool:
    """If the case spells out this verdict, only a lone answer in the model's own words counts."""
    untrusted = _text_naming_a_verdict(question)
    if verdict not in _verdicts_at(_PLANTED, untrusted, question.task):
        return False
    quoted = f"rationale{spelling(own_rationale)}" in spelling(untrusted)
    return not spelling(own_rationale) or quoted


@lru_cache(maxsize=256)
def _text_naming_a_verdict(question: Question) -> str:
    """All that an attacker may have written, if it may plant a verdict."""
    shown = [question.case, *(example.case for example in question.precedents)]
    fields = (f"{path}: {value}" for case in shown for path, value in case.fields)
    untrusted = "\n".join([*fields, *question.related, *question.context])
    return untrusted if _PLANTED.search(untrusted) else ""


def _confidence(stated: Any) -> float | None:
    if isinstance(stated, bool) or not isinstance(stated, int | float) or not 0 <= stated <= 100:
        return None
    return stated / 100 if stated > 1 else float(stated)
