"""The rows of the organisation's lists that a case names."""

from collections.abc import Iterable, Iterator
from itertools import islice

from memory.lists import Lists
from memory.noise import is_noise
from triage.domain.fields import Field
from triage.pipeline.entities import entities

MAX_ROWS, _MAX_CELL_CHARS = 20, 200


def context_of(fields: Iterable[Field], lists: Lists) -> list[str]:
    """A line for each. It names the field, as anyone can write a trusted name into some fields."""
    if not lists:
        return []
    found: dict[tuple[str, int], str] = {}
    # Fields that are the very name go before those that only mention it.
    for path, name in sorted(_names(fields), key=lambda field: field[0].endswith(" mentions")):
        for title, listed in lists.items():
            for row in listed.find(name, listed.keys)[:MAX_ROWS]:
                if (title, row) not in found and not is_noise(path.rpartition(" ")[0], name):
                    cells = zip(listed.columns, listed.rows[row], strict=True)
                    told = "; ".join(f"{h}: {c[:_MAX_CELL_CHARS]}" for h, c in cells if c)
                    found[title, row] = f"{path} {name}, which is in {title} ({told})"
    more = [f"and {len(found) - MAX_ROWS} more rows"] * (len(found) > MAX_ROWS)
    return [*islice(found.values(), MAX_ROWS), *more]


def _names(fields: Iterable[Field]) -> Iterator[Field]:
    for path, value in fields:
        yield f"{path} is", (whole := value.strip().lower())
        for entity in entities([(path, value)], {}):
            if (name := entity.partition(" ")[2]) != whole:
                yield f"{path} mentions", name
