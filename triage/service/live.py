"""A workspace that stays open in a server."""

import threading
import tomllib
from collections.abc import Callable
from pathlib import Path

from triage.domain.config import FILE_NAME, workspace_folder
from triage.domain.console_config import ConsoleConfig
from triage.domain.errors import AccessDenied, InputError
from triage.domain.people import ROLE_SCOPES, Role
from triage.domain.progress import Progress, silent
from triage.workspace import Workspace


class Live:
    """Opens it again when triage.toml changes.

    A mistake there leaves the old settings in force, but never someone's old access.
    """

    def __init__(
        self,
        folder: str | Path | None,
        background: Callable[[], None] | None = None,
        progress: Progress = silent,
    ) -> None:
        self.folder = workspace_folder(folder).resolve()
        self.problem: str | None = None
        self._background, self._progress = background, progress
        self._open: Workspace | None = None
        self._version: tuple[int, ...] = ()
        self._people: list[ConsoleConfig] = []
        self._lock = threading.Lock()

    def workspace(self) -> Workspace:
        path = self.folder / FILE_NAME
        with self._lock:
            version = file_version(path)
            if self._open is None or version != self._version:
                try:
                    new = Workspace(
                        self.folder, self._progress, serving=True, background=self._background
                    )
                    if self._open:
                        self._open.close()
                    self._open, self.problem, self._people = new, None, [new.config.console]
                except InputError as error:
                    if self._open is None:
                        raise
                    self.problem = f"{error} The earlier settings stay in force."
                    self._people = [self._open.config.console, _console_in(path)]
                self._version = version
            return self._open

    def role_of(self, name: str) -> Role:
        """While the file has a mistake, the lower of the old role and the one it now gives."""
        self.workspace()
        people = self._people
        given = [role for listed in people if (role := listed.role_of(name))]
        if len(given) == len(people):
            return min(given, key=list(ROLE_SCOPES).index)
        if people[-1].allow is None:
            raise AccessDenied(
                f"Nobody is let in, as [console] in {FILE_NAME} cannot be read. "
                "On the server, `triage doctor` names the mistake."
            )
        raise AccessDenied(f"{name} is not on this console's list. Ask for it in console.allow.")


def file_version(path: Path) -> tuple[int, ...]:
    try:
        found = path.stat()
    except OSError:
        return ()
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino


def _console_in(path: Path) -> ConsoleConfig:
    """If that section itself cannot be read, one that admits nobody."""
    try:
        return ConsoleConfig.model_validate(tomllib.loads(path.read_text("utf-8-sig"))["console"])
    except OSError, ValueError, KeyError:
        return ConsoleConfig()
