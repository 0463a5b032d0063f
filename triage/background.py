import threading
from collections.abc import Callable

from triage.errors import TriageError


class Background:
    """Runs a job off the caller's thread. Requests made while it runs share one more run."""

    def __init__(self, job: Callable[[], None]) -> None:
        self.problem: str | None = None
        self._job = job
        self._lock = threading.Lock()
        self._wanted = self._running = False

    def request(self) -> None:
        with self._lock:
            self._wanted = True
            if not self._running:
                self._running = True
                threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._lock:
                self._running, self._wanted = self._wanted, False
                if not self._running:
                    return
            try:
                self._job()
                self.problem = None
            except TriageError as error:
                self.problem = str(error)
            except BaseException:
                self._running = False
                raise
