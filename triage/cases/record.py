"""What every reader yields, and the limits that all of them keep."""

from dataclasses import dataclass
from typing import Any

MAX_RECORD_CHARS = 8 << 20
MAX_DOCUMENT_CHARS = 512 << 20
MAX_DEPTH = 100
# A file's layout is told from this many of its lines.
HEAD_LINES = 50


@dataclass(frozen=True)
class Record:
    place: str
    values: dict[str, Any]


@dataclass(frozen=True)
class Rejection:
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"
