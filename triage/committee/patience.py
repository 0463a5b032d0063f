"""When to stop asking: at a split, or once this committee's record says that none will come."""

from collections.abc import Sequence

import orjson
from sqlalchemy import Connection

from triage.store import meta_value, set_meta

UNLIKELY = 0.1
# This share of ballots is always run to the end, so that the record stays current.
EXPLORE = 0.1
_MEMORY = 200


class Patience:
    """Counts how often votes that agreed after some runs went on to split."""

    def __init__(self, connection: Connection, panel: str) -> None:
        self._key = f"late splits {panel}"
        self._record: dict[str, list[float]] = orjson.loads(
            meta_value(connection, self._key) or "{}"
        )

    def enough(self, ballot_key: str, verdict: str, runs: int, votes: int) -> bool:
        """Whether `votes` votes for `verdict`, from `runs` runs of each member, will do."""
        splits, seen = self._record.get(f"{runs} {verdict}", (0, 0))
        exploring = int(ballot_key[:4], 16) < EXPLORE * 16**4
        # The extra split stands for ignorance: a new committee is asked in full.
        return votes > 1 and not exploring and (splits + 2) / (seen + 2) < UNLIKELY

    def note(self, verdict: str, agreed_after: Sequence[int], split: bool) -> None:
        for runs in agreed_after:
            splits, seen = self._record.get(f"{runs} {verdict}", (0, 0))
            fade = min(1, _MEMORY / (seen + 1))
            self._record[f"{runs} {verdict}"] = [(splits + split) * fade, (seen + 1) * fade]

    def save(self, connection: Connection) -> None:
        set_meta(connection, self._key, orjson.dumps(self._record).decode())
