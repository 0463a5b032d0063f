"""The `triage` command. Heavy imports are lazy, to keep start-up fast."""

import atexit
import gc
import io
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from triage.cli.output import say
from triage.domain.errors import InputError, TriageError
from triage.service.process import tune_process

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = (
    "demo init doctor onboard add run queue escalations show prompt export label feedback rules "
    "base_rules lists eval simulate trust novelty drift zones ui serve destinations token audit "
    "backup prune"
)
for name in _COMMANDS.split():
    app.add_typer(import_module(f"triage.cli.{name}").commands)


@app.callback()
def _options(
    context: typer.Context,
    workspace: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The default is $TRIAGE_WORKSPACE, else ./.triage."),
    ] = None,
) -> None:
    """Find the cases on which LLM agents disagree, and learn from analysts' answers."""
    context.obj = workspace


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)
    if sys.platform == "win32":
        say("On Windows, Grayzone needs WSL: servers and agents use calls that it lacks.", "yellow")
    try:
        app(prog_name="triage")
    except (TriageError, OSError) as error:
        say(f"Error: {error}", style="red")
        sys.exit(2 if isinstance(error, InputError) else 1)
