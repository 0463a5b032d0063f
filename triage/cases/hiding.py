"""Keeps anyone's earlier verdict out of a case, so that no model or memory can copy it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from triage.cases.paths import JSON_STARTS, decoded
from triage.cases.record import MAX_DEPTH
from triage.cases.sources import Sources, first_fit
from triage.cases.verdict_fields import Sort, Suspect, is_grant, suspect
from triage.domain.errors import InputError
from triage.domain.fields import Field, flatten, path_name
from triage.domain.source import Source
from triage.domain.task import Task

_PLAIN = frozenset((int, float, bool, type(None)))


@cache
def _under(paths: Iterable[str], anywhere: bool = False) -> re.Pattern[str]:
    """Matches these paths, and all below them. From the top, `rule_level` is `rule.level` too."""
    globs = "|".join(re.escape(path).replace(r"\*", "[^.]*") for path in paths)
    start, globs = (r"(?:^|\.)", globs) if anywhere else ("^", globs.replace(r"\.", r"\.?"))
    return re.compile(rf"{start}(?:{globs})(?:\.|$)" if globs else "(?!)")


@dataclass(frozen=True, eq=False)
class _Place:
    source: Source
    path: str
    """From the top of the record."""
    steps: tuple[str, ...]
    """From the top of the source's alert, which may be inside another."""


class _Plan(NamedTuple):
    """What the names alone say about an object. Most records repeat a few sets of names."""

    products: list[Source]
    places: dict[str, _Place]
    hidden: list[str]
    suspects: list[tuple[str, Suspect]]


class _Planner:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        # One product's alert often travels inside another's.
        everywhere = tuple(path for source in sources.products for path in source.hide_anywhere)
        self._anywhere = _under(everywhere, anywhere=True)
        self.place = lru_cache(maxsize=1 << 14)(_Place)
        self.plan = lru_cache(maxsize=1 << 12)(self._plan)

    def _plan(self, above: _Place, keys: tuple[str, ...]) -> _Plan:
        source, plain = above.source, not above.source.recognise
        plan = _Plan(self._sources.candidates(keys) if above.steps else [], {}, [], [])
        for key in keys:
            steps = (*above.steps, *key.split("."))
            plan.places[key] = self.place(source, f"{above.path}.{key}".lstrip("."), steps)
            path = ".".join(map(path_name, steps)).strip(".")
            if _under(source.keep).search(path):
                continue
            if (
                _under(source.hide).search(path)
                or (not plain and _under(source.label).search(path))
                or self._anywhere.search(path)
            ):
                plan.hidden.append(key)
            elif (found := _suspect(steps, len(above.steps), plain)) and not is_grant(key, keys):
                plan.suspects.append((key, found))
        return plan


def _suspect(steps: tuple[str, ...], known: int, plain: bool) -> Suspect | None:
    """A flattened column such as `triage.outcome` is judged as its nested form would be."""
    found = None
    for end in range(known + 1, len(steps) + 1):
        if (found := suspect(steps[:end], plain)) and found.role in ("workflow", "note"):
            break
    return found


_planner_of = lru_cache(maxsize=8)(_Planner)


class Hider:
    def __init__(self, sources: Sources, task: Task) -> None:
        planner = _planner_of(sources)
        self._plan, self._place, self._task = planner.plan, planner.place, task

    def split(self, record: dict[str, Any], source: Source) -> tuple[dict[str, Any], list[Field]]:
        """A copy of the evidence, and the doubtful fields. Verdicts and workflow are in neither."""
        doubtful: list[Field] = []
        return self._object(record, self._place(source, "", ()), doubtful, 1), doubtful

    def _object(
        self, record: dict[str, Any], place: _Place, doubtful: list[Field], depth: int
    ) -> dict[str, Any]:
        products, places, hidden, suspects = self._plan(place, tuple(record))
        if products and (inner := first_fit(products, record)):
            # A part can look like another export: Sentinel's `properties` is like its table.
            record = {key: value for key, value in record.items() if key not in hidden}
            return self._object(record, self._place(inner, place.path, ()), doubtful, depth)
        if depth > MAX_DEPTH:
            raise InputError(f"nested more than {MAX_DEPTH} levels deep")
        kept = record.copy()
        for key in hidden:
            del kept[key]
        if suspects:
            self._sort(kept, suspects, places, doubtful)
        for key, value in kept.items():
            # Most values are plain text, and a call for each would double the time.
            if type(value) is str and value[:2] not in JSON_STARTS:
                continue
            if type(value) is dict:
                kept[key] = self._object(value, places[key], doubtful, depth + 1)
            elif type(value) not in _PLAIN:
                kept[key] = self._value(value, places[key], doubtful, depth + 1)
        return kept

    def _value(self, value: Any, place: _Place, doubtful: list[Field], depth: int) -> Any:
        if isinstance(value, str):
            value = decoded(value)
        if not isinstance(value, list):
            return self._object(value, place, doubtful, depth) if isinstance(value, dict) else value
        if depth > MAX_DEPTH:
            raise InputError(f"nested more than {MAX_DEPTH} levels deep")
        items = []
        for item in value:
            plain = type(item) is str and item[:2] not in JSON_STARTS
            items.append(item if plain else self._value(item, place, doubtful, depth + 1))
        return items

    def _sort(
        self,
        kept: dict[str, Any],
        suspects: list[tuple[str, Suspect]],
        places: dict[str, _Place],
        doubtful: list[Field],
    ) -> None:
        """Takes what is not evidence out of `kept`."""
        taken: list[tuple[Sort, str, Any]] = []
        for key, field in suspects:
            value = decoded(kept[key]) if isinstance(kept[key], str) else kept[key]
            if type(value) is str and field.sort(value, self._task) == "evidence":
                continue
            whole = field.role in ("workflow", "note")
            listed = isinstance(value, list) and not whole
            evidence = []
            for item in value if listed else [value]:
                # An object's fields are sorted when the walk reaches them.
                inside = isinstance(item, dict | list) and not whole
                if inside or (sort := field.sort(item, self._task)) == "evidence":
                    evidence.append(item)
                else:
                    taken.append((sort, key, item))
            if not evidence and (value or not listed):
                del kept[key]
            elif listed:
                kept[key] = evidence
        judged = "verdict" in map(itemgetter(0), taken)
        for sort, key, item in taken:
            if sort == "doubtful" or (sort == "remark" and not judged):
                flatten(item, places[key].path, doubtful)
