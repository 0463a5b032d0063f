"""`backup` and `restore`."""

from pathlib import Path

import typer

from triage.cli.output import opened, progress_shown, show
from triage.domain.wording import counted
lazy from triage.admin import backup as backups

commands = typer.Typer()


@commands.command()
def backup(context: typer.Context, file: Path) -> None:
    """Write the whole workspace to one ZIP file. It may be in use."""
    with opened(context, existing=True) as workspace:
        count = workspace.backup(file)
    show(f"Wrote {file}, with {counted(count, 'case')}.")


@commands.command()
def restore(context: typer.Context, file: Path) -> None:
    """Fill a new workspace from a backup, on SQLite or PostgreSQL."""
    with progress_shown() as progress:
        count = backups.restore(file, context.obj, progress)
    show(f"Restored {counted(count, 'case')}.")
