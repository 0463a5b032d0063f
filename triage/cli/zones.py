"""`zones`."""

import shlex
from typing import Annotated

import typer

from triage.cli.output import AsJson, opened, say, show, show_json, show_table, some
from triage.domain.wording import percent

commands = typer.Typer()


@commands.command()
def zones(
    context: typer.Context,
    count: Annotated[int | None, typer.Option(min=1, max=200, help="How many clusters.")] = None,
    as_json: AsJson = False,
) -> None:
    """Map the gray zone: clusters of cases, their split and error rates, and draft rules."""
    with opened(context, existing=True) as workspace:
        found = workspace.zones(count)
    if as_json:
        return show_json(found)
    if not found:
        return say("There are no cases yet. Add some with `triage run FILE`.")
    rows = (
        (n, z.size, percent(z.split_rate), sum(z.labels.values()), percent(z.error_rate), z.name)
        for n, z in enumerate(found, 1)
    )
    show_table(["Zone", "Cases", "Split", "Labels", "Errors", "What sets it apart"], rows)
    for n, zone in enumerate(found, 1):
        if zone.suggestion or zone.finding:
            mix = ", ".join(f"{count} {verdict}" for verdict, count in zone.labels.items())
            show(f"\nZone {n} has mixed labels: {mix}", style="bold")
        if rule := zone.suggestion:
            show(f"{rule.field} separates them, but for {rule.errors}. {rule.warning or ''}")
            words = [rule.text, "--verdict", rule.verdict, "--when", rule.when, "--draft"]
            show(f"  triage rules add {shlex.join(words)}")
        if zone.finding:
            show(f"{zone.finding} Recheck: {some(zone.recheck)}")
