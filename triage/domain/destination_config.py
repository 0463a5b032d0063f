"""`[[notify]]`, `[[webhook]]` and `[[write_back]]` in triage.toml."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from triage.domain.decision import Decision
from triage.domain.member_config import Address, Section, Variable
from triage.domain.outcome import Status
from triage.domain.source import SEVERITIES, Severity

Event = Literal["escalation", "queue", "member", "drift", "trust"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,60}$")]
HOLD_SECONDS = 5.0


class Destination(Section):
    """What all have: a name, under which their progress is kept, and a filter."""

    name: Name
    sources: tuple[str, ...] | None = Field(default=None, min_length=1)
    verdicts: tuple[str, ...] | None = Field(default=None, min_length=1)
    min_severity: Severity = "informational"

    def wants(self, decision: Decision) -> bool:
        """A case without a severity passes, as it could be anything."""
        rank = SEVERITIES.index
        return (
            rank(decision.severity or SEVERITIES[-1]) >= rank(self.min_severity)
            and (not self.sources or decision.source in self.sources)
            and (not self.verdicts or decision.verdict in self.verdicts)
        )


class NotifyConfig(Destination):
    name: Name = "notify"
    url: str | None = Field(default=None, repr=False)
    url_env: Variable | None = None
    events: tuple[Event, ...] = Field(default=get_args(Event), min_length=1)
    max_queue: int = Field(default=200, ge=1)
    max_wait_hours: float = Field(default=24, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.url) == bool(self.url_env):
            raise ValueError("give either url_env, the variable that holds the Apprise URL, or url")
        return self


class WebhookConfig(Destination):
    name: Name = "webhook"
    url: Address
    secret_env: Variable = "TRIAGE_WEBHOOK_SECRET"
    statuses: tuple[Status, ...] = Field(default=get_args(Status), min_length=1)
    hold_seconds: float = Field(default=HOLD_SECONDS, ge=0, le=3600)

    def wants(self, decision: Decision) -> bool:
        return decision.status in self.statuses and super().wants(decision)


class OAuthConfig(Section):
    """The client-credentials grant."""

    token_url: Address
    client_id: str
    client_secret_env: Variable
    scope: str | None = None


class WriteBackConfig(Destination):
    name: Name = "write-back"
    product: Literal["sentinel", "splunk", "elastic", "thehive"]
    url: Address
    token_env: Variable | None = None
    oauth: OAuthConfig | None = None
    close: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.token_env) == bool(self.oauth):
            raise ValueError("give either token_env or oauth")
        if "@" in self.url.split("/")[2] or {"?", "#"} & set(self.url):
            raise ValueError("`url` takes no user, password or query")
        return self

    def wants(self, decision: Decision) -> bool:
        return decision.source in (self.sources or [self.product]) and super().wants(decision)
