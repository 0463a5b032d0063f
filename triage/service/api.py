"""`triage serve`: puts the API together, and keeps triage and deliveries going behind it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, JSONResponse
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from triage.domain.case import UnknownCase
from triage.domain.errors import AccessDenied, InputError, TriageError
from triage.domain.fields import storable
from triage.service import endpoints, review_endpoints, rule_endpoints
from triage.service.access import MAY_BROWSE, BodyLimit, allowed
from triage.service.background import Background
from triage.service.delivery.dispatcher import Dispatcher
from triage.service.live import Live
from triage.service.metrics import TimeRequests, WorkspaceGauges

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5


def build_api(folder: Path) -> FastAPI:
    background = Background(folder.resolve(), "triage")
    live = Live(folder, background=background.request)
    config = live.workspace().config
    dispatcher = Dispatcher(live)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            chores = [_keep_triaging(live, background), _keep_delivering(dispatcher)]
            tasks = [group.create_task(chore) for chore in chores]
            yield
            for task in tasks:
                task.cancel()
        dispatcher.close()
        background.close()

    app = FastAPI(
        title="Grayzone", version=version("grayzone"), lifespan=lifespan, openapi_url=None
    )
    app.state.live, app.state.limiter = live, FixedWindowRateLimiter(MemoryStorage())
    registry = CollectorRegistry()
    registry.register(WorkspaceGauges(live, background))
    app.add_middleware(BodyLimit, megabytes=config.server.max_body_mb)
    app.add_middleware(TimeRequests, registry=registry)
    for error in (TriageError, OSError, RequestValidationError):
        app.add_exception_handler(error, _refuse)
    for module in (endpoints, review_endpoints, rule_endpoints):
        app.include_router(module.router)
    app.include_router(_docs(app))

    @app.get("/health")
    def health() -> dict[str, str]:
        """Whether the database answers. It needs no token, and says nothing else."""
        with live.workspace().database.reading():
            return {"status": "ok"}

    @app.get("/metrics", dependencies=[allowed("health")], response_class=Response)
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        error = InputError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}")
    if isinstance(error, InputError):
        status = {UnknownCase: 404, AccessDenied: 403}.get(type(error), 422)
        return JSONResponse({"detail": storable(str(error))}, status)
    log.error("%s", error)
    cause = str(error) if hasattr(request.state, "token") else "The database does not answer."
    return JSONResponse({"detail": cause}, 503, {"Retry-After": "5"})


def _docs(app: FastAPI) -> APIRouter:
    """Swagger's files come from here, as FastAPI's own page would fetch them from a CDN."""
    router = APIRouter(dependencies=[MAY_BROWSE], include_in_schema=False)

    @router.get("/openapi.json")
    def schema() -> Response:
        return JSONResponse(app.openapi())

    @router.get("/docs")
    def page() -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title=app.title,
            swagger_js_url="docs/swagger-ui-bundle.js",
            swagger_css_url="docs/swagger-ui.css",
            swagger_favicon_url="data:,",
            swagger_ui_parameters={"validatorUrl": None},
        )

    @router.get("/docs/{name}")
    def asset(name: Literal["swagger-ui-bundle.js", "swagger-ui.css"]) -> Response:
        return FileResponse(str(files("fastapi_offline") / "static" / name))

    return router


async def _keep_triaging(live: Live, background: Background) -> None:
    said: set[str | None] = set()
    while True:
        background.request()
        for problem in filter(None, {live.problem, background.problem} - said):
            log.error("%s", problem)
        said = {live.problem, background.problem}
        await asyncio.sleep(_TICK_SECONDS)


async def _keep_delivering(dispatcher: Dispatcher) -> None:
    while True:
        with suppress(TriageError, OSError):
            await asyncio.to_thread(dispatcher.attend)
        await asyncio.sleep(_TICK_SECONDS)
