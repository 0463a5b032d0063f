"""Reads files, folders and lists of records as cases, and accounts for every record."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from triage.cases.case_maker import CaseMaker, Setup
from triage.cases.items import PARTS, Hints, Incoming, Item, Packed, Skipped, id_apart
from triage.cases.parallel import make_cases
from triage.cases.paths import values_at
from triage.cases.record import Line, Piece, Record, Rejection
from triage.cases.records import Input, Upload, files_in, name_of, read_pieces
from triage.cases.rereading import Rereader
from triage.cases.sources import sources_of
from triage.cases.survey import Survey
from triage.domain.config import Config
from triage.domain.errors import InputError
from triage.domain.fields import Field, path_name

__all__ = ["Hints", "Incoming", "Item", "Reader", "Skipped"]

_SURVEYED = 200
_CHUNK, _CHUNK_CHARS = 500, 1 << 20
# Other processes take as long to start as this many chunks take to read.
_CHUNKS_READ_HERE = 20


class Reader:
    def __init__(
        self,
        config: Config,
        source: str | None = None,
        labels: bool = False,
        hints: Hints | None = None,
    ) -> None:
        """`source` replaces the name of the product. With `labels`, dispositions are read too."""
        self._setup = Setup(config.task, config.source, source, labels, hints or Hints())

    def read(self, *inputs: Input) -> Iterator[Incoming | Skipped | Rejection]:
        """Every record's fate. Among several files, one that cannot be read is a rejection."""
        return self._each(inputs, _File.items)

    def read_to_store(self, *inputs: Input) -> Iterator[Item]:
        """As `read`, but a large file is shared among the processor's cores, and comes packed."""
        return self._each(inputs, _File.items_in_parallel)

    def read_all(self, given: Input, same_ids: bool = False) -> Iterator[Incoming]:
        """For measurements, which any fault stops: a figure from part of a file would mislead."""
        seen: dict[str, str] = {}
        for item in self.read_to_store(given):
            if isinstance(item, Rejection):
                raise InputError(str(item))
            if isinstance(item, Skipped):
                continue
            item = item.unpacked() if isinstance(item, Packed) else item
            case = item.case
            if not item.revises and seen.get(case.id, case.content_hash) != case.content_hash:
                case = replace(case, id=id_apart(case))
            if same_ids or case.id not in seen:
                seen.setdefault(case.id, case.content_hash)
                yield item._replace(case=case)
            elif seen[case.id] != case.content_hash:
                raise InputError(f"{name_of(given)}: two different cases have the id {case.id!r}")
        if not seen:
            raise InputError(f"{name_of(given)}: no cases")

    def set_aside(self, original: dict[str, Any], content: dict[str, Any]) -> list[Field]:
        """For a case stored without them: its doubtful fields, and the evidence that it lacks."""
        return self._rereader.set_aside(original, content)

    @cached_property
    def _rereader(self) -> Rereader:
        return Rereader(self._setup.task, self._setup.own_sources)

    def _each[T](
        self, inputs: Iterable[Input], read: Callable[[_File], Iterator[T]]
    ) -> Iterator[T | Rejection]:
        found = [part for given in inputs for part in files_in(given)]
        for given in found:
            try:
                yield from read(_File(given, self._setup))
            except InputError as error:
                if len(found) == 1:
                    raise
                yield _rejection(error)


class _File:
    def __init__(self, given: Input, setup: Setup) -> None:
        self._given, self._setup = given, setup
        self._chunks = _in_chunks(_as_far_as_readable(given))
        self._sources = sources_of(setup.own_sources)
        self._head = list(self._sources.open(next(self._chunks, [])))
        sample = [one for one in self._head[:_SURVEYED] if not isinstance(one, Rejection)]
        self._check_hints([record.values for _, record in sample])
        self._survey = Survey([record.values for source, record in sample if not source.recognise])
        self._day_first = cache(self._find_day_order)
        self._maker = CaseMaker(setup, self._survey, self._day_first)

    def _check_hints(self, records: list[dict[str, Any]]) -> None:
        for part, path in self._setup.hints.fields.items():
            found = any(values_at(record, path_name(path)) for record in records)
            # Labels may begin anywhere in a file.
            if records and not found and part in PARTS:
                raise InputError(
                    f"{name_of(self._given)}: its first records have no field {path!r} to take "
                    f"the {part} from. The first has {', '.join(list(records[0])[:20])}."
                )

    def items(self) -> Iterator[Incoming | Skipped | Rejection]:
        yield from self._maker.items_of(self._head)
        yield from self._maker.items(chain.from_iterable(self._chunks))

    def items_in_parallel(self) -> Iterator[Item]:
        if not isinstance(self._given, str | Path | Upload):
            yield from self.items()
            return
        yield from self._maker.items_of(self._head)
        first = [piece for chunk in islice(self._chunks, _CHUNKS_READ_HERE) for piece in chunk]
        if (following := next(self._chunks, None)) is None:
            yield from self._maker.items(first)
            return
        setup = self._setup
        if self._day_first.cache_info().currsize:
            setup = replace(setup, hints=replace(setup.hints, day_first=self._day_first()))
        rest = chain([following], self._chunks)
        yield from make_cases(first, rest, self._maker, setup, self._survey)

    def _find_day_order(self) -> bool | None:
        """Whether the day comes first, as the user says or the file's other dates show."""
        if self._setup.hints.day_first is not None:
            return self._setup.hints.day_first
        orders = self._maker.day_orders(self._head)
        is_pipe = isinstance(self._given, str | Path) and not Path(self._given).is_file()
        if not orders and not is_pipe:
            orders = self._maker.day_orders(self._sources.open(_as_far_as_readable(self._given)))
        return orders.pop() if len(orders) == 1 else None


def _as_far_as_readable(given: Input) -> Iterator[Piece]:
    """A fault after the first record costs only the rest of the file."""
    started = False
    try:
        for piece in read_pieces(given, text=True):
            started = True
            yield piece
    except InputError as error:
        if not started:
            raise
        yield _rejection(error, "; the rest was not read")


def _rejection(error: InputError, more: str = "") -> Rejection:
    place, _, cause = str(error).partition(": ")
    return Rejection(place, cause + more)


def _in_chunks(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    chunk: list[Piece] = []
    size = 0
    for piece in pieces:
        chunk.append(piece)
        if isinstance(piece, Line):
            size += len(piece.text)
        elif isinstance(piece, Record):
            size += sum(len(value) for value in piece.values.values() if isinstance(value, str))
        if len(chunk) == _CHUNK or size > _CHUNK_CHARS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
