"""What an agent did on the way to a vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Step:
    """One tool call. Arguments and result are JSON values."""

    tool: str
    arguments: Any = None
    result: Any = None
    user_said: str = ""
    """In a conversation, the user's latest turn since the step before."""


@dataclass(frozen=True)
class Trace:
    steps: Sequence[Step] | None = None
    """None if the agent told of none, which is not the same as having taken none."""
    url: str | None = None
    left_out: int = 0
    """Steps beyond the limit."""

    def as_json(self) -> dict[str, Any] | None:
        if self.steps is None and self.url is None:
            return None
        return {"steps": self.steps, "url": self.url, "left_out": self.left_out}

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> Trace:
        if stored is None:
            return cls()
        steps = stored["steps"] and [Step(**step) for step in stored["steps"]]
        return cls(steps, stored["url"], stored["left_out"])
