"""promptfoo's results, as JSON or JSON Lines. A run is one repeat of one test."""

from typing import Any

import orjson

from memory.digest import digest
from triage.committee.member import amount
from triage.committee.messages import decoded, first_of, steps_in
from triage.committee.traces import told_in
from triage.evaluation.logs.runs import LoggedRun, name_in, value_at, whole_answer

_ASSERTION_FAILED = 1
_CACHED = "promptfoo answered some runs from its cache, where they cannot flip. Use --no-cache."


def is_promptfoo_result(record: dict[str, Any]) -> bool:
    return "success" in record and "provider" in record and "vars" in record


def promptfoo_run(place: str, result: dict[str, Any]) -> LoggedRun:
    response, test = result.get("response") or {}, result.get("testCase") or {}
    # Each repeat has a `testIdx` of its own, so a test is known by its variables.
    variables = first_of(test, "vars") or result["vars"] or {}
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    key = digest(orjson.dumps(variables, option=orjson.OPT_SORT_KEYS).decode())[:8]
    named = first_of(variables, "id", "case_id") or value_at(test, "metadata.id")
    output, usage = response.get("output"), response.get("tokenUsage")
    steps, url = told_in(response.get("metadata"))
    if calls := value_at(response, "metadata.toolCalls"):
        steps = steps or steps_in(calls)
    if steps is None:
        steps, url = told_in(decoded(output))
    # `error` also holds the reason why an assertion failed.
    graded = result.get("failureReason") == _ASSERTION_FAILED or result.get("gradingResult")
    error = response.get("error") or (None if graded else result.get("error"))
    milliseconds = amount(result.get("latencyMs"))
    checked = test.get("assert") or value_at(result, "gradingResult.componentResults")
    return LoggedRun(
        place,
        result,
        name_in(named or test.get("description") or key),
        key,
        name_in(value_at(result, "provider.label") or value_at(result, "provider.id")),
        name_in(value_at(result, "prompt.label"))[:60] + f" #{result.get('promptIdx')}",
        input=variables or value_at(result, "prompt.raw"),
        answer=whole_answer(output, response.get("finishReason")),
        # With no assertion, every run succeeds.
        score=result["success"] if checked else None,
        passed=bool(result["success"]) if checked else None,
        error=error and name_in(error),
        steps=steps,
        url=url,
        spending={
            "input_tokens": amount(first_of(usage, "prompt")),
            "output_tokens": amount(first_of(usage, "completion")),
            # It writes 0 where it knows no price.
            "cost": amount(response.get("cost"), result.get("cost") or None),
            "seconds": None if milliseconds is None else milliseconds / 1000,
        },
        caveat=_CACHED if response.get("cached") else None,
    )
