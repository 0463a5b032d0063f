"""Runs a job in a process of its own, so that neither its CPU nor its models slow a server."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson


class Background:
    """Requests made while the job runs share one more run. `triage.service.jobs` has the jobs."""

    def __init__(self, folder: Path, job: str, delay: float = 0) -> None:
        """With a `delay`, the server can answer whoever asked before the job takes the CPU."""
        self.busy = False
        self.progress: tuple[str, int, int | None] | None = None
        self.started_at = self.progressed_at = 0.0
        self.stopped = False
        """The last job was cut off by `close`."""
        self.result: Any = None
        self.problem: str | None = None
        self._command = [sys.executable, "-P", "-m", "triage.service.jobs", str(folder), job]
        self._process: subprocess.Popen[bytes] | None = None
        self._wanted: dict[str, Any] | None = None
        self._lock, self._delay = threading.Lock(), delay

    def request(self, **options: Any) -> None:
        with self._lock:
            self._wanted = options
            if not self.busy:
                self.busy, self.started_at = True, time.time()
                self.progressed_at = self.started_at
                threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            time.sleep(self._delay if self._wanted is not None else 0)
            with self._lock:
                options, self._wanted, self.progress = self._wanted, None, None
                if options is None:
                    self.busy = False
                    return
                self.stopped, self.started_at = False, time.time()
            try:
                self._run(options)
            except OSError as error:
                self.result, self.problem = None, f"The background process failed: {error}"
            if self.stopped and self._process:
                self._process.kill()
                self._process.wait()
                self.result = self.problem = None

    def _run(self, options: dict[str, Any]) -> None:
        if self._process is None or self._process.poll() is not None:
            # One core is left to the server.
            threads = str(max((os.cpu_count() or 1) - 1, 1))
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={"OMP_NUM_THREADS": threads, **os.environ},
            )
        if self.stopped:
            return
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(orjson.dumps(options) + b"\n")
        self._process.stdin.flush()
        for line in self._process.stdout:
            sort, value = orjson.loads(line)
            if sort == "progress":
                self.progress, self.progressed_at = tuple(value), time.time()
                continue
            self.result, self.problem = (value, None) if sort == "result" else (None, value)
            return
        self.result = None
        self.problem = f"The background process ended with status {self._process.wait()}."

    def close(self) -> None:
        """Every job can be cut off at any point, and taken up again."""
        with self._lock:
            self._wanted, self.stopped = None, self.busy
        if self._process:
            with suppress(OSError):
                self._process.kill()
