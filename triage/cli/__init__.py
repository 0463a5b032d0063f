"""The `triage` command. Heavy imports are lazy, to keep start-up fast."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, cast

import typer

from triage.cli.output import say
from triage.domain.errors import InputError, TriageError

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
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # The libraries make many lasting objects; scanning them took a fifth of a short command.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)
    # Models run on the processor. This GPU compiler is slow to load, and complains at such an exit.
    sys.modules.setdefault("triton", cast(ModuleType, None))
    if sys.platform == "win32":
        say("On Windows, Grayzone needs WSL: servers and agents use calls that it lacks.", "yellow")
    try:
        app(prog_name="triage")
    except (TriageError, OSError) as error:
        say(f"Error: {error}", style="red")
        sys.exit(2 if isinstance(error, InputError) else 1)
