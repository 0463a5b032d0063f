"""`prune`."""

from typing import Annotated

import typer

from triage.cli.output import opened, say, show
from triage.domain.wording import counted

commands = typer.Typer()


@commands.command()
def prune(
    context: typer.Context,
    older_than: Annotated[float, typer.Option(min=0, max=36500, metavar="DAYS")],
    waiting: Annotated[
        bool, typer.Option("--waiting", help="Also open cases and unacknowledged escalations.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and delete nothing.")] = False,
) -> None:
    """Delete old cases that nobody has labelled."""
    with opened(context, existing=True) as workspace:
        done = workspace.prune(older_than, waiting=waiting, dry_run=dry_run)
    show(f"{'Would delete' if dry_run else 'Deleted'} {counted(done.deleted, 'case')}.")
    if done.waiting:
        say(f"Old cases that still wait for someone: {done.waiting:,}. --waiting deletes them too.")
