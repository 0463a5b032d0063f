"""Which column of a file of feedback has which role. That is chosen once, for all its rows."""

from collections.abc import Callable, Collection, Mapping, Sequence

from triage.cases.vocabulary import word_set
from triage.domain.errors import InputError
from triage.domain.fields import ID_NAMES
from triage.domain.task import spelling

_CORRECTIONS = word_set(
    "correctverdict correctedverdict analystverdict finalverdict correctlabel correction "
    "trueverdict actualverdict myverdict newverdict humanverdict analystlabel truth groundtruth"
)
_VERDICTS = ("verdict", "label", "disposition", "classification", "outcome", "resolution")
_COMMENTS = ("comment", "comments", "analystcomment", "analystcomments", "analystnotes", "note")
_REASONS = ("rationale", "reason")
ROLES: dict[str, tuple[str, ...]] = {
    "id": (*ID_NAMES, "ref", "case", "alert", "eventid", "incidentid"),
    "verdict": (
        *sorted(_CORRECTIONS, key=lambda name: ("correct" not in name, name)),
        *_VERDICTS,
        "decision",
    ),
    "comment": (*_COMMENTS, "notes", "feedback", "why", *_REASONS),
    "analyst": (
        "analyst",
        "analystname",
        "reviewer",
        "reviewedby",
        "labelledby",
        "labeledby",
        "author",
    ),
    "rule": ("ruletext", "newrule", "policyrule", "rule", "policy"),
    "when": ("when", "condition"),
    "expires": ("expires", "expiry", "lastday"),
}
"""The headings of each, the likeliest first."""
UNSURE_OF_RULE = ("rule", "policy")
"""These as often head the names of detections."""

_OUR_HEADINGS = {"lane", "ref", "serial", "cursor", "code", "revision"}

Chosen = dict[str, str]
"""The heading of each role that has one."""


def choose_columns(
    name: str,
    headings: Sequence[str],
    named: Mapping[str, str],
    is_ours: Callable[[str], bool],
) -> Chosen:
    """`named` has the user's own choices, where an empty one ignores a role.

    `is_ours` says whether a column holds the reasons that Grayzone gives.
    """
    if unknown := named.keys() - ROLES.keys():
        raise InputError(f"{min(unknown)!r} is not a column. Choose from {', '.join(ROLES)}.")
    free = {spelling(heading): heading for heading in reversed(headings)}
    machines = _machines_columns(free, is_ours)
    chosen = {}
    for role, heading in named.items():
        if spelling(heading) and spelling(heading) not in free:
            listed = ", ".join(headings[:30])
            raise InputError(f"{name}: no column {heading!r} for the {role}. It has {listed}.")
        if spelling(heading):
            chosen[role] = free[spelling(heading)]
    taken = {*map(spelling, chosen.values()), *machines}
    # Our `ref` names the very revision that was judged.
    roles = ROLES | {"id": ("ref", *ROLES["id"])} if "verdict" in machines else ROLES
    for role in roles.keys() - named.keys():
        if found := next((key for key in roles[role] if key in free and key not in taken), None):
            chosen[role] = free[found]
    if "verdict" in machines and spelling(chosen.get("verdict", "verdict")) == "verdict":
        raise InputError(
            f"{name}: its column {free['verdict']!r} holds a machine's verdicts, which are never "
            "labels. Add a column headed Correct verdict, and fill it where you have judged."
        )
    if "rule" not in chosen:
        chosen = {
            role: heading for role, heading in chosen.items() if role not in ("when", "expires")
        }
    return {role: chosen[role] for role in ROLES if role in chosen}


def _machines_columns(free: Mapping[str, str], is_ours: Callable[[str], bool]) -> Collection[str]:
    """Those of Grayzone's own output, or of recorded votes, even if others were deleted."""
    if "verdict" in free and (
        "decidedby" in free
        or len(_OUR_HEADINGS & free.keys()) > 1
        or {"model", "run"} <= free.keys()
        or any(key in free and is_ours(free[key]) for key in (*_REASONS, "status"))
    ):
        return ("verdict", *_REASONS)
    # Beside a correction, a reason is that of the verdict that was corrected.
    return _REASONS if "verdict" in free and free.keys() & _CORRECTIONS else ()
