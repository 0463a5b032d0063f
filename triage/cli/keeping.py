"""`backup`, `restore` and `prune`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.output import opened, progress_shown, say, show
from triage.wording import counted

commands = typer.Typer()


@commands.command()
def backup(context: typer.Context, file: Path) -> None:
    """Write the whole workspace to one ZIP file. It may be in use."""
    with opened(context) as workspace:
        count = workspace.backup(file)
    show(f"Wrote {file}, with {counted(count, 'case')}.")


@commands.command()
def restore(context: typer.Context, file: Path) -> None:
    """Fill a new workspace from a backup, on SQLite or PostgreSQL."""
    from triage.backup import restore

    with progress_shown() as progress:
        count = restore(file, context.obj, progress)
    show(f"Restored {counted(count, 'case')}.")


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
    with opened(context) as workspace:
        done = workspace.prune(older_than, waiting=waiting, dry_run=dry_run)
    show(f"{'Would delete' if dry_run else 'Deleted'} {counted(done.deleted, 'case')}.")
    if done.waiting:
        say(f"Old cases that still wait for someone: {done.waiting:,}. --waiting deletes them too.")
