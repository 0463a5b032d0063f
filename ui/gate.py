"""Turns away other sites' pages, and with a trusted header, all who do not come by the proxy."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from triage.domain.console_config import ConsoleConfig


class Gate:
    def __init__(self, app: ASGIApp, config: ConsoleConfig, url: str) -> None:
        self._app, self._config = app, config
        self._hosts = {"127.0.0.1", "localhost", "::1", urlsplit(url).hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] != "lifespan" and (refusal := self._refusal(scope)):
            answer = (
                PlainTextResponse(refusal, 403) if scope["type"] == "http" else WebSocketClose()
            )
        await answer(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        headers, peer = Headers(scope=scope), ip_address(scope["client"][0])
        if self._config.trusted_header and not any(peer in net for net in self._config.proxies):
            return "The console takes connections only from console.proxies."
        host = headers.get("host", "")
        # Another name is DNS rebinding; another origin is a page that the analyst has open.
        if host.rsplit(":", not host.endswith("]"))[0].strip("[]").lower() not in self._hosts:
            return "The console is not known by this name. See console.url in triage.toml."
        if (origin := headers.get("origin")) and origin.partition("://")[2] != host:
            return "The console takes no requests from other sites. A proxy must pass on Host."
        return None
