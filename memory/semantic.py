"""Analysts' policy rules, and the choice of those that go into a prompt."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class Rule:
    number: int
    version: int
    text: str


class RuleBook:
    def __init__(self, rules: Sequence[Rule], token_budget: int) -> None:
        self._rules = list(rules)
        self._budget = token_budget * CHARS_PER_TOKEN
        self._all_fit = sum(len(rule.text) for rule in rules) <= self._budget
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, rule in enumerate(rules):
            for word in _words(rule.text):
                self._places[word].append(place)

    def select(self, case_text: str) -> list[Rule]:
        """Every rule while they fit the budget; beyond it, the most relevant. In a fixed order."""
        if self._all_fit:
            return self._rules
        score: dict[int, float] = defaultdict(float)
        for word in sorted(_words(case_text) & self._places.keys()):
            rarity = math.log(1 + len(self._rules) / len(self._places[word]))
            for place in self._places[word]:
                score[place] += rarity
        chosen, room = [], self._budget
        for place in sorted(range(len(self._rules)), key=lambda place: (-score[place], -place)):
            if len(self._rules[place].text) <= room:
                chosen.append(place)
                room -= len(self._rules[place].text)
        return [self._rules[place] for place in sorted(chosen)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))
