"""Which stored votes count for a group of twins now."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection, select

from triage.domain.vote import Tally
from triage.store import Row
from triage.store.rows import among
from triage.store.tables import ballots, decisions, votes


@dataclass
class Round:
    """The ballots of one round, with the latest vote in each of their seats."""

    ballots: list[Row] = field(default_factory=list)
    votes: list[Row] = field(default_factory=list)

    @property
    def refused(self) -> bool:
        return any(vote.refused for vote in self.votes)

    @cached_property
    def tally(self) -> Tally:
        valid = tuple(vote.verdict for vote in self.votes if vote.verdict is not None)
        return Tally(valid, sum(len(ballot.seats) for ballot in self.ballots))


@dataclass
class Rounds:
    first: Round = field(default_factory=Round)
    second: Round = field(default_factory=Round)


def latest_votes(
    connection: Connection, ballot_pks: Collection[int], columns: Sequence[Any] = ()
) -> dict[int, dict[str, Row]]:
    """By ballot and seat. A retried seat has several votes, of which the last stands."""
    found: dict[int, dict[str, Row]] = defaultdict(dict)
    query = select(
        *(
            columns
            or tuple(
                votes.c["pk", "ballot_pk", "seat", "member", "verdict", "refused", "shortened"]
            )
        )
    )
    for vote in connection.execute(
        query.where(among(votes.c.ballot_pk, ballot_pks)).order_by(votes.c.pk)
    ):
        found[vote.ballot_pk][vote.seat] = vote
    return found


def load_rounds(connection: Connection, group_keys: Collection[str]) -> dict[str, Rounds]:
    by_group = defaultdict(list)
    query = select(decisions.c.group_key, ballots).join(
        ballots, ballots.c.case_pk == decisions.c.case_pk
    )
    newest_first = query.where(among(decisions.c.group_key, group_keys)).order_by(
        ballots.c.opened_at.desc()
    )
    for ballot in connection.execute(newest_first):
        by_group[ballot.group_key].append(ballot)
    cast = latest_votes(connection, [b.pk for rows in by_group.values() for b in rows])
    result: dict[str, Rounds] = defaultdict(Rounds)
    for key, rows in by_group.items():
        singles = [_round(ballot, cast[ballot.pk]) for ballot in rows]
        first = _current([single for single in singles if single.ballots[0].follows is None])
        keys = {ballot.key for ballot in first.ballots}
        second = next((single for single in singles if single.ballots[0].follows in keys), Round())
        result[key] = Rounds(first, second)
    return result


def _round(ballot: Row, by_seat: dict[str, Row]) -> Round:
    """A new member who cannot be reached must not take away the quorum that a ballot had."""
    found = Round([ballot], [by_seat[seat] for seat in ballot.seats if seat in by_seat])
    if found.tally.quorum or not ballot.earlier:
        return found
    answered = [vote.seat for vote in found.votes if vote.verdict or vote.refused]
    seats = list(dict.fromkeys([*ballot.earlier["seats"], *answered]))
    before: Any = SimpleNamespace(**ballot._asdict() | ballot.earlier | {"seats": seats})
    return Round([before], [by_seat[seat] for seat in seats if seat in by_seat])


def _current(newest_first: list[Round]) -> Round:
    """The newest ballot with a quorum or a refusal. Twins' recorded votes are all one ballot."""
    usable = [
        single for single in newest_first if single.tally.quorum or single.refused
    ] or newest_first
    if not usable or not usable[0].ballots[0].recorded:
        return usable[0] if usable else Round()
    recorded = [single for single in usable if single.ballots[0].recorded]
    return Round([s.ballots[0] for s in recorded], [vote for s in recorded for vote in s.votes])
