"""A file's records as they stand, with no guess at which of them only wrap others."""

from collections.abc import Iterator

from triage.cases.json_records import parse_line
from triage.cases.record import Line, Record, Rejection
from triage.cases.records import Input, read_pieces
from triage.domain.errors import InputError


def plain_records(given: Input) -> Iterator[Record]:
    """Any fault stops it."""
    for piece in read_pieces(given):
        for record in parse_line(piece) if isinstance(piece, Line) else [piece]:
            if isinstance(record, Rejection):
                raise InputError(str(record))
            yield record
