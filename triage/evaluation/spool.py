"""Keeps what was read from a large file on disk, so that it is neither held nor parsed twice."""

import weakref
from array import array
from tempfile import TemporaryFile
from typing import Any

import orjson


class Spool:
    """A list of JSON values in a private, nameless file. Fill it before reading from it."""

    def __init__(self) -> None:
        self._file = TemporaryFile(buffering=1 << 16)  # noqa: SIM115
        self._starts = array("q", [0])
        weakref.finalize(self, self._file.close)

    def append(self, value: Any) -> None:
        self._starts.append(self._starts[-1] + self._file.write(orjson.dumps(value)))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, place: int) -> Any:
        start = self._file.seek(self._starts[place])
        return orjson.loads(self._file.read(self._starts[place + 1] - start))
