"""What a rule would do, worked out before it takes effect and with no model call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from memory.semantic import alike
from triage.domain.config import Config
from triage.domain.decision import Move
from triage.domain.rule import Rule
from triage.pipeline.rules_in_force import scan
from triage.rules.guard import endangered
from triage.store import among, rows_of
from triage.store.rules import all_versions
from triage.store.tables import cases, decisions, groups, labels
from triage.store.votes import load_rounds

_ALIKE = 0.7


@dataclass
class Trial:
    """Cases are given by id."""

    rule: Rule
    matches: int = 0
    agrees: list[str] = field(default_factory=list)
    """Labelled as the rule says."""
    fixes: list[str] = field(default_factory=list)
    """Those of them that the machine did not get right without it."""
    breaks: list[str] = field(default_factory=list)
    """Labelled otherwise."""
    dismissed_attacks: list[str] = field(default_factory=list)
    """Those of them that are labelled as more serious."""
    clears: int = 0
    """Waiting cases that would leave the queue."""
    reopens: int = 0
    """Decided cases that would be open again."""
    moves: list[Move] = field(default_factory=list)
    """Every case whose verdict, status or escalation would move."""
    duplicates: list[int] = field(default_factory=list)
    conflicts: list[int] = field(default_factory=list)
    revoted: int | None = None
    """For a rule that acts only through the prompt: how many cases were voted on with it."""

    @property
    def benefit(self) -> int:
        """In cases: those that it clears or gets right, less those that it gets wrong."""
        return self.clears + len(self.fixes) - len(self.breaks) - self.reopens

    @property
    def acts_through_prompt(self) -> bool:
        return not self.rule.decides

    @property
    def needs_votes(self) -> bool:
        return self.acts_through_prompt and self.rule.state != "retired" and self.revoted is None

    def take(self, moves: list[Move]) -> None:
        self.moves = moves
        self.clears = sum(m.before.lane == "disagreement" and not m.after.waits for m in moves)
        self.reopens = sum(not m.before.waits and m.after.waits for m in moves)


def check_rule(connection: Connection, config: Config, rule: Rule, known: Iterable[Rule]) -> Trial:
    """A rule against the labels and the other rules. What it would move is a preview's to say."""
    trial, others = (
        Trial(rule),
        {r.id: r for r in known if r.state != "retired" and r.id != rule.id},
    )
    matched = scan(connection, rule, config)
    trial.matches = len(matched)
    _compare_wording(trial, list(others.values()))
    if trial.acts_through_prompt:
        earlier = [version for version in all_versions(connection) if version.id == rule.id]
        trial.dismissed_attacks = endangered(connection, config, rule, earlier)
    elif rule.verdict:
        _compare_cases(connection, config, trial, matched, others)
    trial.conflicts = sorted(set(trial.conflicts))
    return trial


def _compare_wording(trial: Trial, others: Sequence[Rule]) -> None:
    rule = trial.rule
    for other in others:
        same_cases = (rule.when or "").casefold().split() == (other.when or "").casefold().split()
        if same_cases and (rule.when or alike(rule.text, other.text) >= _ALIKE):
            opposed = rule.verdict and other.verdict and rule.verdict != other.verdict
            (trial.conflicts if opposed else trial.duplicates).append(other.id)


def _compare_cases(
    connection: Connection,
    config: Config,
    trial: Trial,
    case_pks: list[int],
    others: Mapping[int, Rule],
) -> None:
    order, ruled = config.task.verdicts.index, trial.rule.verdict or ""
    chosen = select().select_from(decisions).where(among(decisions.c.case_pk, case_pks))
    matching = chosen.add_columns(groups.c.rules).join(
        groups, groups.c.key == decisions.c.group_key
    )
    numbers = others.keys() & {n for found in connection.scalars(matching) for n in found}
    trial.conflicts += [n for n in numbers if others[n].verdict not in (None, ruled)]
    query = chosen.add_columns(
        cases.c.id, *decisions.c["group_key", "verdict"], labels.c.machine_verdict
    )
    query = query.join(cases).join(labels, labels.c.pk == decisions.c.label_pk).order_by(cases.c.pk)
    rows = rows_of(connection, query)
    rounds = load_rounds(connection, {row.group_key for row in rows})
    for row in rows:
        if row.verdict != ruled:
            trial.breaks.append(row.id)
            trial.dismissed_attacks += [row.id] * (order(row.verdict) > order(ruled))
            continue
        trial.agrees.append(row.id)
        votes = rounds[row.group_key].first.tally
        machine = row.machine_verdict or votes.agreed
        if machine != ruled and (machine or votes.quorum):
            trial.fixes.append(row.id)
