"""Fields as the lines of a prompt: runs of repeats are counted, and any cut is visible."""

import re
from collections import Counter
from collections.abc import Sequence

from triage.domain.fields import Field

_LEAST_VALUE_CHARS = 60
_TELLING_NAME = re.compile(
    r"title|desc|user|account|host|command|cmd|process|image|path|file|url|ip$|addr|status|result"
    r"|outcome|action|message|log|text",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"[\n\r\v\f\x85\u2028\u2029]+")
_PLACE = re.compile(r"\[[\d-]+\]")
# The place in a path's third, second and first list: inner lists are folded before outer ones.
_PLACES = [re.compile(rf"((?:[^\[]*\[){{{n}}})(\d{{1,9}})(\].*)", re.DOTALL) for n in (3, 2, 1)]


def folded(fields: Sequence[Field]) -> list[Field]:
    """Numbered fields, with one line for a value that neighbouring items share. Nothing is lost.

    `attempts[1-500].result: failure (500 times)`
    """
    for pattern in _PLACES:
        runs: list[tuple[str, list[int], str, str]] = []
        latest: dict[tuple[str, str, str], list[int]] = {}
        for path, value in fields:
            if "[" not in path or not (parts := pattern.match(path)):
                runs.append((path, [], "", value))
                continue
            head, place, tail = parts[1], int(parts[2]), parts[3]
            if (places := latest.get((head, tail, value))) and places[-1] == place - 1:
                places.append(place)
            else:
                places = latest[head, tail, value] = [place]
                runs.append((head, places, tail, value))
        fields = [
            (f"{head}{places[0]}-{places[-1]}{tail}", f"{value} ({len(places)} times)")
            if len(places) > 1
            else (f"{head}{places[0]}{tail}" if places else head, value)
            for head, places, tail, value in runs
        ]
    return list(fields)


def fit(fields: Sequence[Field], max_chars: int) -> tuple[str, bool]:
    """The fields as lines within `max_chars`, and whether anything had to be cut.

    Long values lose their middle first. Then fields go: bookkeeping, and the tails of long lists.
    """
    fields = [(_indented(path), _indented(value)) for path, value in folded(fields)]
    if len(whole := "\n".join(f"{path}: {value}" for path, value in fields)) <= max_chars:
        return whole, False

    def lines(kept: Sequence[Field], cap: int) -> str:
        return "\n".join(f"{path}: {_cut(value, cap)}" for path, value in kept)

    room, places = max_chars - _LEAST_VALUE_CHARS, []
    for place in _by_importance(fields):
        if (room := room - len(lines([fields[place]], _LEAST_VALUE_CHARS)) - 1) < 0:
            break
        places.append(place)
    kept = [fields[place] for place in sorted(places)]
    note = f"\n[{len(fields) - len(kept)} more fields left out]" if len(kept) < len(fields) else ""
    low, high = _LEAST_VALUE_CHARS, max_chars
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (
            (middle, high) if len(lines(kept, middle) + note) <= max_chars else (low, middle - 1)
        )
    return lines(kept, low) + note, True


def _indented(text: str) -> str:
    """So that a line within a value cannot pass for another field."""
    return _LINE_BREAK.sub(r"\g<0>  ", text)


def _by_importance(fields: Sequence[Field]) -> list[int]:
    """In a list, a value not yet seen comes before any repeat: the one success among failures."""
    repeats: Counter[Field] = Counter()
    variety: Counter[str] = Counter()
    ranks = []
    for path, value in fields:
        column = _PLACE.sub("", path)
        repeats[column, value] += 1
        variety[column] += repeats[column, value] == 1
        dull = not _TELLING_NAME.search(column.rpartition(".")[2])
        ranks.append((repeats[column, value], variety[column], dull))
    return sorted(range(len(fields)), key=ranks.__getitem__)


def _cut(value: str, cap: int) -> str:
    if len(value) <= cap + 30:
        return value
    return f"{value[: cap - cap // 3]} [{len(value) - cap} characters cut] {value[-(cap // 3) :]}"
