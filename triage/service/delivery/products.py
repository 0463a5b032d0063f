"""A product's API, described as data in `data/sources/write_back.toml`, and the calls to it."""

import re
import time
import tomllib
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

import orjson
from pydantic import Field
from yarl import URL

from triage.cases.paths import texts_at, values_at
from triage.cases.sources import holds
from triage.domain.config import secret_in
from triage.domain.destination_config import WriteBackConfig
from triage.domain.member_config import Section
from triage.domain.source import Paths
from triage.service.delivery.http import FORM, DeliveryFailed, DryHttp, Http, Request

Record = dict[str, Any]
_PLACEHOLDER = re.compile(r"\{([\w.]+)\}")
_PAGE, _MAX_PAGES, _TOKEN_MARGIN = 100, 200, 60


class Step(Section):
    """One request. The file's head explains each key."""

    method: str = "GET"
    path: str
    query: dict[str, str] = Field(default_factory=dict)
    body: Record | None = None
    form: dict[str, str] | None = None
    items: Paths = ()
    next_link: Paths = ()
    paged: bool = False
    failed: str | None = None


class Lookup(Step):
    id: str
    members: Step | None = None
    member_id: Paths = ()
    version: Paths = ()


class Product(Section):
    authorization: str = "Bearer"
    headers: dict[str, str] = Field(default_factory=dict)
    query: dict[str, str] = Field(default_factory=dict)
    find: tuple[Lookup, ...]
    target: Paths = ()
    unlisted_is_open: bool = False
    closed: str
    taken: str
    judged: tuple[str, ...]
    comments: Step
    comment_text: Paths
    comment: Step
    close: Step
    reopen: Step
    ping: Step

    def is_judged(self, record: Record) -> bool:
        return all(holds(test, record) for test in self.judged)


@cache
def product_named(name: str) -> Product:
    text = (files("grayzone_data") / "sources" / "write_back.toml").read_text("utf-8")
    return Product.model_validate(tomllib.loads(text)[name])


def filled(template: Any, value_of: Callable[[str], Any]) -> Any:
    """In one pass, so a value is never read as a template. A lone placeholder keeps its type."""
    if isinstance(template, dict):
        parts = {key: filled(inner, value_of) for key, inner in template.items()}
        return {key: value for key, value in parts.items() if value is not None}
    if isinstance(template, list):
        return [filled(inner, value_of) for inner in template]
    if not isinstance(template, str):
        return template
    if lone := _PLACEHOLDER.fullmatch(template):
        return value_of(lone[1])
    return _PLACEHOLDER.sub(lambda found: str(value_of(found[1])), template)


class Client:
    def __init__(self, config: WriteBackConfig, http: Http) -> None:
        self.product, self.dry = product_named(config.product), isinstance(http, DryHttp)
        self._config, self._http = config, http
        variable = config.oauth.client_secret_env if config.oauth else config.token_env
        self._secret = "" if self.dry else secret_in(variable or "")
        self._token, self._good_until = "", 0.0

    def call(self, step: Step, values: Record, link: str | None = None) -> Any:
        """An access token that is refused is renewed once."""
        try:
            raw = self._http.call(self._request(step, values, link))
        except DeliveryFailed as error:
            if error.status != 401 or not self._token:
                raise
            self._good_until = 0
            raw = self._http.call(self._request(step, values, link))
        reply = _parsed(raw) if raw else {}
        if step.failed and isinstance(reply, dict) and holds(step.failed, reply):
            raise DeliveryFailed("the product answered that it failed", 400)
        return reply

    def items(self, step: Step, values: Record) -> Iterator[Record]:
        """Those of all pages."""
        link = None
        for start in range(0, _MAX_PAGES * _PAGE, _PAGE):
            reply = self.call(step, values | {"start": start, "end": start + _PAGE}, link)
            found = [item for path in step.items or [""] for item in values_at(reply, path)]
            yield from (item for item in found if isinstance(item, dict) and item)
            link = text_in(reply, step.next_link) if isinstance(reply, dict) else None
            if not link and not (step.paged and len(found) >= _PAGE):
                return
        raise DeliveryFailed(f"a list has over {_MAX_PAGES} pages", 400)

    def _request(self, step: Step, values: Record, link: str | None) -> Request:
        def value_of(name: str) -> Any:
            found: Any = values
            for key in name.split("."):
                found = found.get(key) if isinstance(found, dict) else None
            return f"<{name}>" if found is None and self.dry else found

        headers = {"Accept": "application/json", **self.product.headers}
        headers["Authorization"] = f"{self.product.authorization} {self._access()}"
        body = None
        if step.form is not None:
            body, headers["Content-Type"] = urlencode(filled(step.form, value_of)).encode(), FORM
        elif step.body is not None:
            body = orjson.dumps(filled(step.body, value_of))
            headers["Content-Type"] = "application/json"
        path = filled(step.path, lambda name: quote(str(value_of(name)), safe=""))
        query = urlencode(self.product.query | filled(step.query, value_of), quote_via=quote)
        url = link or f"{self._config.url.rstrip('/')}{path}{'?' * bool(query)}{query}"
        if _server(url) != _server(self._config.url):
            raise DeliveryFailed("the next page is on another server, which gets no token", 400)
        return Request(step.method, url, headers, body)

    def _access(self) -> str:
        if self.dry or not (oauth := self._config.oauth):
            return self._secret
        if time.time() > self._good_until:
            form = {
                "grant_type": "client_credentials",
                "client_id": oauth.client_id,
                "client_secret": self._secret,
                "scope": oauth.scope or f"{URL(self._config.url).origin()}/.default",
            }
            request = Request(
                "POST", oauth.token_url, {"Content-Type": FORM}, urlencode(form).encode()
            )
            try:
                reply = _parsed(self._http.call(request))
                self._token, seconds = reply["access_token"], float(reply.get("expires_in", 300))
            except (DeliveryFailed, KeyError, TypeError, ValueError) as error:
                cause = error if isinstance(error, DeliveryFailed) else "no access_token"
                wait = getattr(error, "retry_after", 0)
                raise DeliveryFailed(f"oauth.token_url gave no token: {cause}", 0, wait) from None
            self._good_until = time.time() + seconds - _TOKEN_MARGIN
        return self._token


def text_in(record: Record, paths: Paths) -> str:
    return next((text for path in paths for text in texts_at(record, path)), "")


def _parsed(raw: bytes) -> Any:
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        raise DeliveryFailed("the reply is not JSON, so `url` may not be the API's") from None


def _server(url: str) -> tuple[str, str | None, int | None] | None:
    try:
        parts = URL(url)
    except ValueError:
        return None
    return parts.scheme, parts.host, parts.port
