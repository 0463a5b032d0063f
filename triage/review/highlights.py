"""Picks from a case and its votes what an analyst should read first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from memory.conditions import quoted
from memory.noise import is_noise, mask, name_words
from triage.domain.differences import Difference, differences
from triage.domain.fields import Field, flatten
from triage.domain.rule import Rule
from triage.review.explain import Explanation, Vote

# By the last words of a field's name: what happened, to what, by whom, and how it ended.
_TIERS = (
    re.compile(
        r"\b(?:command|cmd|cmdline|script|log|message|text|url|uri|query)(?: line| block)?$"
    ),
    re.compile(r"(?:image|process|file|path|object)(?: ?name)?$"),
    re.compile(r"(?:user|account|host|computer|device|agent|ip|address)(?: ?name)?$"),
    re.compile(r"\b(?:status|result|outcome|action|code|description|signature|logins?|count)$"),
)
_MAX_TESTED_CHARS, _MAX_LINES = 80, 4


@dataclass(frozen=True)
class Argument:
    verdict: str
    votes: int
    best: Vote


def merged(fields: Iterable[Field]) -> dict[str, str]:
    """A list's items become one value."""
    values = defaultdict(list)
    for path, value in dict.fromkeys(fields):
        values[path].append(value)
    return {path: ", ".join(items) for path, items in values.items()}


def _tier(path: str, value: str) -> float:
    if is_noise(path, value):
        return len(_TIERS) + 1
    name = name_words(path)
    tier = next((n for n, words in enumerate(_TIERS) if words.search(name)), len(_TIERS))
    # A page-long message mostly repeats the other fields, and would push them out of sight.
    return max(tier, len(_TIERS) - 0.5) if value.count("\n") > _MAX_LINES else tier


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Each path's shortest ending that no other has, and that is more than `name` or `id`."""
    parts = {path: path.split(".") for path in paths}
    endings = Counter(".".join(p[-n:]) for p in parts.values() for n in range(1, len(p) + 1))
    return {
        path: next(
            (
                ending
                for n in range(1, len(p))
                if endings[ending := ".".join(p[-n:])] == 1
                and (n > 1 or len(ending) > 4 or len(p) == 2)
            ),
            path,
        )
        for path, p in parts.items()
    }


def key_fields(found: Explanation) -> list[Field]:
    """Every field but those that repeat the title, the telling ones first and noise last."""
    fields = merged(found.fields).items()
    kept = [field for field in fields if not found.titled or field[1] != found.decision.title]
    return sorted(kept, key=lambda field: _tier(*field))


def changed_fields(found: Explanation, other: dict[str, Any]) -> list[Difference]:
    """Where a precedent's content differs in more than noise, the telling fields first."""
    changed = differences(*(flatten(content, numbered=True) for content in (found.content, other)))
    return sorted(changed, key=lambda d: (None in d, _tier(d.field, d.here or d.there or "")))


def draft_rule(found: Explanation, verdict: str, reason: str = "") -> Rule:
    """A rule for cases like this one, to start from. It is not stored."""
    title = found.decision.title if found.titled else ""
    pairs = [("title", title), *([telling] if (telling := telling_field(found)) else [])]
    tests = [f"{name} = {quoted(value)}" for name, value in pairs if value and quoted(value)]
    text = reason.strip() or f"Cases like “{found.decision.title[:300]}” are {verdict}."
    return Rule(text, verdict, " and ".join(tests) or None, cases=[found.decision.id])


def telling_field(found: Explanation) -> Field | None:
    """A short field by which a rule could single out such cases."""
    repeats = Counter(path for path, _ in found.fields)
    return next(
        (
            (path, value)
            for path, value in key_fields(found)
            if len(value) <= _MAX_TESTED_CHARS
            and repeats[path] == 1
            and mask(path, value) == value
            and re.fullmatch(r"[\w@$][\w@$.-]*", path)
        ),
        None,
    )


def vote_grid(votes: Sequence[Vote]) -> dict[str, list[Vote]]:
    """Each member's votes, run by run."""
    grid = defaultdict(list)
    for vote in sorted(votes, key=lambda vote: (vote.member, vote.run)):
        grid[vote.member].append(vote)
    return dict(grid)


def best_arguments(found: Explanation, verdicts: Sequence[str]) -> list[Argument]:
    """For each side: the rationale that cites most of the case."""
    evidence = _words(" ".join(value for _, value in found.fields))
    sides = [[vote for vote in found.votes if vote.verdict == v] for v in verdicts]

    def strength(vote: Vote) -> tuple[float, int]:
        words = _words(vote.rationale)
        return len(words & evidence) / (len(words) + 1) ** 0.5, len(words)

    return [
        Argument(side[0].verdict or "", len(side), max(side, key=strength))
        for side in sides
        if side
    ]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower()))
