"""What every reader yields, and the limits that all of them keep."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

MAX_RECORD_CHARS = 8 << 20
MAX_DOCUMENT_CHARS = 512 << 20
MAX_DEPTH = 100
# A file's layout is told from this many of its lines.
HEAD_LINES = 50


class Line(NamedTuple):
    """A line of JSON Lines, not yet parsed, so that another process can do that."""

    place: str
    text: str


class Record(NamedTuple):
    place: str
    values: dict[str, Any]
    alone: bool = False
    """It is a whole JSON value, and no item of a list."""
    headings: tuple[str, ...] = ()
    """Of its table, also those of its blank cells."""


@dataclass(frozen=True)
class Rejection:
    place: str
    cause: str
    kind: Literal["unknown word", "missing column"] | None = None
    """For the faults that each interface has its own way to mend."""

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


Piece = Line | Record | Rejection
