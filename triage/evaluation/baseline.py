"""A baseline file: each case's outcome, so that a fresh CI runner needs no database."""

import json
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from triage.domain.config import explain
from triage.domain.errors import InputError
from triage.evaluation.comparison import Outcomes

_Flag = Literal[-1, 0, 1]


class _Case(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str
    verdict: str | None
    said: list[str]
    enough: list[str] | None = None
    flip: _Flag = -1
    split: _Flag = -1
    wrong: _Flag = -1
    missed: _Flag = -1
    failed: _Flag = -1


class _Baseline(BaseModel):
    model_config = ConfigDict(defer_build=True)

    outcomes: list[_Case] = Field(min_length=1)


def by_case(outcomes: Outcomes) -> list[dict[str, Any]]:
    return [dict(zip(outcomes, row, strict=True)) for row in zip(*outcomes.values(), strict=True)]


def baseline_file(outcomes: Outcomes) -> bytes:
    """A line for each case, so that a change to it can be reviewed. It has no case's content."""
    return b'{"outcomes": [\n%b\n]}\n' % b",\n".join(map(orjson.dumps, by_case(outcomes)))


def read_baseline(path: Path) -> Outcomes:
    """An evaluation's whole JSON will do too."""
    try:
        cases = _Baseline.model_validate(json.loads(path.read_bytes())).outcomes
    except (ValueError, RecursionError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{path}: not a baseline ({cause}). Make one with --baseline.") from None
    names = {name for case in cases for name in case.model_fields_set}
    return {name: [getattr(case, name) for case in cases] for name in names}
