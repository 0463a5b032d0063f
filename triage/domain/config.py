"""`triage.toml`: what it may hold, how it is read, and the commented file that `init` writes."""

import json
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from triage.domain.console_config import ConsoleConfig
from triage.domain.destination_config import (
    Destination,
    NotifyConfig,
    WebhookConfig,
    WriteBackConfig,
)
from triage.domain.errors import InputError
from triage.domain.member_config import (
    Address,
    MemberConfig,
    Section,
)
from triage.domain.source import Source
from triage.domain.task import DEFAULT_TASK, Task, shipped_tasks

FILE_NAME = "triage.toml"

Share = Annotated[float, Field(gt=0, lt=1)]


class MemoryConfig(Section):
    embedding_model: str = "ibm-granite/granite-embedding-107m-multilingual"
    max_error: Share = 0.05
    max_missed: Share = 0.01
    spot_check_rate: float = Field(default=0.05, ge=0, le=1)
    spot_checks_per_day: int = Field(default=20, ge=0)
    rule_tokens: int = Field(default=2000, ge=1)
    related_minutes: int = Field(default=30, ge=1)
    novelty_rate: Share = 0.02
    drift_days: float = Field(default=7, gt=0)
    seed: int = 0

    @property
    def window(self) -> float:
        return self.related_minutes * 60.0


class ServerConfig(Section):
    max_body_mb: float = Field(default=32, gt=0)
    requests_per_minute: int = Field(default=30_000, ge=1)
    console_url: Address | None = None


def _listed(given: object) -> object:
    return [given] if isinstance(given, dict) else given


class Config(Section):
    base_rules: str | None = Field(default=None, min_length=1)
    max_calls_per_day: int = Field(default=10_000, ge=0)
    task: Task = Field(default_factory=lambda: Task.model_validate({}))
    committee: tuple[MemberConfig, ...] = ()
    memory: MemoryConfig = MemoryConfig()
    source: tuple[Source, ...] = ()
    server: ServerConfig = ServerConfig()
    notify: tuple[NotifyConfig, ...] = ()
    webhook: Annotated[tuple[WebhookConfig, ...], BeforeValidator(_listed)] = ()
    write_back: tuple[WriteBackConfig, ...] = ()
    console: ConsoleConfig = ConsoleConfig()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        titles = [member.title for member in self.committee]
        if twice := [title for title in titles if titles.count(title) > 1]:
            raise ValueError(f"two members are called {twice[0]!r}; give each its own `name`")
        for source in self.source:
            if not source.recognise:
                raise ValueError(f"the source {source.name} needs a field to `recognise` it by")
            for meaning in source.meanings.values():
                if not self.task.recognise(meaning):
                    raise ValueError(f"{meaning!r}, in the source {source.name}, is not a verdict")
        return self

    @model_validator(mode="after")
    def _check_destinations(self) -> Self:
        names = [own.name.lower() for own in self.destinations]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two destinations are called {twice[0]!r}; give each its own `name`")
        for own in self.destinations:
            if unknown := set(own.verdicts or ()) - set(self.task.verdicts):
                raise ValueError(f"{min(unknown)!r}, in the destination {own.name}, is no verdict")
        return self

    @property
    def destinations(self) -> tuple[Destination, ...]:
        return (*self.notify, *self.webhook, *self.write_back)


def named_folder(given: str | Path | None) -> Path:
    return Path(given or os.environ.get("TRIAGE_WORKSPACE") or ".triage").expanduser()


def workspace_folder(given: str | Path | None) -> Path:
    """The workspace's folder, made if it is missing."""
    folder = named_folder(given)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be a workspace: {error.strerror}") from None
    return folder


def secret_in(variable: str) -> str:
    if not (secret := os.environ.get(variable, "").strip()):
        raise InputError(f"The variable {variable} holds no secret. Set it.")
    return secret


def load_config(path: Path) -> Config:
    if not path.exists():
        return Config()
    try:
        return Config.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """The first problem and its place. Values are left out, as one may be a pasted key."""
    problem = error.errors()[0]
    place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
    cause = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{place.lstrip('.')}: {cause.removeprefix('Value error, ')}".removeprefix(": ")


_HEAD = """\
# Grayzone's settings for this workspace. Unknown keys are errors.

# max_calls_per_day = 10000   # calls to remote members stop here

"""
_MEMORY = """
# [memory]
# max_error = 0.05            # a source is trusted once its errors are shown to be under this
# max_missed = 0.01           # the same for dismissals
# spot_checks_per_day = 20
"""
_MEMBER_HINT = """
# Name each model that should vote. Cases are sent only to the members listed here.
# [[committee]]
# model = "openai/gpt-4o-mini"            # litellm's spelling
# runs = 3
# base_url = "http://127.0.0.1:8000/v1"   # for an OpenAI-compatible server
# api_key_env = "OPENAI_API_KEY"          # the variable that holds the key
"""


def write_config(path: Path, task: str | None, models: Sequence[str], base_url: str | None) -> None:
    """Write a new commented file, or add members to the one that is there."""
    tasks = shipped_tasks()
    if task is not None and task not in tasks:
        raise InputError(f"There is no task {task!r}. Choose {' or '.join(sorted(tasks))}.")
    if not path.exists():
        text = _HEAD + tasks[task or DEFAULT_TASK] + _MEMORY + _MEMBER_HINT
    elif task is not None or not models:
        raise InputError(f"{path} exists. Edit it, or add a member with --model.")
    else:
        text = path.read_text("utf-8-sig")
    named = {member.model for member in load_config(path).committee}
    for model in dict.fromkeys(model for model in models if model not in named):
        text += f"\n[[committee]]\nmodel = {json.dumps(model, ensure_ascii=False)}\nruns = 3\n"
        text += f"base_url = {json.dumps(base_url, ensure_ascii=False)}\n" if base_url else ""
    try:
        Config.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise InputError(explain(error)) from None
    path.touch(mode=0o600)
    path.write_text(text, "utf-8")
