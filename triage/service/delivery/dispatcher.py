"""Keeps each destination going in a thread of its own, so that a dead one delays no other."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any

from filelock import FileLock, Timeout

from triage.committee.secrets import mask_text
from triage.domain.destination_config import (
    Destination,
    NotifyConfig,
    WebhookConfig,
    WriteBackConfig,
)
from triage.domain.errors import InputError, TriageError
from triage.domain.wording import counted
from triage.service.delivery.http import DeliveryFailed, DryHttp, Http
from triage.service.delivery.outbox import DryOutbox, Outbox, Sender
from triage.service.delivery.webhook import Webhook
from triage.service.delivery.write_back import WriteBack
from triage.service.live import Live
from triage.store.tables import deliveries
from triage.workspace import Workspace
lazy from triage.service.delivery.notifications import Notifications

log = logging.getLogger(__name__)

_TICK_SECONDS, _LONGEST_BACKOFF = 0.25, 30


@contextmanager
def opened_sender(
    workspace: Workspace, own: Destination, show: Callable[[dict[str, Any]], None] | None = None
) -> Iterator[tuple[Sender, Outbox]]:
    """With `show`, it is a dry run, which sends nothing and stores nothing."""
    outbox = (DryOutbox if show else Outbox)(workspace.database, own.name)
    with closing(DryHttp(show) if show else Http()) as http:
        try:
            sender = _sender(workspace, own, outbox, http)
        except InputError as error:
            raise InputError(f"The destination {own.name}: {error}") from None
        yield sender, outbox


def _sender(workspace: Workspace, own: Destination, outbox: Outbox, http: Http) -> Sender:
    if isinstance(own, WebhookConfig):
        return Webhook(own, outbox, http)
    if isinstance(own, WriteBackConfig):
        return WriteBack(own, workspace.config, outbox, http)
    assert isinstance(own, NotifyConfig)

    return Notifications(own, workspace.config, outbox, http)


def sending_lock(workspace: Workspace, own: Destination) -> FileLock:
    """Held by the one process that sends to it. A kill frees it."""
    return FileLock(workspace.folder / f"send-{own.name}.lock", timeout=0, mode=0o600)


def problem_with(own: Destination, error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    cause = error if isinstance(error, TriageError) else type(error).__name__
    refused = isinstance(error, DeliveryFailed) and error.status in (401, 403)
    hint = " Its token may have expired, or lack a right." if refused else ""
    return f"The destination {own.name} failed ({cause}).{hint} What it is owed is kept."


def print_owed(
    workspace: Workspace, own: Destination, show: Callable[[dict[str, Any]], None]
) -> None:
    with opened_sender(workspace, own, lambda r: show({"destination": own.name, **r})) as (dry, _):
        while dry.send(at_once=True):
            pass


def send_owed(workspace: Workspace, chosen: Sequence[Destination]) -> list[str]:
    """Once, to all side by side. Returns the problems."""

    def send(own: Destination) -> str | None:
        try:
            with sending_lock(workspace, own), opened_sender(workspace, own) as (sender, outbox):
                try:
                    while sender.send(at_once=True):
                        pass
                except TriageError as error:
                    outbox.report(problem_with(own, error))
                    return outbox.problem
                if left := outbox.owed(deliveries.c.tries > 0):
                    return f"The destination {own.name} has not taken {counted(len(left), 'case')}."
                outbox.report(None)
        except Timeout:
            return f"Another process, such as `serve`, is sending to {own.name}."
        except InputError as error:
            return str(error)
        return None

    workspace.recall()
    with ThreadPoolExecutor(len(chosen)) as pool:
        return [problem for problem in pool.map(send, chosen) if problem]


class Dispatcher:
    def __init__(self, live: Live) -> None:
        """A missing secret or a wrong address stops the start, not the first attack."""
        self._live, self._stopped = live, threading.Event()
        self._threads: dict[str, threading.Thread] = {}
        for own in (workspace := live.workspace()).config.destinations:
            with opened_sender(workspace, own):
                # The scanner compiles its rules on first use, for which no attack should wait.
                mask_text("A text that is long enough to be scanned.")

    def attend(self) -> None:
        """Call it now and then: it starts the destinations that are new in the config."""
        for own in self._live.workspace().config.destinations:
            if own.name not in self._threads or not self._threads[own.name].is_alive():
                thread = threading.Thread(target=self._serve, args=(own.name,), daemon=True)
                self._threads[own.name] = thread
                thread.start()

    def close(self) -> None:
        self._stopped.set()

    def _serve(self, name: str) -> None:
        """Until the config changes. `attend` then starts it again."""
        with suppress(Timeout, TriageError, OSError):
            workspace = self._live.workspace()
            for own in (d for d in workspace.config.destinations if d.name == name):
                with sending_lock(workspace, own):
                    try:
                        with opened_sender(workspace, own) as (sender, outbox):
                            self._keep_sending(workspace, own, sender, outbox)
                    except InputError as error:
                        _report(Outbox(workspace.database, name), problem_with(own, error))

    def _keep_sending(
        self, workspace: Workspace, own: Destination, sender: Sender, outbox: Outbox
    ) -> None:
        wait, backoff = 0.0, _TICK_SECONDS
        while self._rest(workspace, wait):
            try:
                wait = 0 if sender.send() else _TICK_SECONDS
                if not wait:
                    backoff = _TICK_SECONDS
                elif outbox.problem and not outbox.owed(limit=1):
                    outbox.report(None)
            except Exception as error:
                _report(outbox, problem_with(own, error))
                backoff = min(2 * backoff, _LONGEST_BACKOFF)
                wait = max(backoff, getattr(error, "retry_after", 0))

    def _rest(self, workspace: Workspace, seconds: float) -> bool:
        """False as soon as it must stop, so that a mended address need not wait out a backoff."""
        while not self._stopped.wait(min(seconds, 1)) and self._live.workspace() is workspace:
            if (seconds := seconds - 1) <= 0:
                return True
        return False


def _report(outbox: Outbox, problem: str) -> None:
    # If the database is what failed, only the log can be told.
    is_news = True
    with suppress(TriageError):
        is_news = outbox.report(problem)
    if is_news:
        log.error("%s", problem)
