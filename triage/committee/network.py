"""What all outgoing calls share: one rule for proxies, and plain words for a failed connection."""

import errno
import logging
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit
lazy from urllib.request import getproxies, getproxies_environment, proxy_bypass

from triage.committee.member import CallFailed

log = logging.getLogger(__name__)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return host.rpartition(".")[2] == "localhost"


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this address. This machine never has one."""
    parts, proxies = urlsplit(url), getproxies()
    proxy, host = proxies.get(parts.scheme) or proxies.get("all"), parts.hostname or ""
    if not proxy or _is_loopback(host) or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def exempt_if_loopback(url: str) -> None:
    """For litellm, which takes no proxy for a call, but reads the variables as `proxy_for` does."""
    host, proxies = urlsplit(url).hostname or "", getproxies_environment()
    exempt = proxies.pop("no", "")
    if proxies and _is_loopback(host) and not {host, "*"} & set(exempt.split(",")):
        os.environ["no_proxy"] = f"{exempt},{host}".lstrip(",")


def route(url: str) -> str:
    """The server, and any proxy, without the parts of an address that may hold a key."""
    server, proxy = _origin(url), proxy_for(url)
    return f"{server} through the proxy {_origin(proxy)}" if proxy else server


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


@cache
def announce(member: str, destination: str) -> None:
    """Once in a process, before the first case leaves."""
    log.info("Cases for %s go to %s.", member, destination)


def connection_failure(error: BaseException, destination: str) -> CallFailed | None:
    """By the first cause, as the clients report most of these as timeouts."""
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            remedy = "If your own authority signed it, name that one's file in SSL_CERT_FILE."
            return CallFailed(f"The certificate of {destination} is not trusted. {remedy}", "stop")
        if isinstance(cause, ssl.SSLError):
            return CallFailed(f"TLS failed with {destination}", "retry")
        if isinstance(cause, socket.gaierror):
            return CallFailed(f"the name was not found: {destination}", "retry")
        if isinstance(cause, OSError) and cause.errno == errno.ECONNREFUSED:
            return CallFailed(f"the connection was refused: {destination}", "retry")
    return None


def _causes(error: BaseException) -> Iterator[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return reversed(chain)
