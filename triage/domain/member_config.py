"""A `[[committee]]` entry of `triage.toml`."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

EMBEDDED_PREFIX = "embedded/"
EMBEDDED_NOTICE = (
    "The embedded models are for trying the loop: alone, their verdicts are no better than chance. "
    "To use a stronger model, run `triage init --model openai/gpt-4o-mini` (or any litellm name)."
)
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
Address = Annotated[str, Field(pattern=r"^https?://[^\s/]+")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class MemberConfig(Section):
    """One member of the committee: a `model`, or your agent's `url`, `command` or `function`."""

    model: str | None = Field(default=None, min_length=1)
    url: Address | None = None
    command: tuple[str, ...] | None = Field(default=None, min_length=1)
    function: str | None = None
    python: str | None = Field(default=None, min_length=1)
    name: str | None = None
    version: str | None = None
    runs: int = Field(default=3, ge=1, le=100)
    base_url: Address | None = None
    api_key_env: Variable | None = None
    temperature: float = Field(default=0.7, ge=0, le=2)
    max_tokens: int = Field(default=2000, ge=1)
    max_case_chars: int = Field(default=24_000, ge=200)
    context_tokens: int | None = Field(default=None, ge=512)
    concurrency: int = Field(default=8, ge=1, le=1024)
    calls_per_minute: float | None = Field(default=None, gt=0)
    timeout: float = Field(default=60, gt=0)
    retries: int = Field(default=4, ge=0, le=20)
    input_price: float | None = Field(default=None, ge=0)
    output_price: float | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(way is not None for way in (self.model, self.url, self.command, self.function)) != 1:
            raise ValueError("a member needs exactly one of model, url, command and function")
        if self.function is not None and not re.fullmatch(r".+:\w[\w.]*", self.function):
            raise ValueError('write function as "agent.py:judge" or "package.module:judge"')
        if self.python and not self.function:
            raise ValueError("python is only for a function")
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both input_price and output_price, or neither")
        return self

    @property
    def title(self) -> str:
        where = self.url.partition("?")[0].rpartition("@")[2] if self.url else None
        return (
            self.name or self.model or where or self.function or " ".join((self.command or ())[:2])
        )

    @property
    def files(self) -> list[str]:
        """The paths, from the workspace's folder, at which the agent's own code may be."""
        # A shell's line, as in `sh -c "python agent.py"`, names files too.
        parts = list(self.command or ())
        words = [word for part in parts for word in re.findall(r"[^\s;|&<>()='\"]+", part)]
        modules = [after for before, after in pairwise(words) if before == "-m"]
        modules += filter(None, [(self.function or "").rpartition(":")[0]])
        endings = (".py", "/__init__.py", "/__main__.py")
        names = dict.fromkeys([*parts, *words, *(m for m in modules if m.endswith(".py"))])
        names |= dict.fromkeys(m.replace(".", "/") + end for m in modules for end in endings)
        return [name for name in names if len(name) < 255]

    @property
    def embedded(self) -> bool:
        return (self.model or "").startswith(EMBEDDED_PREFIX)

    @property
    def ollama(self) -> bool:
        return (self.model or "").startswith(("ollama/", "ollama_chat/"))


class GivenFunction(MemberConfig):
    """A function that a caller handed in. It runs in the caller's process."""

    call: Callable[[Any], Any] = Field(exclude=True)


EMBEDDED_COMMITTEE = (
    MemberConfig(model=f"{EMBEDDED_PREFIX}HuggingFaceTB/SmolLM2-135M-Instruct"),
    MemberConfig(model=f"{EMBEDDED_PREFIX}google/flan-t5-small"),
)
