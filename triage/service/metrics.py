"""Prometheus metrics: requests as they happen, and the workspace when scraped."""

import time
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from triage.domain.outcome import Status
from triage.review.queue import LANES
from triage.service.background import Background
from triage.service.live import Live
from triage.service.upkeep import live_workers


class WorkspaceGauges(Collector):
    def __init__(self, live: Live, background: Background) -> None:
        self._live, self._background = live, background

    def collect(self) -> Iterator[GaugeMetricFamily]:
        workspace = self._live.workspace()
        health = workspace.health()
        for name, label, values, counts in (
            ("cases", "status", get_args(Status), health.by_status),
            ("waiting", "lane", (*LANES, "parked"), health.waiting),
        ):
            family = GaugeMetricFamily(f"grayzone_{name}", f"Cases, by {label}.", labels=[label])
            for value in values:
                family.add_metric([value], counts[value])
            yield family
        own = filter(None, [self._live.problem, self._background.problem])
        for name, meaning, count in (
            ("escalations", "Attacks that nobody has acknowledged.", health.escalations),
            ("problems", "Failing members, jobs and destinations.", len([*health.problems, *own])),
            ("calls_today", "Calls counted toward max_calls_per_day.", health.calls_today),
            ("workers", "Workers that are alive.", live_workers(workspace.database)),
        ):
            yield GaugeMetricFamily(f"grayzone_{name}", meaning, count)


class TimeRequests:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "grayzone_request_seconds", "Time to answer.", ["route", "status"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._seconds.labels(route, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, timed)
