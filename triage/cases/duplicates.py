"""Says whether a case is stored already, and under which id and revision it belongs.

Today's hashes are compared as they are. Cases from before set-aside fields were hashed without
them, and some were given another id, so their originals are read again.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from sqlalchemy import Connection, select

from triage.cases.items import Packed, id_apart
from triage.cases.rereading import Rereader
from triage.store import among, load_state, rows_of, set_state, upsert
from triage.store.tables import cases, former_ids

_PLAIN_SOURCE = "default"
_ROWS_AT_ONCE = 2000
_ANY_ZONE_SECONDS = 86_400
_REVISIONS = select(*cases.c["source", "id", "revision", "pk", "title", "time", "content_hash"])


@dataclass
class EarlierCases:
    last_pk: int
    indexed: int = 0
    """The last of them to have been looked at for a change of id."""
    newest: float = 0
    """No alert after this time can be one whose id changed."""


def earlier_cases(connection: Connection, rereader: Rereader) -> EarlierCases:
    """Once for each workspace, a part at each call, notes those that would get another id today."""
    earlier = EarlierCases(**load_state(connection).earlier_cases or {"last_pk": 0})
    if earlier.indexed < earlier.last_pk:
        _index_more(connection, rereader, earlier)
        set_state(connection, earlier_cases=vars(earlier))
    return earlier


def _index_more(connection: Connection, rereader: Rereader, earlier: EarlierCases) -> None:
    start, earlier.indexed = earlier.indexed, min(earlier.indexed + _ROWS_AT_ONCE, earlier.last_pk)
    query = select(cases.c.id, cases.c.original).where(
        cases.c.pk.between(start + 1, earlier.indexed)
    )
    former, times = [], []
    for case_id, original in rows_of(connection, query):
        if not rereader.keeps_id(original, case_id):
            former.append({"fingerprint": rereader.fingerprint(original).digest, "id": case_id})
            item = rereader.read(original)
            times.append((item and item.case.time) or datetime.now(UTC))
    upsert(connection, former_ids, former)
    if times:
        newest = max(*times, datetime.now(UTC)).timestamp() + _ANY_ZONE_SECONDS
        earlier.newest = max(earlier.newest, newest)


@dataclass(slots=True)
class Revision:
    source: str
    id: str
    number: int
    pk: int
    title: str
    time: datetime | None
    original: str = ""
    """Loaded when it is needed."""


class KnownCases:
    """The stored cases that a batch may repeat or revise."""

    def __init__(
        self, connection: Connection, rereader: Rereader, earlier: EarlierCases, batch: list[Packed]
    ) -> None:
        self._connection, self._rereader, self._earlier = connection, rereader, earlier
        self._fingerprint, self._reread = cache(rereader.fingerprint), cache(rereader.read)
        self._flat = cache(rereader.as_flat_text)
        self._loaded: set[str] = set()
        self._by_hash: dict[tuple[str, str, str], Revision] = {}
        self._latest: dict[tuple[str, str], Revision] = {}
        self._earlier_by_id: dict[str, list[Revision]] = defaultdict(list)
        self._load({case.id for case in batch})

    def enter(self, case: Packed, pk: int) -> Revision:
        """The revision that it repeats, or else a new one with this `pk`."""
        if found := self._by_hash.get((case.source, case.id, case.content_hash)):
            return found
        if self._earlier.last_pk and (found := self._among_earlier(case)):
            return found
        latest = self._latest.get((case.source, case.id))
        if latest:
            if (latest.title, latest.time) == (case.title, case.time) and self._same(case, latest):
                return latest
            if not case.revises:
                self._load([id_apart(case)])
                return self.enter(case._replace(id=id_apart(case), revises=True), pk)
        number = latest.number + 1 if latest else 1
        new = Revision(case.source, case.id, number, pk, case.title, case.time, case.original)
        self._by_hash[case.source, case.id, case.content_hash] = new
        self._latest[case.source, case.id] = new
        return new

    def _load(self, ids: Iterable[str]) -> None:
        if new := set(ids) - self._loaded:
            self._loaded.update(new)
            rows = rows_of(self._connection, _REVISIONS.where(among(cases.c.id, new)))
            for *columns, content_hash in sorted(rows, key=lambda row: row.revision):
                stored = Revision(*columns)
                self._latest[stored.source, stored.id] = stored
                if stored.pk <= self._earlier.last_pk:
                    self._earlier_by_id[stored.id].append(stored)
                else:
                    self._by_hash[stored.source, stored.id, content_hash] = stored

    def _original(self, stored: Revision) -> str:
        if not stored.original:
            query = select(cases.c.original).where(cases.c.pk == stored.pk)
            stored.original = self._connection.execute(query).scalar_one()
        return stored.original

    def _same(self, case: Packed, stored: Revision) -> bool:
        original = self._original(stored)
        return (
            original == case.original
            or self._fingerprint(case.original).repeats(self._fingerprint(original))
            or self._flat(original) == self._flat(case.original) is not None
        )

    def _among_earlier(self, case: Packed) -> Revision | None:
        for stored in self._earlier_by_id.get(case.id, ()):
            if self._in_source(case, stored) and self._same(case, stored):
                return stored
        newest = self._earlier.newest
        if not newest or (case.time and case.time.timestamp() > newest):
            return None
        its = former_ids.c.fingerprint == self._fingerprint(case.original).digest
        if (former := self._connection.execute(select(former_ids).where(its)).first()) is None:
            return None
        self._load([former.id])
        for stored in self._earlier_by_id.get(former.id, ()):
            if self._in_source(case, stored) and self._same(case, stored):
                if self._original(stored) == case.original:
                    return stored
                # Two firings of a search can differ in nothing that was stored. It stands for one.
                if former.taken_for in (None, case.id):
                    self._connection.execute(former_ids.update().where(its), {"taken_for": case.id})
                    return stored
        return None

    def _in_source(self, case: Packed, stored: Revision) -> bool:
        """Its product may not have been known when it was stored."""
        if stored.source != _PLAIN_SOURCE or case.source == _PLAIN_SOURCE:
            return stored.source == case.source
        item = self._reread(self._original(stored))
        return item is not None and item.case.source == case.source
