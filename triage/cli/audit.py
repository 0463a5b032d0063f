"""`audit`."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import typer

from triage.cli.output import opened
from triage.domain.errors import InputError
lazy from triage.admin.audit import as_line

commands = typer.Typer()


@commands.command()
def audit(
    context: typer.Context,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2027-01-31, in UTC by default.")
    ] = None,
    who: Annotated[str, typer.Option(metavar="NAME", help="Any part of a name.")] = "",
    action: Annotated[str | None, typer.Option(help="Such as label, rule or download.")] = None,
) -> None:
    """Print who did what and when, oldest first, as JSON Lines."""
    start = _time(since) if since else None
    with opened(context, existing=True) as workspace:
        sys.stdout.writelines(map(as_line, workspace.audit(start, who, action)))


def _time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"--since {text!r} is not like 2027-01-31 or 2027-01-31T09:00.") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
