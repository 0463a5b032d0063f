"""A task: the instructions, and the verdicts with the ways that people and models spell them."""

import re
import tomllib
import unicodedata
from functools import cached_property
from importlib.resources import files
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from triage.domain.errors import UnknownVerdict

DEFAULT_TASK = "alert-triage"

SOC_SYNONYMS = {
    "malicious": ["true positive", "TP", "attack"],
    "benign": ["false positive", "FP", "benign positive", "BP", "harmless", "false alarm"],
}
_DOUBT = re.compile(r"[?¿]|![^\W_]")


def spelling(text: str) -> str:
    """Text without its case, spaces and punctuation: `True_Positive` is `truepositive`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text)).casefold()


def shipped_tasks() -> dict[str, str]:
    """The TOML text of each task that comes with the package."""
    folder = files("grayzone_data") / "tasks"
    return {path.name.removesuffix(".toml"): path.read_text("utf-8") for path in folder.iterdir()}


class Task(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    subject: str = "case"
    verdicts: tuple[str, ...] = Field(min_length=2)
    instructions: str = "Read the case, and give it the verdict that fits best."
    synonyms: dict[str, list[str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _fill_from_shipped_task(cls, given: Any) -> Any:
        """A task that names only verdicts gets the instructions of the shipped task like it."""
        if not isinstance(given, dict):
            return given
        tasks = {name: tomllib.loads(text)["task"] for name, text in shipped_tasks().items()}
        verdicts = given.get("verdicts", tasks[DEFAULT_TASK]["verdicts"])
        for task in tasks.values():
            if isinstance(verdicts, list | tuple) and all(v in verdicts for v in task["verdicts"]):
                return {**task, **given}
        return given

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = {spelling(verdict) for verdict in self.verdicts} - {""}
        if len(names) < len(self.verdicts):
            raise ValueError("verdicts must be words that differ in more than case or punctuation")
        if unknown := set(self.synonyms) - set(self.verdicts):
            raise ValueError(f"synonyms are given for {min(unknown)!r}, which is not a verdict")
        return self

    @property
    def dismissal(self) -> str:
        return self.verdicts[0]

    @property
    def question(self) -> str:
        """In these words, a small model copies a benign precedent onto fewer attacks."""
        if set(self.verdicts) == set(SOC_SYNONYMS):
            return "Is it harmless, or does it show an attack?"
        return f"Is it {' or '.join(self.verdicts)}?"

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        known = {
            spelling(word): verdict
            for synonyms in (SOC_SYNONYMS, self.synonyms)
            for verdict, words in synonyms.items()
            if verdict in self.verdicts
            for word in words
        }
        return known | {spelling(verdict): verdict for verdict in self.verdicts}

    def recognise(self, text: str) -> str | None:
        """The verdict that the whole of `text` spells, if any.

        Doubt (`benign?`) spells none, unless the task declares it so.
        """
        verdict = self._by_spelling.get(spelling(text))
        if verdict is None or not _DOUBT.search(text):
            return verdict
        declared = (verdict, *self.synonyms.get(verdict, ()))
        return (
            verdict
            if any(_DOUBT.search(word) for word in declared if spelling(word) == spelling(text))
            else None
        )

    def verdict(self, text: str) -> str:
        if (verdict := self.recognise(text)) is None:
            raise UnknownVerdict(
                f"{text[:80]!r} is not a verdict. Use {' or '.join(self.verdicts)}, "
                "or add the spelling to [task.synonyms] in triage.toml."
            )
        return verdict
