"""The votes on a case, as they count."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

lazy from numpy.typing import NDArray

NO_MAJORITY = -1


@overload
def majority(counts: Sequence[int]) -> int: ...
@overload
def majority(counts: NDArray[Any]) -> NDArray[Any]: ...
def majority(counts: Any) -> Any:
    """The place of the verdict with the most votes, or `NO_MAJORITY` if there are none.

    `counts` is in the task's order of verdicts, and a tie goes to the more serious. An array with
    a row for each case gives an array of places, which is why this has arithmetic for branches.
    """
    best, most = NO_MAJORITY, 1
    for place, count in enumerate(getattr(counts, "T", counts)):
        leads = count >= most
        best, most = best + leads * (place - best), most + leads * (count - most)
    return best


@dataclass(frozen=True)
class Tally:
    verdicts: tuple[str, ...] = ()
    """The valid votes."""
    asked: int = 0

    @property
    def quorum(self) -> bool:
        return bool(self.verdicts) and 3 * len(self.verdicts) >= 2 * self.asked

    @property
    def agreed(self) -> str | None:
        return self.verdicts[0] if self.quorum and len(set(self.verdicts)) == 1 else None

    def majority(self, verdicts: Sequence[str]) -> str | None:
        """Among the task's `verdicts`, with or without a quorum."""
        place = majority([self.verdicts.count(verdict) for verdict in verdicts])
        return None if place == NO_MAJORITY else verdicts[place]

    def __str__(self) -> str:
        counts = sorted(Counter(self.verdicts).items(), key=lambda pair: (-pair[1], pair[0]))
        return " to ".join(f"{count} {verdict}" for verdict, count in counts)
