"""One run in another tool's log, and how to find its parts in any JSON record."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from memory.digest import digest
from triage.committee.member import amount
from triage.committee.messages import decoded, first_of, said_by, steps_in
from triage.committee.replies import OUT_OF_TOKENS, error_in
from triage.committee.traces import as_text, told_in
from triage.domain.errors import InputError
from triage.domain.fields import ID_NAMES, find_key, storable
from triage.domain.steps import Step
from triage.pipeline.recorded_votes import spending_in

FIELDS = ("id", "run", "member", "verdict", "rationale", "steps", "input")
FIELDS_OF_SPENDING = ("cost", "seconds", "input_tokens", "output_tokens")
_MAX_NAME_CHARS = 200
_CUT_OFF = (*OUT_OF_TOKENS, "content_filter")
_USUAL_NAMES = {
    "id": (*ID_NAMES, "taskid", "sampleid"),
    "run": ("run", "trial", "epoch", "attempt"),
    "member": ("model", "member", "agent"),
    "verdict": ("verdict", "outcome"),
    "rationale": ("rationale", "reason", "explanation"),
}


@dataclass(frozen=True)
class LoggedRun:
    place: str
    record: dict[str, Any]
    """What `--field` looks into."""
    id: str = ""
    id_detail: str = ""
    """Added to the id only if two cases would share it. So is `member_detail`."""
    member: str = ""
    member_detail: str = ""
    run: str = ""
    input: Any = None
    answer: Any = None
    """What the agent said, which may hold one of the task's verdicts."""
    score: Any = None
    passed: bool | None = None
    """By the tool's own grading."""
    target: str = ""
    rationale: str = ""
    error: str | None = None
    steps: list[Step] | None = None
    url: str | None = None
    spending: dict[str, float | None] = field(default_factory=dict)
    caveat: str | None = None
    file: int = 0
    """Its file's place among those given."""


def value_at(value: Any, path: str) -> Any:
    """Keys may hold dots themselves, a number picks from a list, and JSON in a string is opened."""
    value = decoded(value) if path else value
    if not path or value is None:
        return value
    if isinstance(value, list):
        place, _, rest = path.partition(".")
        fits = place.removeprefix("-").isdecimal() and -len(value) <= int(place[:9]) < len(value)
        return value_at(value[int(place[:9])], rest) if fits else None
    keys = [*value] if type(value) is dict else []
    exact = [key for key in keys if f"{path}.".startswith(f"{key}.")]
    keys = exact or [key for key in keys if f"{path.lower()}.".startswith(f"{key.lower()}.")]
    found = (value_at(value[key], path[len(key) + 1 :]) for key in keys)
    return next((inner for inner in found if inner is not None), None)


def name_in(value: Any) -> str:
    name = "" if value is None else storable(as_text(value)).strip()
    # Two inputs that name their cases may begin alike.
    return name if len(name) <= _MAX_NAME_CHARS else f"{name[:_MAX_NAME_CHARS]}… {digest(name)[:6]}"


def whole_answer(answer: Any, finish_reason: Any) -> Any:
    """None if the model was cut off, as what it had said by then is no verdict."""
    return None if finish_reason in _CUT_OFF else answer


def total(parts: list[Any]) -> float | None:
    """Unknown if any part is."""
    known = [number for part in parts if (number := amount(part)) is not None]
    return sum(known) if known and len(known) == len(parts) else None


def checked_fields(fields: Mapping[str, str]) -> dict[str, str]:
    if unknown := set(fields) - {*FIELDS, *FIELDS_OF_SPENDING}:
        names = ", ".join((*FIELDS, *FIELDS_OF_SPENDING))
        raise InputError(f"--field {min(unknown)}: a log's fields are {names}.")
    return {
        name: path.replace("[", ".").replace("]", "").strip(".") for name, path in fields.items()
    }


def plain_run(place: str, record: dict[str, Any]) -> LoggedRun:
    """A record of no known tool, read by the usual names."""
    found = {
        part: record.get(find_key(record, names) or "") for part, names in _USUAL_NAMES.items()
    }
    steps, url = told_in(record)
    return LoggedRun(
        place,
        record,
        name_in(found["id"]),
        member=name_in(found["member"]),
        member_detail=name_in(record.get("provider")),
        run=name_in(found["run"]),
        input=first_of(record, "input", "question", "prompt", "case", "alert", "text"),
        answer=first_of(record, "output", "answer")
        if found["verdict"] is None
        else found["verdict"],
        rationale=as_text(found["rationale"] or ""),
        error=error_in({"error": value_at(record, "error")}),
        steps=steps,
        url=url,
        spending=spending_in(record),
    )


def with_fields(run: LoggedRun, fields: Mapping[str, str], found: set[str]) -> LoggedRun:
    """What the user named goes before what was guessed. `found` collects the names that occur."""
    values = {name: value_at(run.record, path) for name, path in fields.items()}
    found.update(name for name, value in values.items() if value is not None)
    changes: dict[str, Any] = {
        n: name_in(values[n]) for n in ("id", "run", "member") if n in values
    }
    changes |= {f"{name}_detail": "" for name in ("id", "member") if name in values}
    if "verdict" in values:
        stated = decoded(values["verdict"])
        # Langfuse exports each score as a list.
        stated = stated[0] if isinstance(stated, list) and len(stated) == 1 else stated
        changes |= {"answer": stated, "score": None, "passed": None}
    if "steps" in values:
        given = decoded(values["steps"])
        asked, answered = said_by("user", given), said_by("assistant", given)
        changes["steps"] = None if given is None else steps_in(given)
        changes["input"] = run.input or next(iter(asked), None)
        changes["rationale"] = run.rationale or "".join(answered[-1:])
    if "rationale" in values:
        changes["rationale"] = as_text(values["rationale"] or "")
    if "input" in values:
        changes["input"] = values["input"]
    if named := values.keys() & FIELDS_OF_SPENDING:
        changes["spending"] = run.spending | {name: spending_in(values)[name] for name in named}
    return replace(run, **changes) if changes else run
