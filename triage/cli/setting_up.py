"""`demo`, `init` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.deciding import describe_totals
from triage.cli.output import opened, say, show, show_table
from triage.cli.serving import CONSOLE_PORT, Port, serve_console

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
    from triage.config import EMBEDDED_NOTICE
    from triage.demo import prepare_folder, run_demo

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
    show(describe_totals(workspace.totals()))
    say(f"To go on from here: triage --workspace {workspace.folder} queue")
    if ui:
        serve_console(workspace.folder, port)


@commands.command()
def init(
    context: typer.Context,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A member, in litellm's spelling. Repeat it for more."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The server of these models.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="alert-triage (the default) or hotel-reviews.")
    ] = None,
) -> None:
    """Write a commented triage.toml, or add members to it."""
    from triage.config import FILE_NAME, workspace_folder, write_config

    path = workspace_folder(context.obj) / FILE_NAME
    write_config(path, task, model or [], base_url)
    show(f"Wrote {path}.")


@commands.command()
def doctor(context: typer.Context) -> None:
    """Check the config, the database and each member. This makes one call to each."""
    from triage.doctor import examine

    with opened(context) as workspace:
        findings = examine(workspace)
    show_table(None, (("ok" if f.ok else "FAILED", f.subject, f.detail) for f in findings))
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)
