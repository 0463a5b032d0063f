import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from triage import Workspace
from triage.cases.records import Record, read_records

TRIAGE = str(Path(sys.executable).with_name("triage"))
Records = list[dict[str, Any]]


def records(folder: Path, name: str) -> Records:
    (path,) = folder.glob(f"{name}.*")
    return [record.values for record in read_records(path) if isinstance(record, Record)]


def truth_of(folder: Path) -> dict[str, str]:
    return {row["id"]: row["verdict"] for row in records(folder, "truth")}


def write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


@contextmanager
def scratch(config: str = "") -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        (Path(folder) / "triage.toml").write_text(config)
        yield Path(folder)


@contextmanager
def fresh(config: str = "") -> Iterator[Workspace]:
    with scratch(config) as folder, closing(Workspace(folder)) as workspace:
        yield workspace


@dataclass(frozen=True)
class Timed:
    output: str
    seconds: float
    megabytes: float


def timed(command: Sequence[object], folder: Path | None = None, **variables: str) -> Timed:
    """A whole process: its output, wall time and peak memory."""
    with TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            cwd=folder,
            env=os.environ | variables,
        )
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{output[-2000:]}{errors.read()[-2000:]}")
    return Timed(output, seconds, usage.ru_maxrss / 1024)


def triage(folder: Path, *arguments: object) -> Timed:
    return timed([TRIAGE, "--workspace", folder, *arguments])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command: Sequence[object], port: int | None = None) -> Iterator[None]:
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            while port and process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield
        finally:
            process.kill()
