"""Sign-in by OIDC, in front of Streamlit.

Streamlit's own keeps the identity in each tab, so it cannot sign the other tabs out. It also drops
the address that was asked for, and hides why a sign-in failed.
"""

import logging
import secrets
from typing import Any
from urllib.parse import urlencode, urlsplit

from authlib.integrations.starlette_client import OAuth, OAuthError  # type: ignore[import-untyped]
from jinja2 import Environment, PackageLoader
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from triage.domain.config import secret_in
from triage.domain.console_config import OidcConfig
from triage.domain.errors import AccessDenied
from triage.domain.fields import storable
from triage.domain.wording import inert
from triage.service.sessions import SESSION_HEADER, SESSION_SECONDS, Sessions

log = logging.getLogger(__name__)

_PAGE = Environment(loader=PackageLoader("ui"), autoescape=True).get_template("sign_in.html")
_TIMEOUT_SECONDS, _LONGEST_LINK = 10, 1500
_PROOFS = ("email_verified", "xms_edov")
"""The second is Entra ID's: the tenant owns the address's domain."""


def identity_in(claims: dict[str, Any], claim: str) -> str:
    if not isinstance(name := claims.get(claim), str) or not name:
        raise AccessDenied(f"The provider gave no claim {claim!r}. See oidc.identity_claim.")
    if claim == "email" and not any(str(claims.get(p)).lower() in ("true", "1") for p in _PROOFS):
        raise AccessDenied(
            f"The address {name} is not verified by the provider, so it could be anyone's. "
            "If the provider verifies no addresses, set oidc.identity_claim."
        )
    return storable(name)


class SignIn:
    def __init__(self, app: ASGIApp, config: OidcConfig, url: str, sessions: Sessions) -> None:
        self._app, self._config, self._sessions = app, config, sessions
        self._base, self._secure = urlsplit(url).path.rstrip("/"), url.startswith("https:")
        self._callback_url = f"{url.rstrip('/')}/oauth2callback"
        # Cookies ignore ports, and one host may have a console for each workspace.
        self._cookie = f"grayzone_session_{urlsplit(url).port or ''}"
        self._provider = OAuth().register(
            "provider",
            client_id=config.client_id,
            client_secret=secret_in(config.client_secret_env),
            server_metadata_url=config.metadata_url,
            client_kwargs={
                "scope": "openid email profile",
                "prompt": "select_account",
                "code_challenge_method": "S256",
                "timeout": _TIMEOUT_SECONDS,
            },
        )
        self._steps = {
            f"{self._base}/auth/login": self._login,
            f"{self._base}/oauth2callback": self._callback,
            f"{self._base}/auth/logout": self._logout,
        }
        pending = Middleware(
            SessionMiddleware,
            secret_key=secrets.token_hex(32),
            session_cookie=f"{self._cookie}_pending",
            max_age=1800,
            path=self._base or "/",
            https_only=self._secure,
        )
        routes = [Route(path, step) for path, step in self._steps.items()]
        self._own = Starlette(routes=routes, middleware=[pending])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "lifespan" or scope["path"] == f"{self._base}/_stcore/health":
            pass
        elif scope["path"] in self._steps:
            answer = self._own
        elif self._sessions.find(key := self._key(HTTPConnection(scope))):
            others = [pair for pair in scope["headers"] if pair[0] != SESSION_HEADER.encode()]
            scope = {**scope, "headers": [*others, (SESSION_HEADER.encode(), key.encode())]}
        elif scope["type"] == "http":
            path = (scope.get("raw_path") or b"/").partition(b"?")[0]
            link = b"?".join(filter(None, [path, scope["query_string"]])).decode("latin-1")
            is_page = scope["method"] in ("GET", "HEAD") and "/_stcore/" not in scope["path"]
            answer = self._page(link, status=200 if is_page else 403)
        else:
            answer = WebSocketClose()
        await answer(scope, receive, send)

    def _key(self, request: HTTPConnection) -> str:
        return request.cookies.get(self._cookie, "")

    def _page(self, link: str | None, problem: str = "", status: int = 200) -> Response:
        page = _PAGE.render(base=self._base, link=self._own_link(link), problem=inert(problem))
        return HTMLResponse(page, status, {"Cache-Control": "no-store"})

    def _own_link(self, link: str | None) -> str:
        """Never another site's: browsers read `//host` and `/\\host` as one."""
        home = f"{self._base}/"
        if link and link.startswith(home) and link.isprintable() and len(link) < _LONGEST_LINK:
            return home if link[1:2] in ("/", "\\") else link
        return home

    async def _login(self, request: Request) -> Response:
        request.session["link"] = link = self._own_link(request.query_params.get("link"))
        try:
            answer: Response = await self._provider.authorize_redirect(request, self._callback_url)
        except Exception as error:
            return self._failed(link, error)
        return answer

    async def _callback(self, request: Request) -> Response:
        link = self._own_link(request.session.get("link"))
        if not {"code", "error"} & request.query_params.keys():
            # The provider also sends people here after signing them out.
            return RedirectResponse(link, 302)
        try:
            token = await self._provider.authorize_access_token(request)
            name = identity_in(token.get("userinfo") or {}, self._config.identity_claim)
        except Exception as error:
            return self._failed(link, error)
        request.session.clear()
        self._sessions.end(self._key(request))
        key = self._sessions.begin(name, token["id_token"])
        return self._with_cookie(RedirectResponse(link, 302), key, SESSION_SECONDS)

    async def _logout(self, request: Request) -> Response:
        session, onward = self._sessions.end(self._key(request)), f"{self._base}/"
        if session and (end := self._provider.server_metadata.get("end_session_endpoint")):
            query = {
                "client_id": self._config.client_id,
                "id_token_hint": session.id_token,
                "post_logout_redirect_uri": self._callback_url,
            }
            onward = f"{end}{'&' if '?' in end else '?'}{urlencode(query)}"
        return self._with_cookie(RedirectResponse(onward, 302), "", 0)

    def _with_cookie(self, response: Response, key: str, seconds: int) -> Response:
        path = self._base or "/"
        response.set_cookie(
            self._cookie, key, seconds, path=path, secure=self._secure, httponly=True
        )
        return response

    def _failed(self, link: str, error: Exception) -> Response:
        if isinstance(error, AccessDenied):
            status, problem = 403, str(error)
        elif isinstance(error, OAuthError) and error.error == "mismatching_state":
            status, problem = 400, "This sign-in is too old, or was already used. Try again."
        elif isinstance(error, OAuthError):
            cause = ": ".join(str(part)[:300] for part in (error.error, error.description) if part)
            status, problem = 403, f"The provider refused the sign-in ({cause})."
        else:
            host = urlsplit(self._config.metadata_url).hostname
            status = 502
            problem = (
                f"The provider at {host} gave no usable answer ({type(error).__name__}). "
                "Try again; if it lasts, have oidc.metadata_url checked."
            )
        log.warning("%s", inert(problem).replace("\n", " "))
        return self._page(link, problem, status)
