"""Grayzone: active-learning triage for LLM agents. Start from `Workspace`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from triage.errors import InputError, TriageError

if TYPE_CHECKING:
    from triage.config import EMBEDDED_NOTICE, config_version
    from triage.explaining import Explanation, Vote
    from triage.listing import Decision, QueueItem
    from triage.rules.saving import Saved
    from triage.rules.versions import Rule
    from triage.workspace import Workspace

__all__ = [
    "EMBEDDED_NOTICE",
    "Decision",
    "Explanation",
    "InputError",
    "QueueItem",
    "Rule",
    "Saved",
    "TriageError",
    "Vote",
    "Workspace",
    "config_version",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `triage --help` needs no database library.
    for module in (
        ("config", "listing", "explaining", "rules.saving", "workspace") if name in __all__ else ()
    ):
        if found := getattr(import_module(f"triage.{module}"), name, None):
            return found
    raise AttributeError(name)
