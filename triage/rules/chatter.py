"""Tells a comment that says why from one that only says where, who or when."""

import re
from collections.abc import Collection

lazy from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from memory.pattern import UNSPACED_LETTER
from triage.domain.rule_wording import leanings, subject
from triage.domain.task import Task

_REFERENCE = re.compile(r"https?://\S+|\S*@\S+|#\w+|\b[a-z]{2,8}[-_ ]?\d{3,}\b|\b\d[\d/:-]*\b")
_WORD = re.compile(rf"{UNSPACED_LETTER}{{2}}|[^\W\d_]{{2,}}")
_POLICY = re.compile(r"\b(?:our|ours|always|never|every|known|nightly|weekly|daily|monthly)\b")
_STATES = re.compile(r"\b(?:is|are|has|have|runs?|uses?|means?|belongs?|that.?s|it.?s)\b")
# What someone did, or means to do.
_NARRATES = re.compile(
    r"^\W*(?:\w+ed (?:the|with|to|it|this|him|her|them|an?|on|for|out|up)"
    r"|left|spoke|sent|told|will|need to)\b|\b(?:i|i.\w+|we (?:should|need|will))\b"
)
_TEMPORARY = re.compile(
    r"\b(?:until|till|through|this (?:week|month)|today|tonight|temporar\w+|for now|during)\b"
)
_ENOUGH = 3
# The words of handling a case, which say nothing of what it is.
_HANDLING = frozenset(
    """
    above action add again agree alert already analyst ask assign attach await back before below
    boss call case chat check clear colleague come comment confirm contact correct customer cust
    day detail did discuss ditto doc does doing done dup dupe duplicate earlier email fix follow
    followup friday fyi get give got guess hand handle handover help him hmm hour idea imo incident
    info issue jira just know last later lead leave lgtm like link log look lol maybe meet message
    monday moment morning move need new next night note now open owner pass pend ping phone please
    pls previous prior probably raise read reach reassign refer ref reopen reply report resolve
    response review said saturday say see seem send sent servicenow shift slack snow sort speak
    spoke standup status sunday sure talk tbd team tell thank thanks thing think thursday thx ticket
    tier time today todo told tomorrow track triage tuesday unsure update usual verified verify
    wait want wednesday week wiki work wrong yep yes yesterday don didn doesn isn ll ve user good
    bad right agreed checked double looked model ai bot verdict label
    """.split()  # noqa: SIM905
)


def substance_of(comment: str, task: Task) -> set[str]:
    """Its words, other than references, verdicts and those of handling."""
    words = _WORD.findall(subject(_REFERENCE.sub(" ", comment.lower()), task))
    return {
        word
        for word in words
        if word not in ENGLISH_STOP_WORDS and _HANDLING.isdisjoint(_stems(word))
    }


def _stems(word: str) -> set[str]:
    stem = re.sub(r"(?:ing|ed|es|s)$", "", word)
    return {word, stem, f"{stem}e", stem[:-1] if stem[-1:] == stem[-2:-1] else stem}


def may_be_policy(comment: str, task: Task) -> bool:
    return not comment.rstrip().endswith("?") and bool(substance_of(comment, task))


def is_policy(comment: str, task: Task, case_words: Collection[str], repeated: bool) -> bool:
    """Its own words count, and so do naming what is in its cases, recurring, and generalising."""
    words = substance_of(comment, task)
    general = bool(_POLICY.search(comment.lower()) or leanings(comment, task))
    named = any(word in case_words or word.removesuffix("s") in case_words for word in words)
    reported = _NARRATES.search(comment.lower()) and not (general and named)
    if reported or not (named or general or _STATES.search(comment.lower())):
        return False
    return len(words) + named + repeated + general >= _ENOUGH and (len(words) > 1 or named)


def is_temporary(comment: str) -> bool:
    return bool(_TEMPORARY.search(comment.lower()))
