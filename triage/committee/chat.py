"""Chat models. The request adapts to what a provider refuses; `transports` does the sending."""

import re
from typing import Any

import orjson

from triage.committee import ollama
from triage.committee.member import (
    FILTERED,
    Answer,
    CallFailed,
    http_failure,
    is_filtered,
    token_count,
    turned_away,
)
from triage.committee.prompt import chat_prompt, reply_order
from triage.committee.question import Question
from triage.committee.replies import OUT_OF_TOKENS, Reading, failure, read_reply
from triage.committee.transports import ProviderError, open_transport
from triage.domain.member_config import MemberConfig

_TOO_LONG = re.compile(
    r"context.{0,12}(length|window|size)|(prompt|input) is too long|too many tokens|token count"
)
_NAMED_IN_REFUSAL = {
    "temperature": ("temperature",),
    "response_format": (
        "response_format",
        "json_schema",
        "json schema",
        "structured output",
        "output_format",
        "tool_choice",
        "grammar",
    ),
    "max_tokens": ("max_tokens",),
    "max_completion_tokens": ("max_completion_tokens",),
}
_LEAST_CASE_CHARS = 200


class ChatMember:
    def __init__(self, config: MemberConfig) -> None:
        self._config = config
        self._transport = open_transport(config)
        self.destination: str | None = self._transport.destination
        self._refused: set[str] = set()
        self._case_chars: dict[str, int] = {}

    async def ask(self, question: Question) -> Answer:
        allowed = self._case_chars.get(question.key, self._config.max_case_chars)
        prompt, parameters = chat_prompt(question, allowed), self._parameters(question)
        settings = {"model": self._config.model, **parameters}
        try:
            response = await self._transport.send(prompt.body, parameters)
            _raise_inner_error(response)
            ollama.raise_if_cut(self._config, response)
        except ProviderError as error:
            if is_filtered(error.status, error.body):
                return turned_away(FILTERED, prompt, settings)
            if not _is_too_long(error):
                raise self._adapt(error, parameters) from None
            shorter = min(allowed, len(prompt.body[-1]["content"])) // 2
            if shorter < _LEAST_CASE_CHARS:
                return turned_away("the case cannot be made short enough", prompt, settings)
            self._case_chars[question.key] = shorter
            raise CallFailed("the case is too long for the model", "adapt") from None
        usage = response.get("usage")
        return Answer(
            _read(response, question),
            prompt,
            settings,
            token_count(usage, "prompt_tokens"),
            token_count(usage, "completion_tokens"),
        )

    async def close(self) -> None:
        await self._transport.close()

    def _parameters(self, question: Question) -> dict[str, Any]:
        kinds = {
            "rationale": {"type": "string"},
            "verdict": {"type": "string", "enum": list(question.task.verdicts)},
            "confidence": {"type": "number"},
        }
        order = [*reply_order(question), "confidence"]
        schema = {
            "type": "object",
            "properties": {name: kinds[name] for name in order},
            "required": order,
            "additionalProperties": False,
        }
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        wanted = {
            "temperature": self._config.temperature,
            limit: self._config.max_tokens,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "vote", "strict": True, "schema": schema},
            },
        }
        allowed = {name: value for name, value in wanted.items() if name not in self._refused}
        return allowed | ollama.parameters(self._config)

    def _adapt(self, error: ProviderError, sent: dict[str, Any]) -> CallFailed:
        if error.status in (400, 422):
            for name in sent:
                if any(word in error.body.lower() for word in _NAMED_IN_REFUSAL.get(name, ())):
                    self._refused.add(name)
                    return CallFailed(f"the model refuses {name}", "adapt")
        return http_failure(error.status, error.body, error.headers, self._transport.key)


def _is_too_long(error: ProviderError) -> bool:
    return error.status == 413 or (
        error.status in (400, 422) and bool(_TOO_LONG.search(error.body.lower()))
    )


def _raise_inner_error(response: dict[str, Any]) -> None:
    """Gateways that have already answered 200 put the error in the body, or in its choice."""
    match response:
        case {"error": dict() | str() as error} | {"choices": [{"error": dict() as error}, *_]} if (
            error
        ):
            body = orjson.dumps(error).decode()
            code = str(error.get("code")) if isinstance(error, dict) else ""
            guess = 400 if is_filtered(400, body) or _TOO_LONG.search(body.lower()) else 502
            raise ProviderError(int(code) if re.fullmatch(r"[45]\d\d", code) else guess, body, {})


def _read(response: dict[str, Any], question: Question) -> Reading:
    try:
        choice = response["choices"][0]
        # Azure sends no message with a filtered reply.
        filtered = choice.get("finish_reason") in ("content_filter", "refusal")
        message = (choice.get("message") or {}) if filtered else choice["message"]
        text, refusal = message.get("content") or "", message.get("refusal")
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part.get("type") == "text")
    except LookupError, TypeError, AttributeError:
        raise CallFailed("the server's answer is not a chat completion", "retry") from None
    if refusal or filtered:
        return failure("the model refused", str(refusal or text), refused=True)
    if choice.get("finish_reason") == "error":
        return failure("the provider failed during the reply", str(text))
    if choice.get("finish_reason") in OUT_OF_TOKENS:
        return failure("the reply was cut off; raise max_tokens", str(text))
    return read_reply(str(text), question)
