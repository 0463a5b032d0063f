"""The settings that decisions are made under are stored, so that every process uses the same."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import Connection, select

from memory import PATTERN_VERSION
from triage.committee.identity import panel_of
from triage.domain.config import FILE_NAME, Config
from triage.domain.errors import InputError
from triage.pipeline.trust import use_panel
from triage.store import Database, load_state, set_state
from triage.store.changes import record_change
from triage.store.tables import ballots, gists, labels, rule_versions, votes

_SECTIONS = ("task", "memory", "source")


def _as_stored(config: Config) -> str:
    sections = config.model_dump(mode="json", include=set(_SECTIONS))
    return orjson.dumps({"patterns": PATTERN_VERSION, "config": sections}).decode()


@lru_cache(maxsize=8)
def _parsed(stored: str | None) -> Config:
    return Config.model_validate(orjson.loads(stored)["config"] if stored else {})


def stored_settings(connection: Connection) -> Config:
    return _parsed(load_state(connection).settings)


def _under_stored(connection: Connection, config: Config) -> Config:
    """This process's config, with the stored settings in place of its own."""
    if (stored := load_state(connection).settings) is None:
        return config
    return config.model_copy(update={name: getattr(_parsed(stored), name) for name in _SECTIONS})


class Settings:
    """One process's config, and whether it or the stored one holds."""

    def __init__(self, database: Database, own: Config | None, folder: Path, serving: bool) -> None:
        """`own` is None where a folder without a config uses a shared database."""
        self._database, self._own, self.folder = database, own, folder
        # Other folders may use a shared database, so only a run or a server speaks for them all.
        self._in_charge = own is not None and (serving or not database.shared)
        self._adopted = False
        self.config = own or Config()
        if not self._in_charge:
            with database.reading() as connection:
                self.config = _under_stored(connection, self.config)

    def notice(self) -> str | None:
        with self._database.reading() as connection:
            state = load_state(connection)
        if state.settings is None:
            earlier = "These are an earlier release's decisions. The next run makes them anew."
            return earlier if state.cursor else None
        own = self._own or Config()
        ours, theirs = (orjson.loads(text)["config"] for text in (_as_stored(own), state.settings))
        parts = [f"[{name}]" for name in _SECTIONS if ours[name] != theirs[name]]
        if panel_of(own.task, own.committee, self.folder) != state.configured_panel:
            parts.append("[[committee]] or its agents' files")
        if not parts:
            return None
        return (
            f"{self.folder / FILE_NAME} differs from the stored settings in {' and '.join(parts)}. "
            "Decisions follow the stored ones, until the next run takes up that file."
        )

    def take_charge(self) -> bool:
        """Returns whether `config` has changed."""
        if not self._own or self._in_charge:
            return False
        self.config, self._in_charge, self._adopted = self._own, True, False
        return True

    def adopt(self) -> None:
        """Before this process first writes: redo whatever was derived under other settings."""
        if self._adopted:
            return
        config = self.config
        panel = panel_of(config.task, config.committee, self.folder) if self._in_charge else None
        with self._database.reading() as connection:
            state = load_state(connection)
        if state.settings != _as_stored(config) or panel not in (None, state.configured_panel):
            with self._database.writing() as connection:
                wanted = config if self._in_charge else _under_stored(connection, config)
                _store(connection, wanted, panel)
        self._adopted = not self._database.rehearsing


def _store(connection: Connection, config: Config, panel: str | None) -> None:
    """Make these the stored settings. With no `panel`, the committee's trust is left alone."""
    state = load_state(connection)
    if panel not in (None, state.configured_panel):
        set_state(connection, configured_panel=panel)
        use_panel(connection, panel or "")
    if (wanted := _as_stored(config)) == state.settings:
        return
    _check_verdicts(connection, config)
    set_state(connection, settings=wanted, model=None)
    if state.settings and _for_embedding(state.settings) != _for_embedding(wanted):
        connection.execute(gists.update().values(vector=None))
    same = state.settings and _for_reading(state.settings) == _for_reading(wanted)
    record_change(connection, "settings" if same else "reading")


def _for_embedding(stored: str) -> tuple[int, str]:
    found = orjson.loads(stored)
    return found["patterns"], found["config"]["memory"]["embedding_model"]


def _for_reading(stored: str) -> tuple[Any, ...]:
    """What patterns, groups and tickets depend on."""
    found = orjson.loads(stored)
    memory = found["config"]["memory"]
    return found["patterns"], found["config"]["source"], memory["related_minutes"], memory["seed"]


def _check_verdicts(connection: Connection, config: Config) -> None:
    cast = select(votes.c.verdict).join(ballots).where(ballots.c.case_pk.is_not(None))
    stored = set(
        connection.scalars(cast.union(select(labels.c.verdict), select(rule_versions.c.verdict)))
    )
    if lost := sorted(stored - {None, *config.task.verdicts}):
        raise InputError(
            f"This workspace holds the verdict {lost[0]!r}, which [task] in triage.toml no longer "
            "lists. Put it back, or use a new workspace for the new task."
        )
