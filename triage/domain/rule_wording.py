"""Which verdicts a rule's text speaks for, as far as its words show."""

import re
from collections.abc import Iterator

from triage.domain.task import Task

_HARMLESS = re.compile(
    r"fine|safe|ok(?:ay)?|nois[ey]|expected|normal|routine|legit(?:imate)?|authori[sz]ed|approved"
    r"|trust(?:ed)?|permitted|exempt|irrelevant|skip|disregard|allowed|ignored?|dismiss(?:ed)?|suppress(?:ed)?|closed?|(?:white|allow)list(?:ed)?"
)
_SERIOUS = re.compile(
    r"escalated?|compromised?|suspicious|dangerous|hostile|wary|investigated?|threat|worry|concern"
)
_WORD = re.compile(r"[^\W_]+(?:['\u2019]t)?")
_NEGATED = re.compile(
    r"(?:\b(?:not|never|no|nothing|cannot)|n['\u2019]t)"
    r"(?: (?:be|an?|to|as|of|ever|considered|treated|real|really|necessarily|always|need|reason"
    r"|worth|cause|for|flag|treat|mark|call|it|them|these|those|this))* $"
    r"|\b(?:stop \w+ing\b[^.,;]*|(?:only|just|merely) (?:look|seem|appear)s?(?: like| an?)*) $"
)
_ASSERTED = re.compile(r"\b(?:is|are|be|(?:treat|mark|close)\w* .*as)(?: always| all| an?)* $")
_CLAUSE_END = re.compile(r"\s*(?:$|[.,;:!]|(?:when|if|because|on|from|for|in|at|here)\b)")
_CONCEDES = re.compile(r"\b(?:but|though|although|unless|except|otherwise|however)\b")
_QUALIFIES = re.compile(r"\b(?:with no|without|unless|except|only|if no\w*|zero|as long as)\b")


def _mentions(text: str, task: Task) -> Iterator[tuple[set[str], re.Match[str], int]]:
    """The verdicts that each telling word or pair of words stands for, and where it ends."""
    words, taken = list(_WORD.finditer(text)), 0
    for word, following in zip(words, [*words[1:], None], strict=False):
        if word.start() < taken:
            continue
        pair = following and task.recognise(f"{word[0]} {following[0].removesuffix('s')}")
        taken = following.end() if pair and following else word.end()
        if named := pair or task.recognise(word[0]) or task.recognise(word[0].removesuffix("s")):
            meant = {named}
        elif _HARMLESS.fullmatch(word[0]):
            meant = {task.dismissal}
        elif _SERIOUS.fullmatch(word[0].removesuffix("s")):
            meant = {*task.verdicts[1:]}
        else:
            continue
        negated = _NEGATED.search(text[max(word.start() - 60, 0) : word.start()])
        yield {*task.verdicts} - meant if negated else meant, word, taken


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


def leanings(text: str, task: Task) -> set[str]:
    """`Ignore sprays` leans to a dismissal, and `Never ignore sprays` to any other verdict."""
    return {verdict for meant, _, _ in _mentions(_plain(text), task) for verdict in meant}


def conclusion(text: str, task: Task) -> set[str]:
    """What it says outright, as in `Sprays are benign.` Empty if it says nothing so plain."""
    text = _plain(text)
    if _CONCEDES.search(text):
        return set()
    stated = any(
        _ASSERTED.search(text[max(word.start() - 200, 0) : word.start()])
        and _CLAUSE_END.match(text, end)
        for _, word, end in _mentions(text, task)
    )
    return leanings(text, task) if stated else set()


def subject(text: str, task: Task) -> str:
    """The text without the words that only give a verdict."""
    text = _plain(text)
    for _, word, end in reversed(list(_mentions(text, task))):
        text = text[: word.start()] + text[end:]
    return text


def has_exception(text: str) -> bool:
    return bool(_QUALIFIES.search(_plain(text)))


def with_verdict(text: str, old: str, new: str) -> str:
    return re.sub(rf"\b{re.escape(old)}\b", lambda _: new, text, flags=re.IGNORECASE)
