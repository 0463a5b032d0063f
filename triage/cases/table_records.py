"""Records from tables as people save them: any usual delimiter, titles above, empty rows, XLSX."""

import csv
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO

lazy from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from triage.cases.paths import EMPTY_CELL
from triage.cases.record import HEAD_LINES, MAX_DOCUMENT_CHARS, MAX_RECORD_CHARS, Record, Rejection
from triage.domain.errors import InputError

_DELIMITERS = ",;\t|"
_HEADING = re.compile(r'\s*|(?=.*\w)[^"\n\t;|]+')
_NAME = re.compile(r"(?:[^\W\d]|@)[\w.@/-]*(?: [\w\[\]()]+){0,2}")
_USUAL_HEADINGS = {"id", "title", "text", "time", "timestamp"}

_NO_RECORD = re.compile(
    r"(?:grand |sub)?totals?:?(?:\t[\d.,]+)+|(?:(?:-|[\[(][\w%/]{1,10}[\])])(?:\t|$))+",
    re.IGNORECASE,
)

_MARK = re.compile(r"sep=.?|```\w*")
_DIGITS = re.compile(r"\d+")

_Rows = Iterator[tuple[str, list[str]] | Rejection]


def read_table(name: str, head: list[str], lines: Iterable[str]) -> Iterator[Record | Rejection]:
    csv.field_size_limit(MAX_RECORD_CHARS)
    try:
        delimiter, above = _layout(head)
    except csv.Error as error:
        raise InputError(f"{name}: {error}") from None
    return _rows(_split(name, lines, delimiter), above)


def has_header(head: list[str]) -> bool:
    """Whether lines are a table. Prose has commas too, but its parts do not look like names."""
    try:
        delimiter, above = _layout(head)
        rows = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        filled = [[cell.strip() for cell in row] for row in rows if any(map(str.strip, row))]
    except csv.Error:
        return False
    header = filled[above] if filled else []
    if any(cell.lower() in _USUAL_HEADINGS for cell in header):
        return True
    return (
        len(header) > 1
        and all(_NAME.fullmatch(cell) for cell in header if cell)
        and (delimiter != "," or any(" " not in cell for cell in header if cell))
    )


def _split(name: str, lines: Iterable[str], delimiter: str) -> _Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        first = reader.line_num + 1
        try:
            yield f"{name}, line {first}", next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            lost = (
                f"line {first}"
                if reader.line_num == first
                else f"lines {first} to {reader.line_num}"
            )
            yield Rejection(f"{name}, {lost}", f"a quote is not closed properly ({error})")


def read_workbook(path: str, file: BinaryIO) -> Iterator[Record | Rejection]:
    """Each visible sheet, read as the table that saving it as CSV would give."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_DOCUMENT_CHARS:
                raise InputError(
                    f"{path}: over {MAX_DOCUMENT_CHARS >> 20} MB unpacked. Save it as CSV."
                )
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        shown = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in shown
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a workbook that can be read ({error})") from None
    for name, rows in sheets.items():
        cells = ([_cell_text(cell) for cell in row] for row in rows)
        head = list(islice(cells, HEAD_LINES))
        above = _rows_above_header([row for row in head if any(map(str.strip, row))])
        numbered = enumerate(chain(head, cells), 1)
        yield from _rows(((f"{path}, sheet {name}, row {n}", row) for n, row in numbered), above)


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _rows(rows: _Rows, above: int) -> Iterator[Record | Rejection]:
    header: list[str] = []
    names: tuple[str, ...] = ()
    unchecked = ""
    for row in rows:
        if isinstance(row, Rejection):
            yield row
            continue
        place, cells = row[0], [cell.strip() for cell in row[1]]
        if not any(cells) or cells == header:
            continue
        if not header:
            if above <= 0 and not _is_mark(cells):
                header, unchecked = cells, place
                # Cells under no heading have their place as a name, unless they only number rows.
                names = tuple(key or f"column {n}" for n, key in enumerate(header, 1))
            above -= 1
            continue
        if unchecked:
            _check_header(unchecked, header, cells)
            unchecked = ""
        if any(cells[len(header) :]):
            cause = f"{len(cells)} cells under {len(header)} headings; put quotes around text"
            yield Rejection(place, cause)
        elif _NO_RECORD.fullmatch("\t".join(filter(None, cells))):
            yield Rejection(place, "a row of totals or units is no record; delete it")
        elif not _is_mark(cells):
            numbered = not header[0] and cells[0].isdecimal()
            pairs = islice(zip(names, cells, strict=False), int(numbered), None)
            filled = {key: cell for key, cell in pairs if cell not in ("", EMPTY_CELL)}
            yield Record(place, filled, headings=names)


def _is_mark(cells: list[str]) -> bool:
    """Excel's note of the delimiter, or the fence around a table that was pasted from a chat."""
    return bool(_MARK.fullmatch(cells[0])) and not any(cells[1:])


def _layout(head: list[str]) -> tuple[str, int]:
    """The delimiter, and how many filled rows stand above the header."""
    layouts = []
    for delimiter in _DELIMITERS:
        rows = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        filled = [row for row in rows if any(map(str.strip, row))]
        width, above = _usual_width(filled), _rows_above_header(filled)
        fits = width > 1 and len(filled[above]) >= width
        headings = fits and all(map(_HEADING.fullmatch, filled[above]))
        agreeing = sum(len(row) == width for row in filled)
        layouts.append(((fits, headings, agreeing - above, width), delimiter, above))
    (fits, *_), delimiter, above = max(layouts, key=lambda layout: layout[0])
    return (delimiter, above) if fits else (",", 0)


def _usual_width(rows: list[list[str]]) -> int:
    """Among equally common widths, that of the earliest row which is not a mere title."""
    widths = [len(row) for row in rows]
    return max(sorted(widths, key=lambda width: width == 1), key=widths.count, default=0)


def _rows_above_header(rows: list[list[str]]) -> int:
    """The header is the first row that names over half of the columns in use."""
    width = _usual_width(rows)
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    fullest = max((n for n, row in zip(filled, rows, strict=True) if len(row) == width), default=0)
    for place, row in enumerate(rows):
        if (
            2 * filled[place] > fullest
            and len(row) >= fullest
            and not row[0].startswith(("sep=", "# "))
        ):
            return place
    return 0


def _check_header(place: str, header: list[str], below: list[str]) -> None:
    # A record that was taken for the header would vanish. A value like the next gives it away.
    usual = not _USUAL_HEADINGS.isdisjoint(map(str.lower, header))
    for heading, cell in zip(header, below, strict=False) if header[1:] else ():
        telling = _DIGITS.search(heading) or (heading and not usual)
        if telling and _DIGITS.sub("0", heading) == _DIGITS.sub("0", cell):
            raise InputError(
                f"{place}: this row is no header, as {heading[:40]!r} is like the value below it. "
                "Put a heading over every column."
            )
    for heading in header:
        if heading and header.count(heading) > 1:
            raise InputError(f"{place}: two columns are headed {heading!r}. Rename one.")
