"""What the policy returns."""

from enum import StrEnum, auto
from typing import Literal, NamedTuple

Status = Literal["pending", "review", "provisional", "settled"]
Lane = Literal["disagreement", "novel", "spot-check"]
Decider = Literal["analyst", "precedent", "committee", "memory", "rule"]


class Code(StrEnum):
    """Why a case has its decision, for programs. The sentence beside it is for people."""

    NOT_SEEN = auto()
    LABELLED = auto()
    LABELS_CONFLICT = auto()
    RULES_CONFLICT = auto()
    RULE_OVERRULED = auto()
    REPEATS = auto()
    CONTRARY_LABEL = auto()
    NEEDS_VOTES = auto()
    NEEDS_ONE_VOTE = auto()
    NEEDS_LABELS = auto()
    NEW_RULE = auto()
    NEARBY_ATTACK = auto()
    EARLIER_ALERT = auto()
    LATER_ALERT = auto()
    UNANIMOUS = auto()
    CONFIRMED = auto()
    RULE_OBJECTS = auto()
    MEMORY_OBJECTS = auto()
    NOVEL = auto()
    SPLIT = auto()
    BY_RULE = auto()
    ALWAYS_ASK = auto()
    SECOND_ROUND = auto()
    OPINION = auto()
    REFUSED = auto()
    SHORTENED = auto()
    SET_ASIDE = auto()
    STILL_ESCALATED = auto()
    SPOT_CHECK = auto()
    DRIFT = auto()


class Outcome(NamedTuple):
    status: Status
    verdict: str | None
    code: Code
    reason: str
    decided_by: Decider | None = None
    lane: Lane | None = None
    attack: bool = False
    """It is announced as one, which a mere best guess is not."""
    escalated: bool = False
    """And nobody has acknowledged that."""
    parked: bool = False
    ask: bool = False
    """The next run puts it to the committee."""
