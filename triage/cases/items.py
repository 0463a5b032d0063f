"""What becomes of a record when it is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import orjson

from triage.cases.dispositions import Disposition
from triage.cases.record import Rejection
from triage.domain.case import Case
from triage.domain.errors import InputError

PARTS = ("id", "title", "time", "severity")


@dataclass(frozen=True)
class Hints:
    """What the user says about the files, where they cannot show it themselves."""

    fields: Mapping[str, str] = field(default_factory=dict)
    """The path of the id, title, time, severity or label."""
    day_first: bool | None = None

    def __post_init__(self) -> None:
        for part, path in self.fields.items():
            if part not in (*PARTS, "label") or not path.strip():
                raise InputError(
                    f"{part}={path} does not name a field. Write NAME=PATH, where NAME is "
                    f"{', '.join(PARTS)} or label."
                )


class Unread(NamedTuple):
    """A time or severity that was there, but could not be understood."""

    part: str
    path: str
    text: str


class Taken(NamedTuple):
    paths: tuple[str, ...] = ("",) * len(PARTS)
    """Where each of the `PARTS` was found; empty if nowhere."""
    unread: tuple[Unread, ...] = ()


class Packed(NamedTuple):
    """A case as it is stored, which is also the cheapest form to send between processes."""

    id: str
    source: str
    title: str
    time: datetime | None
    severity: int | None
    content_hash: str
    content: str
    original: str
    set_aside: str
    disposition: Disposition | None
    revises: bool
    taken: Taken

    def unpacked(self) -> Incoming:
        heading = (self.id, self.source, self.title, self.time)
        content, aside = orjson.loads(self.content), [*map(tuple, orjson.loads(self.set_aside))]
        case = Case(*heading, content, self.content_hash, severity=self.severity, set_aside=aside)
        return Incoming(case, self.original.encode(), self.disposition, self.revises, self.taken)


class Incoming(NamedTuple):
    case: Case
    original: bytes
    disposition: Disposition | None = None
    revises: bool = True
    """Whether other content under its id is the same alert, changed."""
    taken: Taken = Taken()

    def packed(self) -> Packed:
        case = self.case
        return Packed(
            *(case.id, case.source, case.title, case.time, case.severity, case.content_hash),
            orjson.dumps(case.content).decode(),
            self.original.decode(),
            orjson.dumps(case.set_aside).decode(),
            *(self.disposition, self.revises, self.taken),
        )


class Skipped:
    """A record that is no alert, such as a Suricata flow event."""


Item = Incoming | Packed | Skipped | Rejection


def id_apart(case: Case | Packed) -> str:
    """The id of a case whose own was taken by a different alert."""
    return f"{case.id}~{case.content_hash[:8]}"
