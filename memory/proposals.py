"""Finds short conditions that explain the labels: beam search inside sequential covering.

That is the scheme of CN2 (Clark and Niblett, 1989). Sets of cases are rows of bits.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from memory.candidates import Candidate, Form

Bits = NDArray[np.uint64]

MAX_TESTS, LEAST_SUPPORT = 3, 3
_BEAM = 24
# In agreeing labels: what a counter-example costs if it may be a slip, as the first always
# may, and if it is believed.
SLIP, EXCEPTION = 4, 50
# What each sort of test must earn.
_PRICES = {
    Form.TITLE: 0.5,
    Form.LISTED: 1.0,
    Form.EQUAL: 2.0,
    Form.WORD: 2.4,
    Form.NETWORK: 2.6,
    Form.THRESHOLD: 3.0,
    Form.ID: 3.2,
    Form.UNEQUAL: 4.0,
}
_FURTHER_TEST = 3.0


@dataclass(frozen=True)
class Found:
    tests: tuple[Candidate, ...]
    bits: Bits

    @property
    def when(self) -> str:
        return " and ".join(c.test for c in sorted(self.tests, key=lambda c: c.form))


def bits_of(rows: NDArray[np.int32] | Sequence[int], cases: int) -> Bits:
    flags = np.zeros(-(-cases // 64) * 64, dtype=np.bool_)
    flags[np.asarray(rows, dtype=np.intp)] = True
    return np.packbits(flags).view(np.uint64)


def count(bits: Bits) -> NDArray[np.int64]:
    return np.asarray(np.bitwise_count(bits).sum(axis=-1, dtype=np.int64))


class Search:
    def __init__(self, tests: Iterator[Candidate], cases: int) -> None:
        """Of tests that the same cases pass, it keeps the plainest."""
        distinct: dict[bytes, tuple[Candidate, Bits]] = {}
        usable = (test for test in tests if test.form != Form.NOISE)
        for test in sorted(usable, key=lambda c: (c.form, len(c.test))):
            bits = bits_of(test.rows, cases)
            distinct.setdefault(bits.tobytes(), (test, bits))
        self.tests = [test for test, _ in distinct.values()]
        self._bits = np.array([bits for _, bits in distinct.values()], dtype=np.uint64)
        self._prices = np.array([_PRICES[test.form] for test in self.tests])
        self._titles = np.array([test.form <= Form.LISTED for test in self.tests])
        self._exclusions = np.array([test.form == Form.UNEQUAL for test in self.tests])
        self._all = bits_of(range(cases), cases)

    def cover(self, agreeing: Bits, covered: Bits, limit: int, cost: int) -> Iterator[Found]:
        """The best condition for the labels that are not yet `covered`, then the next."""
        wanted, contrary = agreeing & ~covered, self._all & ~agreeing
        # Where nearly all labels agree, any field seems to explain them. A title is no accident.
        share = (count(agreeing) + 1) / (count(self._all) + 2)
        untitled = math.log(len(self.tests) + 1) / -math.log(share) if count(contrary) else math.inf
        for _ in range(limit if self.tests else 0):
            if (found := self._best(wanted, contrary, untitled, cost)) is None:
                return
            wanted = wanted & ~found.bits
            yield found

    def _best(self, wanted: Bits, contrary: Bits, untitled: float, cost: int) -> Found | None:
        """A condition that tests no title needs `untitled` labels."""
        usable = np.flatnonzero(count(self._bits & wanted) >= LEAST_SUPPORT)
        hits, misses, prices = (
            self._bits[usable] & wanted,
            self._bits[usable] & contrary,
            self._prices[usable],
        )
        beam: list[tuple[tuple[int, ...], Bits, float]] = [((), self._all, -_FURTHER_TEST)]
        best: tuple[float, tuple[int, ...], Bits] = (0.0, (), self._all)
        for _ in range(MAX_TESTS):
            grown: dict[bytes, tuple[float, tuple[int, ...], Bits, float]] = {}
            for chosen, bits, price in beam:
                right, wrong = count(hits & bits), count(misses & bits)
                titled = self._titles[usable] | self._titles[list(chosen)].any()
                right *= titled | (right >= untitled / 2)
                # What a case is not may only narrow a condition.
                right *= bool(chosen) | ~self._exclusions[usable]
                paid = price + _FURTHER_TEST + prices
                worth = np.where(
                    right >= LEAST_SUPPORT,
                    right - SLIP * wrong - (cost - SLIP) * np.maximum(wrong - 1, 0) - paid,
                    -np.inf,
                )
                if len(worth) and worth[top := int(worth.argmax())] > best[0]:
                    best = (
                        float(worth[top]),
                        (*chosen, int(usable[top])),
                        bits & self._bits[usable[top]],
                    )
                # Only a condition that is still impure, and could beat the best, is worth growing.
                hopeful = (wrong > 0) & (right - paid - _FURTHER_TEST > best[0])
                promise = (
                    _promise(right, wrong, int(count(wanted)), int(count(contrary))) - paid / 4
                )
                for place in np.flatnonzero(hopeful)[
                    np.argsort(-promise[hopeful], kind="stable")[:_BEAM]
                ]:
                    narrowed = bits & self._bits[usable[place]]
                    entry = (
                        float(promise[place]),
                        (*chosen, int(usable[place])),
                        narrowed,
                        float(paid[place]),
                    )
                    grown.setdefault(narrowed.tobytes(), entry)
            beam = [entry[1:] for entry in sorted(grown.values(), key=lambda e: -e[0])[:_BEAM]]
        return Found(tuple(self.tests[place] for place in best[1]), best[2]) if best[1] else None

    def by_chance(self, found: Found, support: int, errors: int, share: float) -> float:
        """How many conditions like it would do as well on shuffled labels, roughly."""
        if any(test.form <= Form.LISTED for test in found.tests):
            share = min(share, 0.5)
        # Its rivals are as plain, and about as wide. Further tests overlap, so count for less.
        wide = [test for test in self.tests if len(test.rows) >= support]
        first, *rest = sorted(
            (sum(t.form <= own.form for t in wide) for own in found.tests), reverse=True
        )
        rivals = first * math.prod(map(math.sqrt, rest))
        return float(bdtr(errors, support + errors, 1 - share)) * rivals


def _promise(
    right: NDArray[np.int64], wrong: NDArray[np.int64], wanted: int, contrary: int
) -> NDArray[np.float64]:
    """FOIL's gain: the labels kept, times how much purer they are than the whole."""
    purity = (right + 0.5) / (right + wrong + 1)
    return np.asarray(right * np.log(purity * (wanted + contrary + 1) / (wanted + 0.5)))
