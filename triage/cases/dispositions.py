"""Sets aside anyone's earlier verdict on a case, so that no model or memory can copy it."""

import re
from functools import lru_cache
from typing import Any, Literal

import orjson

from triage.cases.fields import plain_name
from triage.task import Task, spelling

_ALWAYS = re.compile(
    r"verdict(id|s)?$|^(ground)?truth$|comments?$|^analyst|^assigne|^assignedto|^determination$"
    r"|^(closed|resolved|acknowledged)(at|by|time|date|datetime)$|^automatedtriage|^triage"
    r"|^is(malicious|benign|attack|(true|false)positive)$|workflow|^classificationreason$"
)
_AT_THE_TOP = {"label", "labels", "disposition", "notes", "note", "reviewer", "rationale"}
# These names also hold evidence (`status: 404`, `classification: Trojan`), so the value decides.
_BY_VALUE = re.compile(r"(label|class|classification|disposition|resolution|status|state|tags)$")
_WORKFLOW = {"new", "open", "closed", "resolved", "inprogress", "acknowledged", "dismissed"}
_WORKFLOW |= {"suppressed", "archived", "escalated", "reopened", "underreview", "undetermined"}
_JUDGEMENT = re.compile(r"(true|false|benign)positive|informationalexpectedactivity")
_MAX_DEPTH = 200


@lru_cache(maxsize=1 << 14)
def _treatment(key: str, top: bool) -> Literal["hide", "inspect", "keep"]:
    # A flattened column such as `alert.verdict` is judged as its nested form would be.
    names = [plain_name(part) for part in key.split(".")]
    if any(_ALWAYS.search(name) for name in names) or (top and plain_name(key) in _AT_THE_TOP):
        return "hide"
    return "inspect" if _BY_VALUE.search(names[-1]) else "keep"


def evidence_only(record: dict[str, Any], task: Task) -> dict[str, Any]:
    """A copy of the record without dispositions, workflow fields and analysts' comments."""

    def is_disposition(value: Any) -> bool:
        if not isinstance(value, str) or len(value) > 80:
            return False
        word = spelling(value)
        return word in _WORKFLOW or bool(_JUDGEMENT.match(word) or task.recognise(value))

    def clean(value: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            return None
        if isinstance(value, str):
            value = _decoded(value)
        if isinstance(value, list):
            return [clean(item, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        kept = {}
        for key, inner in value.items():
            treatment = _treatment(key, depth == 0)
            if treatment == "inspect" and isinstance(inner, list):
                inner = [item for item in inner if not is_disposition(item)]
            if treatment == "keep" or (treatment == "inspect" and not is_disposition(inner)):
                kept[key] = clean(inner, depth + 1)
        return kept

    return dict(clean(record, 0))


def _decoded(text: str) -> Any:
    """JSON held in a string, as CSV exports have it, is opened so that it is searched too."""
    if text[:2] in ('{"', "[{", '["', "{\n", "{\r", "[\n", "[\r", "{ ", "[ "):
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError:
            pass
    return text
