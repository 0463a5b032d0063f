"""Grayzone: active-learning triage for LLM agents. Start from `Workspace`."""

from triage.domain.errors import InputError, TriageError
lazy from triage.cases.records import Upload
lazy from triage.domain.decision import Decision
lazy from triage.domain.rule import Rule
lazy from triage.review.explain import Explanation, Vote
lazy from triage.review.queue import QueueItem
lazy from triage.review.searching import Filter
lazy from triage.review.shift import Shift
lazy from triage.rules.saving import Saved
lazy from triage.rules.trial import Trial
lazy from triage.workspace import Workspace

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
