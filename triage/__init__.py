"""Grayzone: active-learning triage for LLM agents. Start from `Workspace`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from triage.errors import InputError, TriageError

if TYPE_CHECKING:
    from triage.cases.records import Upload
    from triage.explaining import Explanation, Vote
    from triage.listing import Decision, QueueItem
    from triage.review.searching import Filter
    from triage.review.shift import Shift
    from triage.rules.saving import Saved
    from triage.rules.trial import Trial
    from triage.rules.versions import Rule
    from triage.workspace import Workspace

__all__ = [
    "Decision",
    "Explanation",
    "Filter",
    "InputError",
    "QueueItem",
    "Rule",
    "Saved",
    "Shift",
    "TriageError",
    "Trial",
    "Upload",
    "Vote",
    "Workspace",
]
_HOMES = ("cases.records", "listing", "explaining", "review.shift", "rules.saving", "workspace")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `triage --help` needs no database library.
    for module in _HOMES if name in __all__ else ():
        if found := getattr(import_module(f"triage.{module}"), name, None):
            return found
    raise AttributeError(name)
