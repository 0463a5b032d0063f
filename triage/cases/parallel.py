"""Makes the cases of a large file in other processes, while this one stores them."""

import gc
import multiprocessing
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, islice
from typing import Any

lazy import loky  # type: ignore[import-untyped]

from triage.cases.case_maker import CaseMaker, Setup
from triage.cases.items import Incoming, Item
from triage.cases.record import Piece
from triage.cases.survey import Survey
from triage.domain.errors import TriageError

# Storing keeps up with no more.
_MAX_WORKERS = 3
_AHEAD = 6
_maker: CaseMaker


class _OrderNeeded(Exception):
    """Only the process that has the file can search it for the order of day and month."""


def make_cases(
    first: list[Piece], chunks: Iterator[list[Piece]], here: CaseMaker, setup: Setup, survey: Survey
) -> Iterator[Item]:
    """In order, with few chunks under way at a time, so that memory stays flat.

    The `first` pieces are read here while the other processes start.
    """
    # Unlike the standard library's pool, loky neither forks nor runs the user's script again.
    workers = min(loky.cpu_count(), _MAX_WORKERS)
    if workers == 1 or multiprocessing.current_process().daemon:
        yield from here.items(chain(first, chain.from_iterable(chunks)))
        return
    waiting: deque[tuple[list[Piece], Future[list[Item]]]] = deque()
    start = (setup, survey.records)

    def oldest() -> Iterable[Item]:
        chunk, future = waiting.popleft()
        try:
            return future.result()
        except _OrderNeeded:
            return here.items(chunk)

    try:
        with loky.ProcessPoolExecutor(workers, initializer=_start, initargs=start) as pool:
            sent = ((chunk, pool.submit(_make, chunk)) for chunk in chunks)
            waiting.extend(islice(sent, _AHEAD * workers))
            yield from here.items(first)
            while waiting:
                waiting.extend(islice(sent, 1))
                yield from oldest()
    except loky.BrokenProcessPool as error:
        raise TriageError(
            "A process that was reading the file stopped, perhaps for lack of memory. Add the "
            "file again: what was stored will count as duplicates."
        ) from error


def _start(setup: Setup, surveyed: list[dict[str, Any]]) -> None:
    def day_first() -> bool:
        if setup.hints.day_first is None:
            raise _OrderNeeded
        return setup.hints.day_first

    global _maker
    _maker = CaseMaker(setup, Survey(surveyed), day_first)
    # Records hold no cycles, so looking for them often is wasted.
    gc.set_threshold(100_000)


def _make(chunk: list[Piece]) -> list[Item]:
    return [item.packed() if isinstance(item, Incoming) else item for item in _maker.items(chunk)]
