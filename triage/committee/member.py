"""The seam between the runner and whatever votes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from os import environ
from typing import Any, Literal, Protocol

from triage.committee.prompt import Prompt
from triage.committee.question import Question
from triage.committee.replies import Reading, failure
from triage.domain.steps import Trace


@dataclass(frozen=True)
class Answer:
    reading: Reading
    prompt: Prompt
    settings: Mapping[str, Any] = field(default_factory=dict)
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """In US dollars, if the agent says so itself."""
    trace: Trace = field(default_factory=Trace)


class CallFailed(Exception):
    """No answer came. `then` is the runner's next step.

    `adapt`: the member has changed its request, so ask again at once. `retry`: wait, and ask again.
    `skip`: this case cannot be answered. `stop`: nor can any other.
    """

    def __init__(
        self, cause: str, then: Literal["adapt", "retry", "skip", "stop"], wait: float | None = None
    ) -> None:
        super().__init__(cause)
        self.then, self.wait = then, wait


class Member(Protocol):
    destination: str | None
    """The server that cases go to, in words; None for a member that runs here."""

    async def ask(self, question: Question) -> Answer:
        """Make exactly one call, or raise `CallFailed`. The runner does all retrying."""

    async def close(self) -> None: ...


def api_key(variable: str | None) -> str | None:
    if variable is None:
        return None
    key = environ.get(variable, "").strip()
    if not key or not (key.isascii() and key.isprintable()):
        raise CallFailed(f"The variable {variable} holds no API key. Set it.", "stop")
    return key


FILTERED = "the provider's content filter refused the case"
_OUT_OF_QUOTA = ("insufficient_quota", "credit balance", "exceeded your current quota", "billing_")
_FILTER_SIGNS = re.compile(
    r"content[ _-]?(?:filter|policy|management|safety)|ResponsibleAIPolicy|moderation|guardrail"
    r"|\bflagged|usage polic|safety (?:system|filter|setting)|prohibited_content|blockReason"
    r"|(?:prompt|response|input|output) (?:was |is )?blocked|inappropriate content",
    re.IGNORECASE,
)


def is_filtered(status: int, body: str) -> bool:
    """Whether an HTTP error is the provider's objection to this prompt's content."""
    return status in (400, 403, 422, 451) and bool(_FILTER_SIGNS.search(body))


def turned_away(cause: str, prompt: Prompt, settings: Mapping[str, Any]) -> Answer:
    """A prompt that never reached the model. The error's body is left out: it quotes the case."""
    return Answer(failure(cause, refused=True), prompt, settings, 0, 0)


def http_failure(status: int, body: str, headers: Mapping[str, str], key: str | None) -> CallFailed:
    """What an HTTP error means for the runner, with the remedy where there is one."""
    text = " ".join((body.replace(key, "[key]") if key else body).split())
    said, lower = f"HTTP {status}: {text[:300]}", text.lower()
    wait = _retry_after({name.lower(): value for name, value in headers.items()}, text)
    if status == 402 or (
        any(sign in lower for sign in _OUT_OF_QUOTA) and "retry" not in lower and not wait
    ):
        return CallFailed(f"The quota is spent. Add credit, or use another key. ({said})", "stop")
    if status in (401, 403) or "api key not valid" in lower:
        # The body is left out: providers quote part of the key in it.
        remedy = "Check the key in the variable that api_key_env names."
        return CallFailed(f"The API key was refused (HTTP {status}). {remedy}", "stop")
    if status in (404, 405) or 300 <= status < 400:
        return CallFailed(f"Check the model's name and address in triage.toml. ({said})", "stop")
    if status in (408, 409, 425, 429) or status >= 500:
        return CallFailed(said, "retry", wait)
    return CallFailed(said, "skip")


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, TypeError):
        until = parsedate_to_datetime(headers["retry-after"])
        return max(0.0, (until - datetime.now(UTC)).total_seconds())
    # Gemini says it only in the body.
    delay = re.search(r"retryDelay\W{1,8}(\d+(?:\.\d+)?)s", body)
    return float(delay[1]) if delay else None


def token_count(usage: Any, *names: str) -> int | None:
    counts = (usage.get(name) for name in names) if isinstance(usage, dict) else ()
    return next((n for n in counts if isinstance(n, int) and 0 <= n < 1 << 40), None)


def token_counts(usage: Any) -> tuple[int | None, int | None]:
    return (
        token_count(usage, "input_tokens", "prompt_tokens"),
        token_count(usage, "output_tokens", "completion_tokens"),
    )


def amount(*stated: Any) -> float | None:
    """The first that is a count, a cost or a time. A CSV file has it as text."""
    for value in stated:
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            plain = _plain_number(value) if isinstance(value, str) else value
            with suppress(ValueError, OverflowError):
                if 0 <= (number := float(plain)) < 1 << 40:
                    return number
    return None


def _plain_number(text: str) -> str:
    """As a spreadsheet shows it: `$0.02`, `0,02` or `1 200`. `1,200` may be either, so is none."""
    text = "".join(text.replace("$", "").split())
    return text if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) else text.replace(",", ".")
