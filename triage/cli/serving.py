"""`ui`, `serve`, `worker` and `token`."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from triage.cli.output import AsJson, opened, say, show, show_json, show_table
from triage.errors import InputError

commands = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Make, list and revoke API tokens.")
commands.add_typer(token, name="token")

Port = Annotated[int, typer.Option(min=1, max=65535)]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
LOOPBACK, CONSOLE_PORT, API_PORT = "127.0.0.1", 8501, 8600


@commands.command()
def ui(context: typer.Context, port: Port = CONSOLE_PORT, host: Host = LOOPBACK) -> None:
    """Open the review console. Beyond loopback, it needs sign-in."""
    with opened(context) as workspace:
        workspace.close()
    serve_console(workspace.folder, port, host)


def serve_console(folder: Path, port: int, host: str = LOOPBACK) -> None:
    """Become the console, which leaves behind any model that this process has loaded."""
    sys.stdout.flush()
    # -P keeps a user's own memory.py or ui.py from being imported in place of ours.
    arguments = ["-P", "-m", "ui", str(folder.resolve()), host, str(port)]
    os.execv(sys.executable, [sys.executable, *arguments])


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
    from triage.config import workspace_folder
    from triage.service.listening import listen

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
    from triage.service.live import Live

    with _from_extra("postgres"):
        from triage.service.worker import work

    _start_log()
    work(Live(context.obj))


@token.command()
def create(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="Recorded on its labels and rules.")] = None,
    scope: Annotated[
        list[str] | None, typer.Option(help="intake (the default), read or review. Repeat it.")
    ] = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    scopes = [word.strip() for given in scope or ["intake"] for word in given.split(",")]
    with opened(context) as workspace:
        made, secret = workspace.tokens.create(name, scopes)
    show(secret)
    say(f"That is the token {made.name}, for {' and '.join(made.scopes)}. It is not shown again.")


@token.command("list")
def list_tokens(context: typer.Context, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    with opened(context) as workspace:
        found = workspace.tokens.list()
    if as_json:
        return show_json(found)
    rows = (
        (
            t.name,
            ", ".join(t.scopes),
            f"{t.made_at:%F %R}",
            t.revoked_at and f"{t.revoked_at:%F %R}",
        )
        for t in found
    )
    show_table(["Name", "Scopes", "Made", "Revoked"], rows)


@token.command()
def revoke(context: typer.Context, name: str) -> None:
    """Stop a token from working, at once."""
    with opened(context) as workspace:
        workspace.tokens.revoke(name)
    show(f"The token {name} is revoked.")
