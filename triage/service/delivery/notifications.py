"""Tells people, through Apprise. A flood is summed up."""

import logging
import re
import time
from collections import defaultdict, deque
from dataclasses import replace
from typing import Any

import apprise
from sqlalchemy import select

from triage.domain.config import Config, secret_in
from triage.domain.destination_config import NotifyConfig
from triage.domain.errors import InputError
from triage.domain.source import SEVERITIES
from triage.domain.wording import counted
from triage.service.delivery.http import DeliveryFailed, DryHttp, Http
from triage.service.delivery.outbox import Entry, Outbox
from triage.service.delivery.warnings import Condition, conditions, trust_news, trusted
from triage.service.delivery.wording import case_link, defused, masked, page_link
from triage.store.tables import decisions, deliveries

# Its log quotes addresses, which hold keys.
logging.getLogger("apprise").propagate = False

_PAUSE, _LONGEST_GATHERING = 1.0, 2.5
"""Escalations are gathered until none has come for a pause, but no longer than this."""
_FLOOD_PAUSE, _FLOOD_GATHERING = 3.5, 60.0
"""The same for those, of any kind, that closely follow a message. A lone one still takes < 5 s."""
_REPEATS, _REPEAT_SECONDS = 3, 300.0
"""One kind of attack gets this many messages in that time. The rest is then summed up."""
_CHECK_SECONDS, _REMINDER_SECONDS = 5.0, 24 * 3600
_KINDS_NAMED, _LONGEST_LINK, _TIMEOUT_SECONDS = 5, 300, 30

Kind = tuple[str, str | None, str | None]


def _kind(entry: Entry) -> Kind:
    return entry.decision.title, entry.decision.verdict, entry.decision.severity


class Notifications:
    def __init__(self, own: NotifyConfig, config: Config, outbox: Outbox, http: Http) -> None:
        self._own, self._config, self._outbox = own, config, outbox
        self._show = http.show if isinstance(http, DryHttp) else None
        self._service = None if self._show else _service(own)
        self._announced: dict[Kind, deque[float]] = defaultdict(lambda: deque(maxlen=_REPEATS))
        self._told_at = self._checked_at = 0.0
        self._told_rank = 0
        """The highest severity in the last message."""
        self._waiting: dict[Kind, tuple[float, float]] = {}
        """When the first and last of each kind came, so that a held flood is not read each time."""
        for entry in outbox.owed():
            self._note_waiting(entry)

    def send(self, at_once: bool = False) -> bool:
        sent = "escalation" in self._own.events and self._escalations(at_once)
        if at_once or time.time() - self._checked_at > _CHECK_SECONDS:
            sent |= self._warnings()
            self._checked_at = time.time()
        return sent

    def test(self) -> None:
        lines = ["This destination works. It hears of: " + ", ".join(self._own.events) + "."]
        self._notify("A test", lines, page_link(self._config, ""), "info")

    def _escalations(self, at_once: bool) -> bool:
        known = select(deliveries.c.case_pk).where(
            deliveries.c.destination == self._own.name, deliveries.c.sent.is_not(None)
        )
        relevant = decisions.c.escalated | decisions.c.case_pk.in_(known)
        self._outbox.collect(self._plan, lambda decision: decision.ref, relevant)
        if not (at_once or self._is_time()):
            return False
        owed = self._outbox.owed()
        # Someone was quicker: it has been acknowledged or dismissed meanwhile.
        if handled := [entry for entry in owed if not entry.escalated]:
            self._outbox.settle({entry.key: None for entry in handled}, delivered=False)
        if not (news := [entry for entry in owed if entry.escalated]):
            self._waiting.clear()
            return False
        self._outbox.note_announced(entry.decision for entry in news)
        self._announce(news)
        self._outbox.settle({entry.key: {"verdict": entry.decision.verdict} for entry in news})
        self._waiting.clear()
        now = time.time()
        self._told_at, self._told_rank = now, max(_rank(_kind(entry)) for entry in news)
        for kind, times in [*self._announced.items()]:
            if now - times[-1] > _REPEAT_SECONDS:
                del self._announced[kind]
        for kind in set(map(_kind, news)):
            self._announced[kind].append(now)
        return True

    def _plan(self, entry: Entry) -> Entry | None:
        """Here `due` is when it was first seen."""
        if not entry.escalated:
            return replace(entry, due=None, sent=None)
        if self._own.wants(entry.decision) and entry.sent != {"verdict": entry.decision.verdict}:
            self._note_waiting(entry := replace(entry, due=entry.due or time.time()))
            return entry
        return None

    def _note_waiting(self, entry: Entry) -> None:
        times = (*self._waiting.get(_kind(entry), ()), entry.due or 0)
        self._waiting[_kind(entry)] = min(times), max(times)

    def _is_time(self) -> bool:
        now = time.time()
        fresh = [kind for kind in self._waiting if not self._is_repeat(kind, now)]
        seen = [moment for kind in fresh for moment in self._waiting[kind]]
        if not seen:
            return False
        is_worse = max(map(_rank, fresh)) > self._told_rank
        in_flood = min(seen) - self._told_at < _FLOOD_PAUSE and not is_worse
        pause, most = (_FLOOD_PAUSE, _FLOOD_GATHERING) if in_flood else (_PAUSE, _LONGEST_GATHERING)
        return now - max(seen) >= pause or now - min(seen) >= most

    def _is_repeat(self, kind: Kind, now: float) -> bool:
        times = self._announced.get(kind, ())
        return len(times) == _REPEATS and now - min(times) < _REPEAT_SECONDS

    def _announce(self, news: list[Entry]) -> None:
        kinds: dict[Kind, list[Entry]] = defaultdict(list)
        for entry in news:
            kinds[_kind(entry)].append(entry)
        # The most severe first, and then the rarest, which a flood would bury.
        order = sorted(kinds.values(), key=lambda same: (-_rank(_kind(same[0])), len(same)))
        named = order[:_KINDS_NAMED]
        shown = masked(self._outbox.database, [same[0].decision for same in named])
        lines = []
        for same, first in zip(named, shown, strict=True):
            about = defused(", ".join(filter(None, [first.verdict, first.severity])), 30)
            lines.append(f"{counted(len(same), 'case')}, {about}: {defused(first.title, 80)}")
        if more := len(order) - len(named):
            lines.append(f"And {counted(more, 'other kind')}.")
        link = page_link(self._config, "escalations")
        if len(news) == 1:
            lines += [f"Id: {defused(shown[0].id, 100)}", f"Why: {defused(shown[0].reason, 300)}"]
            own = case_link(self._config, shown[0])
            link = own if own and len(own) <= _LONGEST_LINK else link
        self._notify(counted(len(news), "new escalation"), lines, link, "failure")

    def _warnings(self) -> bool:
        with self._outbox.database.reading() as connection:
            found, now = list(conditions(connection, self._own, self._config)), trusted(connection)
        told, sent = self._outbox.told, False
        current = {"trusted", *(condition.key for condition in found)}
        self._outbox.remember({key: value for key, value in told.items() if key in current})
        for condition in found:
            level, at = self._outbox.told.get(condition.key, (0, 0))
            stale = condition.level and time.time() - at > _REMINDER_SECONDS
            if condition.level > level or stale:
                sent = self._warn(condition, {condition.key: [condition.level, time.time()]})
        if "trust" in self._own.events and now != (before := told.get("trusted", [])):
            sent = self._warn(trust_news(before, now), {"trusted": now})
        return sent

    def _warn(self, condition: Condition, told: dict[str, Any]) -> bool:
        link = page_link(self._config, condition.page)
        self._notify(condition.title, condition.lines, link, "warning")
        self._outbox.remember(self._outbox.told | told)
        self._outbox.settle({})
        return True

    def _notify(self, title: str, lines: list[str], link: str, sort: str) -> None:
        # The link goes first, as some services cut a message short.
        title, body = f"Grayzone: {title}", "\n".join([link, *lines])
        if self._show:
            self._show({"title": title, "body": body})
        elif self._service:
            form = "markdown" if _reads_markdown(self._service) else "text"
            if form == "markdown":
                # From text, Apprise would escape the link too. The lines are inert as they are.
                body = "\n\n".join([f"[Open in Grayzone]({link})", *lines])
            with self._service.notify(
                body, title, sort, body_format=form, timeout=_TIMEOUT_SECONDS
            ) as result:
                if not result:
                    status = re.search(r"error=(\d{3})\b", " ".join(map(str, result.logs())))
                    cause = f"HTTP {status[1]}" if status else "Apprise could not deliver it"
                    raise DeliveryFailed(cause)


def _reads_markdown(service: apprise.Apprise) -> bool:
    (plugin,) = service
    forms = plugin.notify_format
    return bool((forms[0] if isinstance(forms, tuple) else forms) == "markdown")


def _rank(kind: Kind) -> int:
    _, _, severity = kind
    return SEVERITIES.index(severity or "medium")


def _service(config: NotifyConfig) -> apprise.Apprise:
    # Apprise's own icons would be fetched from GitHub by whoever reads a message.
    asset = apprise.AppriseAsset(
        app_id="Grayzone",
        app_desc="Grayzone",
        image_url_mask="",
        image_url_logo="",
        interpret_emojis=False,
        http_redirects=False,
    )
    service = apprise.Apprise(asset=asset)
    if not service.add(config.url or secret_in(config.url_env or "")) or len(service) != 1:
        place = f"The variable {config.url_env}" if config.url_env else "`url`"
        raise InputError(f"{place} must hold one URL that Apprise knows, such as slack://….")
    return service
