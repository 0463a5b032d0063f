"""Who may call the API, how often, and with how much."""

import io
import math
import time
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import (
    APIKeyQuery,
    HTTPAuthorizationCredentials,
    HTTPBasic,
    HTTPBasicCredentials,
    HTTPBearer,
)
from limits import RateLimitItemPerHour, RateLimitItemPerMinute
from limits.strategies import FixedWindowRateLimiter
from pydantic import BaseModel, ConfigDict
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from triage.admin.tokens import Token
from triage.cases.records import Upload
from triage.domain.people import Actor
from triage.service.guard import guarded, record_download
from triage.service.rights import require, scope_for
from triage.workspace import Workspace

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
_IN_URL = APIKeyQuery(name="token", auto_error=False, description="For intake-only tokens.")
_ENDINGS = {"text/csv": "csv", "text/tab-separated-values": "tsv", "text/plain": "txt"}
_ENDINGS |= {"message/rfc822": "eml"}


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.live.workspace()
    return workspace


def _admit(
    request: Request, secret: str | None, action: str | None, scheme: str = "Bearer"
) -> Token:
    workspace = _workspace(request)
    if (token := workspace.tokens.find(secret) if secret else None) is None:
        remedy = "This needs a valid token. Make one with `triage token create`."
        raise HTTPException(401, remedy, {"WWW-Authenticate": scheme})
    request.state.token = token
    if action:
        # The workspace would refuse too, but only once the body had been read.
        require(actor_of(request), scope_for(action))
    limiter: FixedWindowRateLimiter = request.app.state.limiter
    rate = RateLimitItemPerMinute(workspace.config.server.requests_per_minute)
    if not limiter.hit(rate, token.name):
        wait = math.ceil(limiter.get_window_stats(rate, token.name).reset_time - time.time())
        cause = f"A token may make {rate.amount:,} requests a minute (server.requests_per_minute)."
        raise HTTPException(429, cause, {"Retry-After": str(max(wait, 1))})
    return token


def actor_of(request: Request, on_behalf_of: str | None = None) -> Actor:
    token: Token = request.state.token
    return Actor(token.name, tuple(token.scopes), on_behalf_of)


def as_caller(request: Request, on_behalf_of: str | None = None) -> Workspace:
    """The workspace, with the rights of the token that was admitted."""
    return guarded(lambda: _workspace(request), lambda: actor_of(request, on_behalf_of))


def allowed(action: str) -> Any:
    """For an endpoint that mainly does this: admits the token, and gives its workspace."""

    def admit(request: Request, bearer: Bearer) -> Workspace:
        _admit(request, bearer.credentials if bearer else None, action)
        return as_caller(request)

    return Depends(admit)


def _may_add(
    request: Request, bearer: Bearer, in_url: Annotated[str | None, Depends(_IN_URL)]
) -> Workspace:
    token = _admit(request, bearer.credentials if bearer else in_url, "add")
    if not bearer and token.scopes != ["intake"]:
        raise HTTPException(403, "Only a token with no scope but intake may go in a URL.")
    return as_caller(request)


def note_download(request: Request, what: str, **arguments: Any) -> None:
    """A token that polls is recorded once an hour, or it would drown the audit trail."""
    actor = actor_of(request)
    if request.app.state.limiter.hit(RateLimitItemPerHour(1), actor.name, what):
        record_download(_workspace(request), actor, what, arguments)


def _may_browse(
    request: Request,
    bearer: Bearer,
    basic: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))],
) -> Token:
    """Browsers ask for a password by themselves, and send it unasked: so only for the docs."""
    secret = bearer.credentials if bearer else basic.password if basic else None
    return _admit(request, secret, None, 'Basic realm="The password is any API token"')


MAY_ADD, MAY_BROWSE = Depends(_may_add), Depends(_may_browse)


async def _upload(request: Request) -> Upload:
    """Unless it is declared as text, a broken body is an error, not a case."""
    declared = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Upload(f"body.{_ENDINGS.get(declared, 'json')}", io.BytesIO(await request.body()))


Body = Annotated[Upload, Depends(_upload)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class BodyLimit:
    def __init__(self, app: ASGIApp, megabytes: float) -> None:
        self._app, self._megabytes = app, megabytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[bytes, Any] = dict(scope.get("headers", ()))
        declared, size = int(headers.get(b"content-length", 0)), 0

        def check(count: int) -> None:
            if count > self._megabytes * 2**20:
                cause = f"A body may have {self._megabytes:g} MB (server.max_body_mb). Split it."
                raise HTTPException(413, cause)

        async def counted() -> Message:
            nonlocal size
            check(declared)
            message = await receive()
            check(size := size + len(message.get("body", b"")))
            return message

        await self._app(scope, counted, send)
