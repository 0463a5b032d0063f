"""When the stored votes of a user's own agent may be used again.

A prompt and its settings say all that we can know of a model. An agent also has code that nobody
named. So in an evaluation, its `version` includes the code around it, and a round that gates renew.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from memory.digest import digest
from triage.domain.member_config import MemberConfig
from triage.pipeline.pipeline import Pipeline
from triage.store.service_state import load_value, store_value

_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".go", ".jar")
_NOT_OWN_CODE = {"node_modules", "site-packages", "__pycache__"}
_MAX_FOLDERS = 2000


class Round:
    """One asking of the agents, under an evaluation's name. It is resumed until it is complete."""

    def __init__(self, pipeline: Pipeline, name: str | None, anew: bool) -> None:
        self._pipeline, self._name = pipeline, name or ""
        with pipeline.database.reading() as connection:
            rounds = load_value(connection, "evaluation rounds")
        number, unfinished = rounds.get(self._name, (0, False))
        self.number = number + (anew and not unfinished)
        self._is_open = anew or unfinished

    def committee(self) -> list[MemberConfig]:
        return [
            member if member.model else member.model_copy(update={"version": self._version(member)})
            for member in self._pipeline.config.committee
        ]

    def note(self, complete: bool) -> None:
        if self._is_open:
            with self._pipeline.database.writing() as connection:
                rounds = load_value(connection, "evaluation rounds")
                rounds[self._name] = [self.number, not complete]
                store_value(connection, "evaluation rounds", rounds)

    def _version(self, member: MemberConfig) -> str:
        code = "" if member.url else _code_version(member, self._pipeline.folder)
        return f"{member.version or ''}+{code}.{self.number}"


def _code_version(member: MemberConfig, folder: Path) -> str:
    scripts = [folder / name for name in member.files if name.endswith(_CODE)]
    roots = {folder.resolve(), *(path.resolve().parent for path in scripts if path.is_file())}
    stamps = []
    for root in sorted(roots):
        for paths in islice(_code_by_folder(root), _MAX_FOLDERS):
            for path in paths:
                with suppress(OSError):
                    found = path.stat()
                    stamps.append(ascii((str(path), found.st_size, found.st_mtime_ns)))
    return digest(*stamps)[:12]


def _code_by_folder(root: Path) -> Iterator[list[Path]]:
    for place, folders, files in os.walk(root):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_OWN_CODE)
        yield [Path(place, name) for name in sorted(files) if name.endswith(_CODE)]
