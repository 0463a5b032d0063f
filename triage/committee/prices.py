"""What a call costs, in US dollars. An unknown price is None, never zero."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import orjson

from triage.domain.member_config import MemberConfig


@dataclass(frozen=True)
class Price:
    per_input_token: float
    per_output_token: float

    def of(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        if not (self.per_input_token or self.per_output_token):
            return 0.0
        if input_tokens is None or output_tokens is None:
            return None
        return input_tokens * self.per_input_token + output_tokens * self.per_output_token


def price_of(member: MemberConfig) -> Price | None:
    if member.input_price is not None and member.output_price is not None:
        return Price(member.input_price / 1e6, member.output_price / 1e6)
    if member.embedded:
        return Price(0, 0)
    if member.model is None:
        return None
    provider, _, name = member.model.partition("/")
    entry = _listed().get(member.model) or _listed().get(name, {})
    if member.model not in _listed() and entry.get("litellm_provider") != provider:
        return None
    if "input_cost_per_token" not in entry or "output_cost_per_token" not in entry:
        return None
    return Price(entry["input_cost_per_token"], entry["output_cost_per_token"])


@cache
def _listed() -> dict[str, Any]:
    """litellm's price list, read as a file because importing litellm takes seconds."""
    spec = find_spec("litellm")
    folder = Path(spec.origin).parent if spec and spec.origin else Path()
    return dict(orjson.loads((folder / "model_prices_and_context_window_backup.json").read_bytes()))
