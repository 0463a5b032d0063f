"""`label`."""

from typing import Annotated

import typer

from triage.cli.options import Analyst
from triage.cli.output import opened, show

commands = typer.Typer()


@commands.command()
def label(
    context: typer.Context,
    id: str,
    verdict: str,
    reason: Annotated[str, typer.Option(help="Shown to the committee with this precedent.")] = "",
    analyst: Analyst = None,
) -> None:
    """Record an analyst's verdict on a case."""
    with opened(context, existing=True) as workspace:
        decision = workspace.label(id, verdict, reason, analyst=analyst, learn=False)
        conflict = " Label it once more to settle that." if decision.status == "review" else ""
        show(f"{decision.id}: {decision.reason}{conflict}")
        workspace.learn()
