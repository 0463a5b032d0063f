"""Analysts' labels, and which of a case's labels stand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

StoredLabel = dict[str, Any]


@dataclass(frozen=True)
class NewLabel:
    case_pk: int
    verdict: str
    analyst: str
    reason: str = ""
    origin: int | None = None
    """The import that it comes with."""
    saw: int | None = None
    """The case's newest label when the analyst looked, if that is known; 0 for none."""


def standing(history: Sequence[StoredLabel]) -> dict[str, StoredLabel]:
    """Each analyst's newest label stands, until someone settles a conflict among them."""
    start = max((place for place, label in enumerate(history) if label["settles"]), default=0)
    return {label["analyst"]: label for label in history[start:]}


def verdicts_given(history: Sequence[StoredLabel]) -> set[str]:
    return {label["verdict"] for label in standing(history).values()}


def repeated_by(label: StoredLabel, history: Sequence[StoredLabel]) -> StoredLabel | None:
    """The earlier label to which this one adds nothing, if any."""
    earlier = [] if label["settles"] else [standing(history).get(label["analyst"])]
    if label["origin"]:
        # A spreadsheet that grows repeats its old rows, which must not undo later corrections.
        imported = [old for old in history if old["origin"] and old["analyst"] == label["analyst"]]
        earlier += imported[-1:]
        last = next((old for old in reversed(history) if old["origin"]), None)
        since = {old["verdict"] for old in history if last and old["pk"] > last["pk"]}
        # Nor may one that has only gained a comment, or that someone else imports.
        if last and last["verdict"] == label["verdict"] and since - {label["verdict"]}:
            return last
    said = (label["verdict"], label["reason"])
    return next((old for old in earlier if old and (old["verdict"], old["reason"]) == said), None)
