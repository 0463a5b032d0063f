"""Writes verdicts back to the product that an alert came from: a comment, and closing or reopening.

An alert is closed with the product's word for "no verdict". So whatever an export keeps or drops,
nothing that was written here can be read in again as an analyst's label.
"""

import time
import uuid
from dataclasses import replace

from memory.digest import digest
from triage.cases.sources import holds
from triage.domain.config import Config
from triage.domain.decision import Decision
from triage.domain.destination_config import HOLD_SECONDS, WriteBackConfig
from triage.service.delivery.finding import Finder, Target
from triage.service.delivery.http import DeliveryFailed, Http
from triage.service.delivery.outbox import RETRACTION_HOLDS, Entry, Outbox, Told, held
from triage.service.delivery.products import Client, text_in
from triage.service.delivery.revisions import Governing, governing
from triage.service.delivery.wording import case_link, defused, masked, page_link
from triage.store import among
from triage.store.tables import deliveries

NOT_FOUND = "the product has no such alert"
_ATTACK, _CLOSED = "Grayzone escalated this", "Grayzone has closed it"
_ABOUT_ONE_ALERT = (400, 404, 409, 412, 413, 422)
_FIRST_RETRY, _LAST_RETRY, _SEARCHES, _STEP_BACK = 2, 600, 10, 5


class WriteBack:
    def __init__(self, own: WriteBackConfig, config: Config, outbox: Outbox, http: Http) -> None:
        self._own, self._config, self._outbox = own, config, outbox
        self._client = Client(own, http)
        self._product, self._finder = self._client.product, Finder(self._client)
        self._tried: set[str] = set()
        """Those that have failed in a sending `at_once`, which tries each only once."""

    def test(self) -> None:
        self._client.call(self._product.ping, {})

    def send(self, at_once: bool = False) -> bool:
        """One alert at a time, so that an attack never waits behind a backlog."""
        self._outbox.collect(self._plan, _key)
        due = deliveries.c.due <= time.time()
        due = ~among(deliveries.c.key, self._tried) if at_once else due
        order = (deliveries.c.escalated.desc(), deliveries.c.sent.is_(None))
        for entry in self._outbox.owed(due, order=order, limit=1):
            try:
                self._write(entry)
            except DeliveryFailed as error:
                if error.status not in _ABOUT_ONE_ALERT:
                    # It steps back, in case it is the cause.
                    self._outbox.change(entry.key, due=time.time() + _STEP_BACK)
                    raise
                self._postpone(entry, str(error))
                self._tried |= {entry.key} if at_once else set()
            return True
        return False

    def _plan(self, entry: Entry) -> Entry | None:
        decision = entry.decision
        if entry.sent is None and not entry.due:
            if not self._own.wants(decision) or not self._finder.lookups(decision):
                return None
            if self._outcome(Governing(decision, entry.escalated))["says"] == "open":
                return None
        holds = RETRACTION_HOLDS if decision.status == "pending" else 1
        return replace(entry, due=held(entry, holds * HOLD_SECONDS))

    def _postpone(self, entry: Entry, problem: str) -> None:
        wait = min(_FIRST_RETRY * 2 ** min(entry.tries, 20), _LAST_RETRY)
        # An incident can come minutes after its alert, but some never do.
        ended = problem == NOT_FOUND and entry.tries >= _SEARCHES
        due = None if ended else time.time() + wait
        self._outbox.change(entry.key, due=due, tries=entry.tries + 1, problem=problem)

    def _outcome(self, case: Governing) -> Told:
        """A case in review has no verdict yet, and a spot check's is secret; but for an attack."""
        decision = case.decision
        is_attack = case.escalated or case.acknowledged or case.attack_label
        if not is_attack and decision.status in ("pending", "review"):
            return {"says": "open", "verdict": None, "labelled": False, "closes": False}
        dismissed = decision.verdict == self._config.task.dismissal and not is_attack
        closes = self._own.close and dismissed and decision.status == "settled"
        return {
            "says": "dismissal" if dismissed else "attack",
            "verdict": case.attack_label or decision.verdict,
            "labelled": decision.decided_by == "analyst" or bool(case.attack_label),
            "closes": closes and self._own.wants(decision),
        } | ({"overruled": case.overruled} if case.overruled else {})

    def _write(self, entry: Entry) -> None:
        with self._outbox.database.reading() as connection:
            case = governing(connection, entry.decision, self._config.task)
        entry = replace(entry, decision=case.decision, escalated=case.escalated)
        outcome, sent = self._outcome(case), entry.sent or {}
        nothing_yet = entry.sent is None and outcome["says"] == "open"
        if (nothing_yet or outcome == sent.get("outcome")) and not sent.get("unfinished"):
            return self._outbox.settle({entry.key: entry.sent}, delivered=False)
        if (target := self._finder.find(entry.decision)) is None:
            raise DeliveryFailed(NOT_FOUND, 404)
        # Each step is safe to repeat: the mark shows whether its comment has arrived.
        number = sent.get("number", 0) + 1
        mark = f"{_mark(entry)}-{number}-{digest(str(sorted(outcome.items())))[:4]}"
        known = self._comments(target)
        was_closed = holds(self._product.closed, target.record)
        was_closed |= self._client.dry and sent.get("closed", False)
        if sent.get("closed") and not sent.get("unfinished") and not was_closed:
            entry = replace(entry, sent=(sent := sent | {"reopened there": True}))
        move, ours = self._move(entry, outcome, target, was_closed, known)
        text = self._text(entry, outcome, mark, closed=ours and move != "reopen")
        values = {"target": target.id, "record": target.record, "text": text}
        values["uuid"] = str(uuid.uuid5(uuid.NAMESPACE_URL, mark))
        # Noted first, or a kill could leave an alert closed that nobody would reopen.
        self._outbox.change(entry.key, sent=sent | {"unfinished": True, "closed": ours})
        if outcome["says"] == "attack":
            self._outbox.note_announced([entry.decision])
        if move:
            self._client.call(
                self._product.close if move == "close" else self._product.reopen, values
            )
            known = known if self._client.dry else self._comments(target)
        # An alert that someone has closed is history, unless it is an attack that nobody has seen.
        worth_saying = not was_closed or ours or (entry.escalated and not outcome["labelled"])
        if worth_saying and not any(mark in comment for comment in known):
            self._client.call(self._product.comment, values)
        done = {"outcome": outcome, "number": number, "closed": ours and move != "reopen"}
        self._outbox.settle({entry.key: sent | done | {"unfinished": False}})

    def _move(
        self, entry: Entry, outcome: Told, target: Target, closed: bool, comments: list[str]
    ) -> tuple[str | None, bool]:
        """`close`, `reopen` or None; and whether it is, or will be, closed by us."""
        sent, record = entry.sent or {}, target.record
        if self._product.is_judged(record):
            return None, False
        if closed:
            # With no note of our own, as after a restore, the comments tell who closed it.
            ours = sent.get("closed", any(_CLOSED in comment for comment in comments))
            stands = outcome["says"] == "dismissal" and entry.decision.status == "settled"
            return ("reopen" if ours and not stands else None), ours
        taken = sent.get("reopened there") or holds(self._product.taken, record)
        in_hand = taken and not outcome["labelled"]
        others = target.shared or any(_ATTACK in c and _mark(entry) not in c for c in comments)
        closes = outcome["closes"] and not in_hand and not others
        return ("close" if closes else None), closes

    def _comments(self, target: Target) -> list[str]:
        listed = self._client.items(self._product.comments, {"target": target.id})
        return [text_in(comment, self._product.comment_text) for comment in listed]

    def _text(self, entry: Entry, outcome: Told, mark: str, closed: bool) -> str:
        (decision,) = masked(self._outbox.database, [entry.decision])
        verdict = defused(outcome["verdict"] or "", 60)
        head = {
            "attack": f"{_ATTACK} as {verdict} ({decision.status}).",
            "dismissal": f"Grayzone judged this {verdict} ({decision.status}).",
            "open": "Grayzone has taken back its verdict, and is looking at this again.",
        }[outcome["says"]]
        reason = "" if decision.lane == "spot-check" else defused(decision.reason, 600)
        if overruled := outcome.get("overruled"):
            what = "An analyst's attack label" if outcome["labelled"] else "The attack verdict"
            head += (
                f" {what} on revision {decision.revision} stands, so Grayzone will not close"
                f" this alert, though revision {overruled} was dismissed."
            )
        lines = [f"{head} {_CLOSED}." if closed else head, reason and f"Why: {reason}"]
        link = case_link(self._config, decision) or page_link(self._config, "cases")
        return "\n\n".join(filter(None, [*lines, link, f"Ref {mark}"]))


def _key(decision: Decision) -> str:
    return f"{decision.source}:{decision.id}"


def _mark(entry: Entry) -> str:
    return f"gz{digest(entry.key)[:10]}"
