"""`escalations` and `acknowledge`."""

from typing import Annotated

import typer

from triage.cli.options import TABLE_ROWS, Analyst, Limit
from triage.cli.output import AsJson, opened, say, show, show_json, show_table
from triage.domain.wording import counted

commands = typer.Typer()


@commands.command()
def escalations(
    context: typer.Context,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List the attacks that nobody has acknowledged, the most severe first."""
    with opened(context, existing=True) as workspace:
        found = workspace.escalations(TABLE_ROWS if limit is None and not as_json else limit)
        total = len(found) if as_json else workspace.health().escalations
    if as_json:
        return show_json(found)
    if not total:
        return say(f"No escalation waits in the workspace {workspace.folder.resolve()}.")
    rows = (
        (
            d.id if d.revision == 1 else d.ref,
            d.time and f"{d.time:%F %R}",
            d.severity,
            d.verdict,
            d.status,
            d.title,
            d.reason,
        )
        for d in found
    )
    show_table(["Id", "Time", "Severity", "Verdict", "Status", "Title", "Why"], rows)
    if more := total - len(found):
        say(f"{counted(more, 'more case')} escalated; raise --limit to see them.")


@commands.command()
def acknowledge(
    context: typer.Context,
    ids: Annotated[list[str], typer.Argument(metavar="ID...")],
    analyst: Analyst = None,
) -> None:
    """Take cases that are in hand off Escalations."""
    with opened(context, existing=True) as workspace:
        count = workspace.acknowledge(*ids, analyst=analyst)
    show(f"Acknowledged {counted(count, 'case')}.")
    if (others := len(set(ids)) - count) > 0:
        say(f"Not in Escalations: {others:,} of those given.", "yellow")
