"""What was done that leaves no other evidence, and what each destination has been told."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field

from triage.store.evidence_tables import BIG, JSON_OR_NULL, _Row


class AuditEventRow(_Row, table=True):
    """The rest of the audit trail is read from the labels, actions, versions and imports."""

    __tablename__ = "audit_events"

    pk: int = Field(primary_key=True, sa_type=BIG)
    time: datetime
    who: str
    action: str
    subject: str
    detail: str
    copied: bool = Field(description="from `actions`, before a prune")


class DestinationRow(_Row, table=True):
    __tablename__ = "destinations"

    name: str = Field(primary_key=True)
    cursor: int = Field(sa_type=BIG, description="the changes up to it are in `deliveries`")
    told: dict[str, Any] = Field(sa_type=JSON, description="the warnings that it has been sent")
    problem: str | None
    sent_at: datetime | None


class DeliveryRow(_Row, table=True):
    """What a destination knows of one case, and whether it is owed more."""

    __tablename__ = "deliveries"
    __table_args__ = (Index("ix_deliveries_due", "destination", "due"),)

    destination: str = Field(primary_key=True)
    key: str = Field(primary_key=True, description="the ref; for write-back, without a revision")
    case_pk: int = Field(sa_type=BIG)
    changed: int = Field(sa_type=BIG)
    pending: bool
    escalated: bool
    due: float | None = Field(description="null if nothing is owed")
    tries: int
    sent: dict[str, Any] | None = Field(sa_type=JSON_OR_NULL)
    problem: str | None


class ServiceStateRow(_Row, table=True):
    __tablename__ = "service_state"

    name: str = Field(primary_key=True)
    value: dict[str, Any] = Field(sa_type=JSON)
