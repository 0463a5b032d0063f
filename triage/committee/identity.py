"""Fingerprints that say when two votes came from the same member, and under the same task."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b, file_digest
from pathlib import Path

from memory.digest import digest
from triage.domain.member_config import MemberConfig
from triage.domain.task import Task

_SHAPES_REPLIES = {"model", "url", "command", "name", "version", "base_url", "temperature"}
_SHAPES_REPLIES |= {"max_tokens", "max_case_chars"}


def _identity(member: MemberConfig, folder: Path) -> str:
    """An agent whose script was edited is another member: it is asked, and earns trust, anew."""
    named = _SHAPES_REPLIES | ({"context_tokens"} & member.model_fields_set)
    named |= {"function", "python"} if member.function else set()
    settings = digest(member.model_dump_json(include=named))[:12]
    scripts = [folder / name for name in member.files]
    return "\0".join([settings, *(_file_version(path) for path in scripts if path.is_file())])


def _file_version(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, blake2b).hexdigest()


def seats_of(member: MemberConfig, folder: Path) -> list[str]:
    """One name for each run."""
    key = digest(_identity(member, folder))[:12]
    return [f"{key}#{run}" for run in range(1, member.runs + 1)]


def panel_of(task: Task, committee: Sequence[MemberConfig], folder: Path) -> str:
    return recorded_panel(task, (f"{_identity(m, folder)}x{m.runs}" for m in committee))


def recorded_panel(task: Task, members: Iterable[str]) -> str:
    return digest(task.model_dump_json(exclude={"synonyms"}), *sorted(members))
