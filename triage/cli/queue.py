"""`queue`."""

from typing import Annotated

import typer

from triage.cli.options import TABLE_ROWS, Limit
from triage.cli.output import AsJson, opened, say, show_json, show_table
from triage.domain.wording import counted

commands = typer.Typer()


@commands.command()
def queue(
    context: typer.Context,
    lane: Annotated[str, typer.Option(help="disagreement, novel or spot-check.")] = "disagreement",
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List the cases that wait for an analyst, the most useful first."""
    with opened(context, existing=True) as workspace:
        items = workspace.queue(lane, TABLE_ROWS if limit is None and not as_json else limit)
        waiting = workspace.health().waiting[lane] if not as_json else 0
    if as_json:
        show_json(items)
    elif items:
        rows = (
            (i.id, i.cases, i.first_seen and f"{i.first_seen:%F %R}", i.verdict, i.title, i.reason)
            for i in items
        )
        show_table(["Id", "Cases", "First seen", "Best guess", "Title", "Why"], rows)
        if more := waiting - sum(item.cases for item in items):
            say(f"{counted(more, 'more case')} waiting; raise --limit to see them.")
    else:
        say(f"Nothing waits in the {lane} lane of the workspace {workspace.folder.resolve()}.")
