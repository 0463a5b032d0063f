"""`serve` and `worker`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from triage.cli.options import API_PORT, LOOPBACK, Host, Port
from triage.cli.output import say
from triage.domain.errors import InputError
lazy from triage.domain.config import workspace_folder
lazy from triage.service.listening import listen
lazy from triage.service.live import Live

commands = typer.Typer()


@contextmanager
def _from_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"In Grayzone's folder, run: pip install '.[{name}]'"
        raise InputError(f"This needs {error.name}, from the extra `{name}`. {remedy}") from None


def _start_log() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("triage").setLevel(logging.INFO)


@commands.command()
def serve(context: typer.Context, port: Port = API_PORT, host: Host = LOOPBACK) -> None:
    """Take alerts over HTTP, and triage them as they come."""
    with _from_extra("server"):
        import uvicorn

        from triage.service.api import build_api

    _start_log()
    api, listener = build_api(workspace_folder(context.obj)), listen(host, port)
    if not api.state.live.workspace().config.committee:
        say("There is no committee, so only precedents decide. See `triage init`.", "yellow")
    say(f"The API is at http://{host}:{port}, and its docs at /docs.")
    # An access log would hold the tokens that come in URLs.
    config = uvicorn.Config(api, access_log=False, log_config=None, ws="none")
    uvicorn.Server(config).run([listener])


@commands.command()
def worker(context: typer.Context) -> None:
    """Triage cases from PostgreSQL, beside any number of other workers."""
    with _from_extra("postgres"):
        from triage.service.worker import work

    _start_log()
    work(Live(context.obj))
