"""What drift found, in a sentence."""

from memory.drift import Change
from triage.domain.wording import counted
from triage.insight.drift import Drift

_NAMED, _NAME_CHARS = 2, 80


def describe_drift(drift: Drift) -> str:
    if drift.note:
        return drift.note
    openings = (
        (drift.inputs, "the alerts have changed", "{} went from {:.0%} to {:.0%} of cases"),
        (drift.verdict_mix, "the verdicts have shifted", "{} went from {:.0%} to {:.0%}"),
        (
            drift.labelling,
            "analysts now label similar cases differently",
            "the share labelled as attacks on {} went from {:.0%} to {:.0%}",
        ),
    )
    if found := [_clause(*opening) for opening in openings if opening[0].changed]:
        sentence = "; ".join(found)
        undone = f" That put {counted(drift.unsettled, 'decision')} back to provisional."
        return f"{sentence[0].upper()}{sentence[1:]}.{undone if drift.unsettled else ''}"
    untested = [name.lower() for name, change in drift.changes.items() if change.p_value is None]
    if len(untested) == len(drift.changes):
        return "There are too few cases to tell whether anything has changed."
    return "No change was found." + (
        f" Too little to test: {', '.join(untested)}." * bool(untested)
    )


def _clause(change: Change, opening: str, form: str) -> str:
    moves = [
        form.format(f"“{m.name[:_NAME_CHARS]}”", m.before, m.now) for m in change.moved[:_NAMED]
    ]
    return f"{opening}: {', and '.join(moves)}" if moves else opening
