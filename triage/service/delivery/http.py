"""One destination's HTTP calls. Errors quote no path and no reply, as either may hold a key."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl

import aiohttp
import orjson
from yarl import URL

from triage.committee.network import connection_failure, proxy_for, route
from triage.domain.errors import TriageError

_TIMEOUT_SECONDS, _LONGEST_PAUSE, _MAX_REPLY_BYTES = 15, 3600, 32 << 20
FORM = "application/x-www-form-urlencoded"


class DeliveryFailed(TriageError):
    def __init__(self, cause: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.status, self.retry_after = status, retry_after


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    secret_url: bool = False


class Http:
    """It blocks, as each destination has a thread of its own."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner()
        self._session: aiohttp.ClientSession | None = None

    def call(self, request: Request) -> bytes:
        """The body of a 2xx reply. A redirect is not followed, as it would take the token along."""
        try:
            return self._runner.run(self._call(request))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            known = connection_failure(error, route(request.url))
            raise DeliveryFailed(str(known or type(error).__name__).rstrip(".")) from None

    async def _call(self, request: Request) -> bytes:
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS), cookie_jar=aiohttp.DummyCookieJar()
        )
        async with self._session.request(
            request.method,
            URL(request.url),
            data=request.body,
            headers=request.headers,
            allow_redirects=False,
            proxy=proxy_for(request.url),
        ) as response:
            if response.status // 100 != 2:
                wait = _seconds_in(response.headers.get("Retry-After", ""))
                raise DeliveryFailed(f"HTTP {response.status}", response.status, wait)
            body = bytearray()
            async for part in response.content.iter_any():
                body += part
                if len(body) > _MAX_REPLY_BYTES:
                    raise DeliveryFailed("the reply is too large")
            return bytes(body)

    def close(self) -> None:
        if self._session:
            self._runner.run(self._session.close())
        self._runner.close()


class DryHttp(Http):
    """For a dry run: it shows each request, without its headers or the secret parts of its URL."""

    def __init__(self, show: Callable[[dict[str, Any]], None]) -> None:
        super().__init__()
        self.show = show

    def call(self, request: Request) -> bytes:
        body: Any = request.body and request.body.decode()
        if body:
            is_form = request.headers.get("Content-Type") == FORM
            body = dict(parse_qsl(body)) if is_form else orjson.loads(body)
        url = route(request.url) if request.secret_url else request.url
        self.show({"method": request.method, "url": url, "body": body})
        return b""


def _seconds_in(retry_after: str) -> float:
    with suppress(ValueError):
        is_number = retry_after.strip().isdecimal()
        wait = int(retry_after) if is_number else _until(retry_after)
        return min(max(wait, 0), _LONGEST_PAUSE)
    return 0


def _until(date: str) -> float:
    return parsedate_to_datetime(date).timestamp() - time.time()
