"""`novelty`, `drift` and `zones`."""

import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from triage.cli.output import AsJson, given, opened, say, show, show_json, show_table, some
from triage.wording import counted

if TYPE_CHECKING:
    from triage.insight.drift import Drift

commands = typer.Typer()


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


@commands.command()
def novelty(context: typer.Context, file: Path, as_json: AsJson = False) -> None:
    """Score how unlike the labelled cases each case is, and store nothing."""
    with opened(context) as workspace:
        found = workspace.novelty(given(file))
    if found.note:
        say(found.note, style="yellow")
    if as_json:
        return show_json(found.cases)
    sizes = Counter(case.group for case in found.cases if case.novel)
    firsts = [case for case in found.cases if case.group == case.id]
    if firsts:
        rows = (
            (case.id, sizes[case.id], f"{case.score:.1f}", case.title, "; ".join(case.strange))
            for case in sorted(firsts, key=lambda case: (-sizes[case.id], -case.score))
        )
        show_table(["Id", "Cases", "Score", "Title", "What is new"], rows)
    show(f"Novel: {sizes.total():,} of {counted(len(found.cases), 'case')}.")


@commands.command()
def drift(
    context: typer.Context,
    days: Annotated[
        float | None, typer.Option(min=0.001, max=36500, help="The recent window; 7 by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether the inputs, the mix of verdicts or the analysts' policy have changed."""
    with opened(context) as workspace:
        found = workspace.drift(days)
    (show_json if as_json else _print_drift)(found)


def _print_drift(found: "Drift") -> None:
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
            (e.source, e.verdict, e.cases, e.checks, *map(_percent, (e.error, e.low, e.high)))
            for e in found.errors
        )
        show_table(["Source", "Verdict", "Cases", "Checks", "Error", "At least", "At most"], rows)
    if found.unsettled:
        show(f"\n{counted(found.unsettled, 'decision')} went back to provisional.", style="yellow")


@commands.command()
def zones(
    context: typer.Context,
    count: Annotated[int | None, typer.Option(min=1, max=200, help="How many clusters.")] = None,
    as_json: AsJson = False,
) -> None:
    """Map the gray zone: clusters of cases, their split and error rates, and draft rules."""
    with opened(context) as workspace:
        found = workspace.zones(count)
    if as_json:
        return show_json(found)
    if not found:
        return say("There are no cases yet. Add some with `triage run FILE`.")
    rows = (
        (n, zone.size, _percent(zone.split_rate), _percent(zone.error_rate), zone.name)
        for n, zone in enumerate(found, 1)
    )
    show_table(["Zone", "Cases", "Split", "Errors", "What sets it apart"], rows)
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
