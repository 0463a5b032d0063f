"""The tables that hold the truth. Cases, votes, labels, actions and rule versions only grow."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Integer, UniqueConstraint
from sqlmodel import Field, SQLModel

# SQLite numbers rows by itself only in a column of type INTEGER.
BIG: Any = BigInteger().with_variant(Integer(), "sqlite")
JSON_OR_NULL: Any = JSON(none_as_null=True)


class _Row(SQLModel):
    # Rows are never validated, and building their validators would slow every command.
    model_config = {"defer_build": True}


class CaseRow(_Row, table=True):
    """One revision of a case."""

    __tablename__ = "cases"
    __table_args__ = (UniqueConstraint("id", "source", "revision", name="uq_cases_revision"),)

    pk: int = Field(primary_key=True, sa_type=BIG)
    id: str
    source: str
    revision: int
    content_hash: str
    title: str
    time: datetime | None
    severity: int | None
    added_at: datetime
    content: str = Field(description="JSON: the evidence, without anyone's earlier verdict")
    original: str = Field(description="JSON: the record as it came")
    set_aside: str | None = Field(
        description="JSON: fields kept from prompts that might be evidence; null if not yet read"
    )


class TextRow(_Row, table=True):
    """Prompts, settings and traces, stored once however many votes share them."""

    __tablename__ = "texts"

    key: str = Field(primary_key=True)
    body: str


class BallotRow(_Row, table=True):
    """One question put to the committee."""

    __tablename__ = "ballots"

    pk: int = Field(primary_key=True, sa_type=BIG)
    key: str = Field(unique=True)
    case_pk: int | None = Field(foreign_key="cases.pk", index=True, sa_type=BIG)
    follows: str | None = Field(description="for a second round, the key of the first")
    recorded: bool
    panel: str = Field(description="fingerprint of the task and committee")
    seats: list[str] = Field(sa_type=JSON, description="the member runs asked for")
    rules: list[Any] = Field(sa_type=JSON, description="[rule, version] pairs in the prompt")
    new_rules: list[int] = Field(sa_type=JSON, description="those that an earlier split lacked")
    precedents: list[Any] = Field(sa_type=JSON, description="[case pk, verdict, similarity]")
    related: list[str] | None = Field(
        sa_type=JSON_OR_NULL, description="kinds of related alert then; null if as they are now"
    )
    confirms: str | None = Field(description="the verdict that one agreeing vote would confirm")
    closed: bool
    opened_at: datetime
    earlier: dict[str, Any] | None = Field(
        sa_type=JSON_OR_NULL, description="its panel and seats before another committee reopened it"
    )


class VoteRow(_Row, table=True):
    __tablename__ = "votes"

    pk: int = Field(primary_key=True, sa_type=BIG)
    ballot_pk: int = Field(foreign_key="ballots.pk", index=True, sa_type=BIG)
    seat: str
    member: str
    run: int
    verdict: str | None
    rationale: str
    error: str | None
    confidence: float | None
    settings: str | None = Field(description="key in texts")
    prompt: str | None = Field(description="key in texts")
    trace: str | None = Field(description="key in texts: the agent's steps, and its link")
    shortened: bool
    refused: bool | None = Field(description="the provider or model would not judge the case")
    input_tokens: int | None = Field(sa_type=BIG)
    output_tokens: int | None = Field(sa_type=BIG)
    cost: float | None
    seconds: float | None = Field(description="null if no answer came")
    cast_at: datetime


class LabelRow(_Row, table=True):
    __tablename__ = "labels"

    pk: int = Field(primary_key=True, sa_type=BIG)
    case_pk: int = Field(foreign_key="cases.pk", index=True, sa_type=BIG)
    verdict: str
    analyst: str
    reason: str
    settles: bool = Field(description="given in sight of a conflict, which it ends")
    origin: int | None = Field(index=True, description="the import that it came with")
    spot_check: bool
    machine_source: str | None = Field(description="what had decided the case until then")
    machine_verdict: str | None
    panel: str | None = Field(index=True)
    related: list[str] = Field(sa_type=JSON, description="the kinds of related alert that it had")
    given_at: datetime


class ActionRow(_Row, table=True):
    """What analysts do besides labelling: park, acknowledge, take either back, or undo a label."""

    __tablename__ = "actions"

    pk: int = Field(primary_key=True, sa_type=BIG)
    case_pk: int = Field(foreign_key="cases.pk", index=True, sa_type=BIG)
    sort: str
    analyst: str
    note: str
    label_pk: int | None = Field(index=True, sa_type=BIG, description="the label undone")
    subject: str | None = Field(description="the lane parked in, or the verdict acknowledged")
    related: list[str] | None = Field(sa_type=JSON_OR_NULL, description="when it was parked")
    done_at: datetime = Field(index=True)


class ClaimRow(_Row, table=True):
    """The queue item that is on an analyst's screen, so that others get another."""

    __tablename__ = "claims"

    holder: str = Field(primary_key=True)
    item: str
    until: float


class TokenRow(_Row, table=True):
    __tablename__ = "tokens"

    hash: str = Field(primary_key=True)
    name: str
    scopes: list[str] = Field(sa_type=JSON)
    made_at: datetime
    revoked_at: datetime | None


class FeedbackImport(_Row, table=True):
    """Undoing one withdraws its labels, which stay on record."""

    __tablename__ = "imports"

    number: int = Field(primary_key=True)
    fingerprint: str
    file: str
    analyst: str
    made_at: datetime
    undone_by: str | None
    undone_at: datetime | None


class HeldLabel(_Row, table=True):
    """Feedback on a case that has not been added yet."""

    __tablename__ = "held_labels"

    pk: int = Field(primary_key=True, sa_type=BIG)
    origin: int
    id: str
    verdict: str
    analyst: str
    reason: str


class RuleVersion(_Row, table=True):
    __tablename__ = "rule_versions"

    id: int = Field(primary_key=True)
    version: int = Field(primary_key=True)
    key: str
    text: str
    verdict: str | None
    when: str | None
    expires: datetime | None
    state: str
    author: str
    cases: list[str] = Field(sa_type=JSON)
    override: str | None
    worded_by: str | None
    origin: int | None
    written_at: datetime
    always_ask: bool


class ListVersion(_Row, table=True):
    """A named list or table, whole. A removed one has no rows."""

    __tablename__ = "list_versions"

    name: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    fingerprint: str
    entries: int
    file: str
    author: str
    override: str | None
    written_at: datetime
    columns: list[str] = Field(sa_type=JSON)
    rows: list[list[str]] = Field(sa_type=JSON)


class RepeatedLabel(_Row, table=True):
    """An import has a row that this label already stated. It stands while either does."""

    __tablename__ = "repeated_labels"

    label_pk: int = Field(primary_key=True, sa_type=BIG)
    origin: int = Field(primary_key=True)


class RepeatedRule(_Row, table=True):
    """The same, for a version of a rule."""

    __tablename__ = "repeated_rules"

    rule_id: int = Field(primary_key=True)
    version: int = Field(primary_key=True)
    origin: int = Field(primary_key=True)


class EvaluationRow(_Row, table=True):
    __tablename__ = "evaluations"

    number: int = Field(primary_key=True)
    name: str | None
    fingerprint: str
    summary: str = Field(description="JSON")
    outcomes: str = Field(description="JSON: what happened to each case, for paired comparisons")
    made_at: datetime


class CallCount(_Row, table=True):
    __tablename__ = "call_counts"

    day: str = Field(primary_key=True)
    calls: int = Field(sa_type=BIG)


class DrawRow(_Row, table=True):
    """A case that has won a place among its day's spot checks."""

    __tablename__ = "draws"

    case_pk: int = Field(primary_key=True, foreign_key="cases.pk", sa_type=BIG)
    day: str = Field(index=True)
    source: str | None = Field(description="what had decided it when it was drawn")
    verdict: str | None
    panel: str | None
    weight: float | None = Field(description="how many decisions it stands for")


class ShownVerdict(_Row, table=True):
    """Someone has seen a spot check among the escalations, so their label is not blind."""

    __tablename__ = "shown_verdicts"

    case_pk: int = Field(primary_key=True, sa_type=BIG)
    person: str = Field(primary_key=True, description="empty if it may have been anyone")


class ReplayRow(_Row, table=True):
    """One source's decisions on a labelled history, each made without the case's label."""

    __tablename__ = "replays"

    pk: int = Field(primary_key=True, sa_type=BIG)
    origin: int = Field(description="the import that holds the history's labels")
    source: str
    verdict: str
    panel: str
    checks: int
    errors: list[int] = Field(sa_type=JSON, description="their places among the checks")
    label_pk: int = Field(sa_type=BIG, description="the newest label at the time")
    last_case: int = Field(sa_type=BIG)
    cases: list[int] = Field(sa_type=JSON, description="in order of time")


class EscalationRow(_Row, table=True):
    """A case that a machine has announced as an attack."""

    __tablename__ = "escalations"

    case_pk: int = Field(primary_key=True, foreign_key="cases.pk", sa_type=BIG)
    verdict: str
    grounds: str = Field(index=True, description="the labels and rules whose undoing ends it")
    made_at: float | None


class ChangeRow(_Row, table=True):
    """A change to the evidence, until the reconciler has worked out what it bears on."""

    __tablename__ = "changes"

    pk: int = Field(primary_key=True, sa_type=BIG)
    sort: str
    subjects: list[Any] = Field(sa_type=JSON)
    due: float | None = Field(description="when it takes effect, as an expiry does")


class RuleTestRow(_Row, table=True):
    """What a test with models found, so that activation needs no second one."""

    __tablename__ = "rule_tests"

    meaning: str = Field(primary_key=True)
    dismissed: list[str] = Field(sa_type=JSON)
    label_pk: int = Field(sa_type=BIG, description="the newest label at the time")


class PaceRow(_Row, table=True):
    """When a member may next be called, by any process."""

    __tablename__ = "paces"

    member: str = Field(primary_key=True)
    turn: float | None
    pause: float | None


class SplitRecordRow(_Row, table=True):
    """How often a committee's votes split late, for early stopping."""

    __tablename__ = "split_records"

    panel: str = Field(primary_key=True)
    record: dict[str, Any] = Field(sa_type=JSON)


class StateRow(_Row, table=True):
    """The one row of what holds for the whole workspace. A column is null until it is first set."""

    __tablename__ = "state"

    pk: int = Field(primary_key=True)
    cursor: int = Field(sa_type=BIG, description="the number of the newest change of a decision")
    label_changes: int = Field(sa_type=BIG, description="how often a case's standing label changed")
    revised: int = Field(sa_type=BIG, description="how often a precedent was changed or withdrawn")
    settings: str | None = Field(description="JSON: those that decisions are made under")
    configured_panel: str | None
    panel: str | None = Field(description="the task and committee that trust is measured for")
    panel_since: float | None
    step: str | None = Field(description="the label or rule that the newest change was, if any")
    trusted: list[Any] | None = Field(sa_type=JSON_OR_NULL)
    doubt: dict[str, Any] | None = Field(sa_type=JSON_OR_NULL)
    calibration: dict[str, Any] | None = Field(sa_type=JSON_OR_NULL)
    calibrated_on: str | None
    ubiquitous: list[str] | None = Field(sa_type=JSON_OR_NULL)
    ubiquity_counted: int | None = Field(sa_type=BIG)
    model: dict[str, Any] | None = Field(sa_type=JSON_OR_NULL, description="what it learned from")
    earlier_cases: dict[str, Any] | None = Field(
        sa_type=JSON_OR_NULL, description="how far those stored before migration 0002 reach"
    )
    drift_watched: str | None
    draws_due: bool | None
    drawn_through: int | None = Field(sa_type=BIG, description="the newest case at the last draw")
    last_run: dict[str, Any] | None = Field(sa_type=JSON_OR_NULL)
    queue_swept: str | None
    queue_swept_at: float | None
    learn_again_at: float | None
