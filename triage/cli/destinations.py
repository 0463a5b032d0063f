"""`destinations`."""

import json
from typing import Annotated, Any

import typer

from triage.cli.output import AsJson, opened, say, show, show_json, show_table
from triage.domain.errors import InputError, TriageError
lazy from triage.domain.destination_config import Destination
lazy from triage.service.delivery.dispatcher import (
    opened_sender,
    print_owed,
    problem_with,
    send_owed,
)
lazy from triage.workspace import Workspace

commands = typer.Typer()

destinations = typer.Typer(no_args_is_help=True, help="Notifications, webhooks and write-back.")
commands.add_typer(destinations, name="destinations")

Which = Annotated[str | None, typer.Argument(help="The default is all of them.")]


@destinations.command("list")
def list_destinations(context: typer.Context, as_json: AsJson = False) -> None:
    """Show what each is owed, and whether it fails."""
    with opened(context) as workspace:
        found = workspace.destinations()
    if as_json:
        return show_json(found)
    rows = (
        (d.name, d.owed, d.given_up, d.sent_at and f"{d.sent_at:%F %R}", d.problem) for d in found
    )
    show_table(["Name", "Owed", "Not found", "Last sent, UTC", "Problem"], rows)


@destinations.command()
def test(context: typer.Context, name: Which = None) -> None:
    """Send a test message, or an empty batch. For write-back, only read."""
    failed = False
    with opened(context) as workspace:
        for own in _chosen(workspace, name):
            try:
                with opened_sender(workspace, own) as (sender, _):
                    sender.test()
                show(f"The destination {own.name} works.")
            except TriageError as error:
                say(problem_with(own, error), style="red")
                failed = True
    raise typer.Exit(int(failed))


@destinations.command()
def send(
    context: typer.Context,
    name: Which = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the requests as JSON Lines; send nothing.")
    ] = False,
) -> None:
    """Send what is owed, once. `serve` does it all the time."""
    problems = []
    with opened(context) as workspace:
        chosen = _chosen(workspace, name)
        if dry_run:
            for own in chosen:
                print_owed(workspace, own, _print)
        else:
            problems = send_owed(workspace, chosen)
    for problem in problems:
        say(problem, style="red")
    raise typer.Exit(int(bool(problems)))


def _print(request: dict[str, Any]) -> None:
    print(json.dumps(request))


def _chosen(workspace: Workspace, name: str | None) -> list[Destination]:
    known = workspace.config.destinations
    if found := [own for own in known if name in (None, own.name)]:
        return found
    if known:
        raise InputError(f"There is no destination {name!r}: {', '.join(d.name for d in known)}.")
    raise InputError("triage.toml has no [[notify]], [[webhook]] or [[write_back]].")
