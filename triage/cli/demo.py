"""`demo`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.options import CONSOLE_PORT, LOOPBACK, Port
from triage.cli.output import opened, say, show
from triage.cli.run import describe_totals
from triage.cli.ui import serve_console
lazy from triage.demo import prepare_folder, run_demo
lazy from triage.domain.member_config import EMBEDDED_NOTICE
lazy from triage.service.listening import listen

commands = typer.Typer()

_DEMO_FOLDER = Path(".triage-demo")


@commands.command()
def demo(
    context: typer.Context,
    ui: Annotated[bool, typer.Option(help="Open the console afterwards.")] = True,
    task: Annotated[str, typer.Option(help="alert-triage or hotel-reviews.")] = "alert-triage",
    port: Port = CONSOLE_PORT,
) -> None:
    """Run the whole loop on sample cases, with small built-in models."""
    if ui:
        # Voting takes minutes, too long to find only then that the port is taken.
        listen(LOOPBACK, port).close()
    context.obj = prepare_folder(context.obj, _DEMO_FOLDER, task)
    say(EMBEDDED_NOTICE, style="yellow")
    with opened(context) as workspace:
        result = run_demo(workspace, task)
        workspace.close()
    for stage, measured in (("Before memory", result.before), ("After memory", result.after)):
        show(
            f"{stage}: {measured.split} of {result.cases} cases split "
            f"({measured.split / result.cases:.0%}); "
            f"{measured.right / result.cases:.0%} of verdicts match the sample's labels."
        )
    show(f"Memory is {result.labels} earlier cases, model-labelled. Figures vary from run to run.")
    if result.arrived:
        show(f"Then {result.arrived} more alerts came: recurrences, bursts and one incident.")
    show(describe_totals(workspace.totals()))
    say(f"To go on from here: triage --workspace {workspace.folder} queue")
    if ui:
        serve_console(workspace.folder, port)
