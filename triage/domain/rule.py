"""A rule as it is stored. Each change is a new version, and old versions are kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time, timedelta
from typing import Literal

from memory import semantic
from memory.conditions import ConditionError, Facts, lists_in, parse
from memory.digest import digest
from memory.lists import NO_LISTS, Lists
from triage.domain.case import Case
from triage.domain.config import Config
from triage.domain.errors import InputError
from triage.domain.fields import storable
from triage.domain.rule_wording import leanings
from triage.domain.task import Task, spelling

State = Literal["draft", "active", "retired"]
MAX_RULE_CHARS = 4000


def _now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Rule:
    text: str
    verdict: str | None = None
    when: str | None = None
    expires: datetime | None = None
    state: State = "active"
    author: str = ""
    """Who wrote this version."""
    cases: Sequence[str] = ()
    """The ids of the cases that it came from."""
    override: str | None = None
    """Why it is active, though it would dismiss a labelled attack."""
    worded_by: str | None = None
    """The model that wrote the text, if it is not in an analyst's words."""
    id: int = 0
    version: int = 0
    key: str = ""
    """Names the rule in exported files, whatever its id in a workspace."""
    origin: int | None = None
    """The feedback import that wrote this version."""
    written_at: datetime = field(default_factory=_now)
    always_ask: bool = False
    """No machine may dismiss the cases that it matches."""

    @property
    def decides(self) -> bool:
        """Whether it acts by itself, and not only through the prompt."""
        return bool(self.when and (self.verdict or self.always_ask))

    @property
    def last_day(self) -> str:
        """As people type it. An expiry at midnight is the end of the day before."""
        if not self.expires:
            return ""
        end = self.expires.astimezone(UTC)
        return f"{end - timedelta(days=1):%F}" if end.time() == time.min else f"{end:%F %R} UTC"

    @property
    def lists(self) -> set[str]:
        when = self.when or ""
        return {name for name, _ in lists_in(when)} if "@" in when else set()

    def every(self, task: Task) -> bool | None:
        """Of a field's values, all must pass to dismiss, and any one is enough to ask a person."""
        return False if self.always_ask else (bool(self.when) and self.dismisses(task)) or None

    def dismisses(self, task: Task) -> bool:
        """By its verdict, or with none, by its words."""
        if self.verdict or self.always_ask:
            return self.verdict == task.dismissal
        return task.dismissal in leanings(self.text, task)

    @property
    def in_force(self) -> bool:
        return self.state == "active" and (self.expires is None or self.expires > _now())

    @property
    def standing(self) -> str:
        return "expired" if self.state == "active" and not self.in_force else self.state

    @property
    def meaning(self) -> str:
        """The same for two rules that differ only in letter case, spaces or a full stop."""
        text = " ".join(self.text.casefold().split()).rstrip(".")
        when = " ".join((self.when or "").casefold().split())
        return digest(text, self.verdict or "", when, *["ask"] * self.always_ask)

    def checked(self, task: Task) -> Rule:
        """Tidied, or an `InputError` that says what is wrong with it."""
        text, when = storable(self.text).strip(), storable(self.when or "").strip() or None
        if not spelling(text) or len(text) > MAX_RULE_CHARS:
            raise InputError(f"A rule needs a text, of at most {MAX_RULE_CHARS} characters.")
        try:
            if when:
                parse(when)
        except ConditionError as error:
            raise InputError(f"The condition {(when or '')[:200]!r} is wrong: {error}.") from None
        verdict = task.verdict(self.verdict) if self.verdict else None
        if self.always_ask and (verdict or not when):
            raise InputError("A rule that always asks a person has a condition, and no verdict.")
        override = storable(self.override or "").strip() or None
        return replace(
            self,
            text=text,
            when=when,
            verdict=verdict,
            override=override,
            author=storable(self.author),
        )


def book_of(rules: Iterable[Rule], config: Config, lists: Lists = NO_LISTS) -> semantic.RuleBook:
    entries = [
        semantic.BookRule(r.id, r.version, r.text, r.verdict, r.when, r.every(config.task))
        for r in rules
        if r.in_force
    ]
    return semantic.RuleBook(entries, config.memory.rule_tokens, lists)


def facts_of(case: Case, related_titles: Iterable[str] = ()) -> Facts:
    """What a condition can test: the case's fields, its `id` and `title`, and `related` titles."""
    own = [
        ("id", case.id),
        ("title", case.title),
        *(("related", title) for title in related_titles),
    ]
    # Whoever writes a case could otherwise claim any related alert.
    fields = (field for field in case.fields if field[0].lower() != "related")
    return Facts([*(pair for pair in own if pair[1]), *fields], lists=["related"])
