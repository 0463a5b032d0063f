"""Finds, in a product, the alert or incident that a case came from."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from triage.domain.decision import Decision
from triage.service.delivery.http import DeliveryFailed
from triage.service.delivery.products import Client, Lookup, Record, text_in

_AROUND, _REMEMBERED = timedelta(days=1), 20_000


@dataclass(frozen=True)
class Target:
    id: str
    record: Record
    shared: bool = False
    """It is an incident with other alerts too, for which this case does not speak."""


class Finder:
    def __init__(self, client: Client) -> None:
        self._client, self._product = client, client.product
        self._members: dict[tuple[str, str], set[str]] = {}

    def lookups(self, decision: Decision) -> list[Lookup]:
        """An id of any other form goes into no address and no query."""
        return [way for way in self._product.find if re.fullmatch(way.id, decision.id, re.ASCII)]

    def find(self, decision: Decision) -> Target | None:
        for way in self.lookups(decision):
            try:
                if target := self._by(way, decision):
                    return target
            except DeliveryFailed as error:
                if error.status != 404:
                    raise
        return None

    def _by(self, way: Lookup, decision: Decision) -> Target | None:
        now = datetime.now(UTC)
        moment = min(max(decision.time or now, datetime(2000, 1, 1, tzinfo=UTC)), now)
        times = {"since": moment - _AROUND, "until": moment + _AROUND}
        values = {"id": decision.id} | {k: f"{t.astimezone(UTC):%FT%TZ}" for k, t in times.items()}
        for record in self._client.items(way, values):
            target = text_in(record, self._product.target) or decision.id
            if not way.members:
                return Target(target, record)
            if decision.id.lower() in (members := self._members_of(way, target, record)):
                return Target(target, record, shared=len(members) > 1)
        return (
            Target(decision.id, {}) if self._client.dry or self._product.unlisted_is_open else None
        )

    def _members_of(self, way: Lookup, target: str, record: Record) -> set[str]:
        key = target, text_in(record, way.version)
        if way.members and (key not in self._members or not key[1]):
            if len(self._members) > _REMEMBERED:
                self._members.clear()
            listed = self._client.items(way.members, {"target": target})
            self._members[key] = {text_in(member, way.member_id).lower() for member in listed}
        return self._members[key]
