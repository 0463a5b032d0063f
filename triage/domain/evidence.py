"""All that the policy may know about one case."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from memory.recurrence import TO_DISMISS, Recalled
from triage.domain.related import Related
from triage.domain.vote import Tally

NO_VOTES, NOTHING_RECALLED = Tally(), Recalled()


@dataclass(frozen=True)
class Standards:
    """What holds for every case of the workspace."""

    verdicts: Sequence[str]
    """From least to most serious."""
    labels_needed: int = TO_DISMISS
    trusted: Collection[tuple[str, str]] = ()
    """Sources, each with a verdict."""
    spot_checks: bool = False


@dataclass(slots=True)
class Evidence:
    # What people did.
    labels: Collection[str] = ()
    """The verdicts that analysts now give this case."""
    revision_label: str | None = None
    """The newest label on another revision of it."""
    parked_in: str | None = None
    """The lane in which it was parked, if no related alert or label has come since."""
    acknowledged: str | None = None
    rules: Collection[str] = ()
    """The verdicts of the rules whose condition matches."""
    overriding: bool = False
    """One of them dismisses, and was given an override after this case was escalated."""
    always_ask: bool = False
    overruling_label: str | None = None
    """A label on a twin, given against one of those rules after it was written."""

    # Its precedents.
    recalled: Recalled = NOTHING_RECALLED
    place: int = 1
    """At least this many of its twins have come, counting itself."""
    came_later: bool = False
    """It came after the labels that dismiss it."""
    new_to_precedents: Related | None = None
    """A related alert of a kind that the dismissed precedents never had."""
    newer_rule: bool = False
    """A rule that acts through the prompt may bear on it, and is newer than those labels."""
    came_after_rule: bool = False

    # Its votes.
    votes: Tally = NO_VOTES
    confirming: bool = False
    """They are one vote, asked to confirm the precedents."""
    second_votes: Tally = NO_VOTES
    precedents: str | None = None
    """The verdict of the nearest precedents in the second round's prompt, if they agree."""
    refused: bool = False
    shortened: bool = False
    withheld: bool = False
    """A field that may hold evidence is kept from prompts."""
    unfinished: bool = False
    """A run ended before all were asked for."""
    can_revote: bool = True
    saw_rules: bool = False
    saw_attack: bool = False
    """Their prompt had a case labelled as an attack."""
    saw_warning: bool = False
    rules_changed: bool = False
    committee_changed: bool = False
    """Between the votes, which were on a twin, and its own coming."""
    new_to_votes: Related | None = None
    """A related alert of a kind that has come since."""

    # The published model.
    opinion: str | None = None
    opinion_objects: bool = False
    opinion_reliable: bool = False
    novel: bool | None = None
    """None until it is scored."""

    # What it has been through, and what its sources have earned.
    escalated_as: str | None = None
    drawn: bool = False
    """It has a place among its day's spot checks."""
    same_committee: bool = True
    """Its votes are from the committee that trust is measured for."""
    drifted: Collection[tuple[str, str]] = ()
    """The sources and verdicts whose trust drift has suspended for it."""
