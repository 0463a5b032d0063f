"""`doctor`."""

import typer

from triage.cli.output import opened, show_table
lazy from triage.admin.doctor import examine

commands = typer.Typer()


@commands.command()
def doctor(context: typer.Context) -> None:
    """Check the config, the database and each member. This makes one call to each."""
    with opened(context) as workspace:
        findings = examine(workspace.pipeline)
    show_table(None, (("ok" if f.ok else "FAILED", f.subject, f.detail) for f in findings))
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)
