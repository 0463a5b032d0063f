"""`drift`."""

from typing import Annotated

import typer

from triage.cli.output import AsJson, opened, show, show_json, show_table, some
from triage.domain.wording import counted, percent
lazy from triage.insight.drift import Drift

commands = typer.Typer()


@commands.command()
def drift(
    context: typer.Context,
    days: Annotated[
        float | None, typer.Option(min=0.001, max=36500, help="The recent window; 7 by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether the inputs, the mix of verdicts or the analysts' policy have changed."""
    with opened(context, existing=True) as workspace:
        found = workspace.drift(days)
    (show_json if as_json else _print_drift)(found)


def _print_drift(found: Drift) -> None:
    if not found.recent or not found.reference:
        return show(found.note)
    for name, window in (("Recent", found.recent), ("Reference", found.reference)):
        span = f"{window.start:%Y-%m-%d %H:%M} to {window.end:%Y-%m-%d %H:%M}"
        show(f"{name}: {counted(window.cases, 'case')}, {span} UTC")
    for name, change in found.changes.items():
        show(f"\n{name}: {change.summary}", style="bold")
        if change.moved:
            show_table(None, ((m.name, f"{m.before:.0%} to {m.now:.0%}") for m in change.moved))
    if found.stale_precedents:
        show(f"\nPrecedents to recheck: {some(found.stale_precedents)}")
    for line in found.stale_rules:
        show(line)
    if found.errors:
        show("\nError on recent cases, from weighted spot checks", style="bold")
        rows = (
            (e.source, e.verdict, e.cases, e.checks, *map(percent, (e.error, e.low, e.high)))
            for e in found.errors
        )
        show_table(["Source", "Verdict", "Cases", "Checks", "Error", "At least", "At most"], rows)
    if found.unsettled:
        show(f"\n{counted(found.unsettled, 'decision')} went back to provisional.", style="yellow")
