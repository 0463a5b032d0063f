"""Votes that were cast elsewhere: rows of `id`, `model`, `run`, `verdict` and `rationale`."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from triage.cases.records import Input, Rejection, name_of, read_records
from triage.committee.ballots import Texts
from triage.committee.identity import recorded_panel
from triage.committee.member import amount
from triage.committee.replies import error_in
from triage.committee.traces import safe_trace, told_in
from triage.domain.errors import InputError
from triage.domain.fields import ID_NAMES, find_key, plain_name, storable
from triage.domain.steps import Step
from triage.domain.task import Task
from triage.store import Database, Row, among, chunks, insert, update_each
from triage.store.changes import record_change
from triage.store.tables import ballots, votes
from triage.store.votes import latest_votes

Locate = Callable[[Connection, list[str]], Mapping[str, tuple[str, int]]]
"""For each id that names a stored case: the key of its ballot, and the case's pk."""

_HEADINGS = (
    ID_NAMES,
    ("model", "member", "agent"),
    ("run",),
    ("verdict",),
    ("rationale", "reason", "explanation"),
    ("confidence",),
    ("provider",),
)
_SPENDING: dict[str, tuple[str, float]] = {
    **dict.fromkeys(("inputtokens", "prompttokens"), ("input_tokens", 1)),
    **dict.fromkeys(("outputtokens", "completiontokens"), ("output_tokens", 1)),
    **dict.fromkeys(("cost", "costusd", "totalcost"), ("cost", 1)),
    **dict.fromkeys(("seconds", "latency", "latencys", "latencyseconds"), ("seconds", 1)),
    **dict.fromkeys(("latencyms", "durationms"), ("seconds", 0.001)),
}
_STORED_AT_ONCE = 2000


class RecordedVote(NamedTuple):
    seat: str
    member: str
    run: int
    verdict: str | None
    rationale: str
    error: str | None
    numbers: dict[str, float | None]
    """Its confidence, tokens, cost and seconds."""
    steps: list[Step] | None
    url: str | None


@dataclass
class Recorded:
    used: int = 0
    unmatched: int = 0
    """Votes on cases that are not here."""
    seats: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The member and run of each seat that was used."""
    unclear: Counter[str] = field(default_factory=Counter)
    rejections: list[Rejection] = field(default_factory=list)

    @property
    def members(self) -> set[str]:
        return {member for member, _ in self.seats.values()}

    def count(self, vote: RecordedVote, used: bool) -> bool:
        if used:
            self.used += 1
            self.seats[vote.seat] = (vote.member, vote.run)
        else:
            self.unmatched += 1
        return used

    def check_any_used(self, given: Input) -> None:
        if not self.used:
            why = [*self.rejections, f"{name_of(given)}: no vote names one of these cases"][0]
            raise InputError(str(why))


def read_votes(given: Input, task: Task, result: Recorded) -> Iterator[tuple[str, RecordedVote]]:
    """Each vote once, with the id of its case. Faults are noted in `result`."""
    # By hash, which takes a third of the memory.
    seen: dict[int, str | None] = {}
    recognise = cache(task.recognise)
    for record in read_records(given):
        if isinstance(record, Rejection):
            result.rejections.append(record)
            continue
        case_id, member, numbered, stated, rationale, confidence, provider = _cells(record.values)
        if member and provider and not member.startswith(f"{provider}/"):
            member = f"{provider}/{member}"
        number = _number(numbered)
        if (
            not case_id
            or not member
            or (numbered and (number is None or number % 1 or number > 1e6))
        ):
            cause = "a vote needs an id and a model, and its run must be a whole number"
            result.rejections.append(Rejection(record.place, cause))
            continue
        run = 1 if number is None else int(number)
        while number is None and hash((case_id, member, run)) in seen:
            run += 1
        error = error_in(record.values)
        verdict = None if error else recognise(stated)
        if (key := hash((case_id, member, run))) in seen:
            if seen[key] != verdict:
                cause = (
                    f"run {run} of {member} on {case_id} is given twice, with different verdicts"
                )
                result.rejections.append(Rejection(record.place, cause))
            continue
        seen[key] = verdict
        if not (verdict or error):
            error = f"no clear verdict was recorded ({stated[:40] or 'empty'})"
            if stated:
                result.unclear[stated[:40]] += 1
        numbers = {"confidence": _number(confidence), **spending_in(record.values)}
        said = (verdict, rationale, error, numbers, *told_in(record.values))
        yield case_id, RecordedVote(f"{member}#{run}", member, run, *said)


def spending_in(row: dict[str, Any]) -> dict[str, float | None]:
    """Tokens, US dollars and seconds, under their usual names, in the row or its `usage`."""
    usage = row.get("usage")
    row = usage | row if isinstance(usage, dict) else row
    found = dict.fromkeys(name for name, _ in _SPENDING.values())
    for key, name, unit in _spending_keys(tuple(row)):
        # `1.200` tokens is a thousands mark, in a file whose other numbers may not say so.
        if (number := amount(row[key])) is not None and not (number % 1 and "tokens" in name):
            found[name] = number * unit if unit != 1 else number
    return found


@lru_cache(maxsize=256)
def _spending_keys(keys: tuple[str, ...]) -> list[tuple[str, str, float]]:
    return [(key, *_SPENDING[plain_name(key)]) for key in keys if plain_name(key) in _SPENDING]


def _cells(values: dict[str, Any]) -> list[str]:
    filled = tuple([k for k, v in values.items() if isinstance(v, (str, int, float)) and v != ""])
    return ["" if key is None else storable(str(values[key])).strip() for key in _keys(filled)]


@lru_cache(maxsize=256)
def _keys(filled: tuple[str, ...]) -> list[str | None]:
    """A file's rows share their headings, so these are matched once."""
    return [find_key(dict.fromkeys(filled, 1), names) for names in _HEADINGS]


@lru_cache(maxsize=256)
def _number(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None


def store_recorded(database: Database, task: Task, given: Input, locate: Locate) -> Recorded:
    result = Recorded()
    touched: dict[int, Row] = {}
    for chunk in chunks(read_votes(given, task, result), _STORED_AT_ONCE):
        with database.writing() as connection:
            places = locate(connection, list({case_id for case_id, _ in chunk}))
            cast = defaultdict(list)
            for case_id, vote in chunk:
                if result.count(vote, used=case_id in places):
                    cast[places[case_id]].append(vote)
            touched |= _store(connection, cast, recorded_panel(task, result.members))
    result.check_any_used(given)
    # The panel is all of the file's members, and some may have come late in it.
    panel = recorded_panel(task, result.members)
    if others := [ballot for ballot in touched.values() if ballot.panel != panel]:
        with database.writing() as connection:
            update_each(connection, ballots, {ballot.pk: {"panel": panel} for ballot in others})
            record_change(connection, "votes", [ballot.case_pk for ballot in others])
    return result


_what_was_said = itemgetter("seat", "verdict", "rationale", "trace")


def _row(vote: RecordedVote, traces: Texts) -> dict[str, Any]:
    trace, rationale = safe_trace(vote.steps, vote.url, vote.rationale)
    numbers = {n: int(v) if v and n.endswith("tokens") else v for n, v in vote.numbers.items()}
    own = {name: getattr(vote, name) for name in ("seat", "member", "run", "verdict", "error")}
    kept = {"rationale": rationale, "trace": traces.keep(trace.as_json()), "shortened": False}
    return own | numbers | kept


def _store(
    connection: Connection, cast: Mapping[tuple[str, int], list[RecordedVote]], panel: str
) -> dict[int, Row]:
    """Add the votes that are new or changed, and return the ballots by pk."""
    now, keys = datetime.now(UTC), [key for key, _ in cast]
    query = select(*ballots.c["key", "pk", "case_pk", "panel"]).where(among(ballots.c.key, keys))
    before = {row.key: row.pk for row in connection.execute(query)}
    columns = tuple(votes.c["ballot_pk", "seat", "verdict", "rationale", "trace"])
    stored = latest_votes(connection, before.values(), columns)
    blank = {"rules": [], "new_rules": [], "precedents": [], "recorded": True, "closed": True}
    new = [
        {"key": key, "case_pk": pk, "seats": sorted({vote.seat for vote in given})}
        | {"panel": panel, "opened_at": now, **blank}
        for (key, pk), given in cast.items()
        if key not in before
    ]
    insert(connection, ballots, new)
    found = {row.key: row for row in connection.execute(query)}
    rows, reopened, voted, traces = [], {}, [], Texts()
    for (key, case_pk), given in cast.items():
        old = stored.get(pk := found[key].pk, {})
        said = {(seat, vote.verdict, vote.rationale, vote.trace) for seat, vote in old.items()}
        fresh = [row for vote in given if _what_was_said(row := _row(vote, traces)) not in said]
        if not fresh:
            continue
        voted.append(case_pk)
        rows += [row | {"ballot_pk": pk, "cast_at": now} for row in fresh]
        if key in before:
            seats = sorted({*old, *(vote.seat for vote in given)})
            reopened[pk] = {"seats": seats, "opened_at": now, "related": None}
    traces.store(connection)
    insert(connection, votes, rows)
    update_each(connection, ballots, reopened)
    record_change(connection, "votes", voted)
    return {row.pk: row for row in found.values()}
