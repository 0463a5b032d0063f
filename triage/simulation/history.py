"""Reads a history: its cases in time order, and the verdicts that analysts gave them."""

from collections.abc import Sequence
from dataclasses import dataclass

from triage.cases.dispositions import History
from triage.cases.items import Hints, Incoming
from triage.cases.reading import Reader
from triage.cases.records import Input, name_of
from triage.domain.config import Config
from triage.domain.errors import InputError
from triage.rules.feedback_rows import read_truth


@dataclass(frozen=True)
class LabelledHistory:
    cases: list[Incoming]
    in_file: list[Incoming]
    """The same, in the order given."""
    truth: dict[str, str]
    """By `source:id`. Some cases may have none."""
    analysts: dict[str, str]


def name_in_history(item: Incoming) -> str:
    return f"{item.case.source}:{item.case.id}"


def read_history(
    config: Config,
    inputs: Sequence[Input],
    truth: Input | None,
    source: str | None = None,
    hints: Hints | None = None,
) -> LabelledHistory:
    """Each alert as it last was, as that is what its verdict is about."""
    reader, history = Reader(config, source, truth is None, hints), History()
    latest: dict[str, Incoming] = {}
    for item in (item for given in inputs for item in reader.read_all(given, same_ids=True)):
        latest[name_in_history(item)] = item._replace(disposition=None)
        if item.disposition:
            history.note(item.case.source, item.case.id, 1, item.disposition)
    cases = list(latest.values())
    if all(item.case.time for item in cases):
        cases.sort(key=lambda item: item.case.time.timestamp() if item.case.time else 0)
    if truth is None:
        rows = {row["id"].removesuffix("@1"): row for row in history.rows()}
        known = {name: row["verdict"] for name, row in rows.items() if name in latest}
        analysts = {name: rows[name]["analyst"] for name in known}
    else:
        given = read_truth(truth, config.task)
        found = {n: given.get(n) or given.get(item.case.id) for n, item in latest.items()}
        known, analysts = {name: verdict for name, verdict in found.items() if verdict}, {}
    if not known and truth is not None:
        raise InputError(f"{name_of(truth)}: no row names one of these cases")
    if not known:
        unknown = f" {min(history.unknown)!r} is not a known verdict." if history.unknown else ""
        raise InputError(
            f"{name_of(inputs[0])}: no case has an analyst's disposition.{unknown} Give a truth "
            "file of id and verdict, or name the field that holds the label."
        )
    return LabelledHistory(cases, list(latest.values()), known, analysts)
