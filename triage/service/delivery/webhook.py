"""Sends changed decisions to an address: signed, in order, and at least once."""

import hmac
import time
from dataclasses import replace

import orjson

from triage.domain.config import secret_in
from triage.domain.decision import Decision, blinded
from triage.domain.destination_config import WebhookConfig
from triage.service.delivery.http import DryHttp, Http, Request
from triage.service.delivery.outbox import RETRACTION_HOLDS, Entry, Outbox, Told, held
from triage.service.delivery.wording import masked
from triage.store.tables import decisions, deliveries

_BATCH, _PENDING_SECONDS = 500, 300


class Webhook:
    def __init__(self, config: WebhookConfig, outbox: Outbox, http: Http) -> None:
        self._config, self._outbox, self._http = config, outbox, http
        self._secret = "" if isinstance(http, DryHttp) else secret_in(config.secret_env)

    def send(self, at_once: bool = False) -> bool:
        self._outbox.collect(self._plan)
        if not (batch := self._batch(at_once)):
            return False
        news = [entry for entry in batch if self._is_news(entry)]
        if news:
            self._outbox.note_announced(shown := [*map(_as_sent, news)])
            self._post(masked(self._outbox.database, shown))
        told = {entry.key: _outcome(entry) for entry in news}
        self._outbox.settle({entry.key: entry.sent for entry in batch} | told, bool(news))
        return True

    def _plan(self, entry: Entry) -> Entry | None:
        if not self._is_news(entry):
            return replace(entry, due=None) if entry.due else None
        seconds = self._config.hold_seconds
        if entry.decision.status == "pending":
            retraction = min(_PENDING_SECONDS, RETRACTION_HOLDS * seconds)
            seconds = _PENDING_SECONDS if entry.sent is None else retraction
        return replace(entry, due=held(entry, seconds))

    def _is_news(self, entry: Entry) -> bool:
        """Whoever was sent a case hears of its changes, filter or not, or it would stay closed."""
        follows = entry.sent is not None or self._config.wants(_as_sent(entry))
        return follows and _outcome(entry) != entry.sent

    def _batch(self, at_once: bool) -> list[Entry]:
        """What is due, and all that changed before it, so that cursors only rise."""
        # One that has changed since it was collected is planned anew first.
        current = decisions.c.changed == deliveries.c.changed
        due = deliveries.c.due <= time.time()
        if at_once:
            return self._outbox.owed(current, due | ~deliveries.c.pending, limit=_BATCH)
        if not (first := self._outbox.owed(current, due, limit=_BATCH)):
            return []
        earlier = deliveries.c.changed <= first[-1].decision.cursor
        return self._outbox.owed(current, earlier, due | ~deliveries.c.pending, limit=_BATCH)

    def _post(self, changes: list[Decision]) -> None:
        body, stamp = orjson.dumps({"decisions": changes}), str(int(time.time()))
        signature = hmac.new(self._secret.encode(), f"{stamp}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "X-Grayzone-Timestamp": stamp,
            "X-Grayzone-Signature": f"sha256={signature.hexdigest()}",
        }
        self._http.call(Request("POST", self._config.url, headers, body, secret_url=True))

    def test(self) -> None:
        self._post([])


def _as_sent(entry: Entry) -> Decision:
    return entry.decision if entry.escalated else blinded(entry.decision)


def _outcome(entry: Entry) -> Told:
    """It is no news that a waiting case has a new best guess, or that another machine decides."""
    decision = entry.decision
    guessed = decision.status in ("pending", "review") and not entry.escalated
    told = {"verdict": None if guessed else decision.verdict, "status": decision.status}
    return told | {"labelled": decision.decided_by == "analyst"}
