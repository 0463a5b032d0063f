"""Analysts' policy rules: which match a case, and which go into its prompt."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memory.conditions import Condition, Facts, parse
from memory.lists import NO_LISTS, Lists

CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class BookRule:
    number: int
    version: int
    text: str
    verdict: str | None = None
    when: str | None = None
    every: bool | None = None
    """How its condition treats a field with several values."""


class RuleBook:
    def __init__(
        self, rules: Sequence[BookRule], token_budget: int, lists: Lists = NO_LISTS
    ) -> None:
        self._lists = lists
        self.conditional = {rule.number: rule for rule in rules if rule.when}
        self._general = [rule for rule in rules if not rule.when]
        self._budget = token_budget * CHARS_PER_TOKEN
        self.all_fit = sum(len(rule.text) for rule in self._general) <= self._budget

    @cached_property
    def _conditions(self) -> list[tuple[int, Condition]]:
        return [
            (number, parse(rule.when or "", rule.every, self._lists))
            for number, rule in self.conditional.items()
        ]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, rule in enumerate(self._general):
            for word in words(rule.text):
                places[word].append(place)
        return places

    def matching(self, facts: Facts) -> list[int]:
        return [number for number, condition in self._conditions if condition(facts)]

    def verdicts(self, numbers: Collection[int]) -> frozenset[str]:
        rules = (self.conditional[number] for number in numbers if number in self.conditional)
        return frozenset(rule.verdict for rule in rules if rule.verdict)

    def select(self, case_text: str, matching: Collection[int]) -> list[BookRule]:
        """The general rules, which seldom change and so come first, then those that match."""
        general = self._general if self.all_fit else self._most_relevant(case_text)
        return general + [self.conditional[n] for n in matching if n in self.conditional]

    def _most_relevant(self, case_text: str) -> list[BookRule]:
        """As many as fit the budget, by the rare words that they share with the case."""
        score = np.zeros(len(self._general))
        for word in sorted(words(case_text) & self._places.keys()):
            score[self._places[word]] += math.log(len(score) / len(self._places[word]))
        chosen, room = [], self._budget
        # Among equals, the newer rule goes in.
        for place in np.argsort(score, kind="stable")[::-1].tolist():
            if len(self._general[place].text) <= room:
                chosen.append(place)
                room -= len(self._general[place].text)
        return [self._general[place] for place in sorted(chosen)]


def words(text: str) -> set[str]:
    """In lower case, and cut short so that `logins` and `login` are one word."""
    found = set(re.findall(r"[^\W_]+", text.lower()))
    return {
        word[:5] if len(word) > 5 and word.isalpha() else word.removesuffix("s") for word in found
    }


def alike(first: str, second: str) -> float:
    """The share of their words that two texts have in common."""
    ours, theirs = words(first), words(second)
    return len(ours & theirs) / max(len(ours | theirs), 1)
