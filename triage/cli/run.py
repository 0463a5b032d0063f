"""`run`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from triage.cli.add import describe_added, exit_status, say_how_read
from triage.cli.options import (
    DayFirst,
    DryRun,
    Embedded,
    Fields,
    Labels,
    MaxCost,
    Source,
    Votes,
    pairs,
)
from triage.cli.output import given, opened, say, say_problems, show
from triage.domain.wording import counted, dollars
lazy from triage.committee.runner import Work
lazy from triage.domain.member_config import EMBEDDED_NOTICE
lazy from triage.pipeline.recorded_votes import Recorded
lazy from triage.review.queue import Totals
lazy from triage.workspace import Workspace

commands = typer.Typer()


@commands.command()
def run(
    context: typer.Context,
    files: Annotated[list[Path] | None, typer.Argument(help="Cases to add first.")] = None,
    votes: Votes = None,
    embedded: Embedded = False,
    revote: Annotated[
        bool, typer.Option("--revote", help="Also decided cases whose prompt changed.")
    ] = False,
    dry_run: DryRun = False,
    max_cost: MaxCost = None,
    source: Source = None,
    labels: Labels = False,
    fields: Fields = None,
    day_first: DayFirst = None,
) -> None:
    """Add cases, then decide all that are open."""
    with (
        opened(context) as workspace,
        workspace.pipeline.rehearsal() if dry_run else nullcontext(),
    ):
        added = workspace.add(
            *map(given, files or ()),
            source=source,
            labels=labels,
            fields=pairs("--field", fields),
            day_first=day_first,
        )
        if files:
            say(describe_added(added))
            say_how_read(added)
        if exit_status(added) == 2:
            raise typer.Exit(2)
        warn_of_embedded(workspace, embedded, votes)
        result = workspace.run(
            votes=votes, embedded=embedded, revote=revote, dry_run=dry_run, max_cost=max_cost
        )
    if dry_run:
        show(f"{describe_estimate(result.work)} New splits add a second round.")
        say("Dry run: nothing is stored.")
        return
    complete = report_votes(result.work, result.recorded)
    show(describe_totals(result.totals))
    if pending := result.totals.by_status["pending"]:
        say(
            f"No quorum of valid votes on {counted(pending, 'case')}. The next run tries again.",
            "yellow",
        )
    raise typer.Exit(1 if pending or added.rejected or not complete else 0)


def warn_of_embedded(workspace: Workspace, embedded: bool, votes: Path | None) -> None:
    if votes is None and (
        embedded or any(member.embedded for member in workspace.config.committee)
    ):
        say(EMBEDDED_NOTICE, style="yellow")


def describe_estimate(work: Work) -> str:
    return f"At most {counted(work.calls, 'call')}; estimated cost: {dollars(work.cost)}."


def report_votes(work: Work, recorded: Recorded | None) -> bool:
    """Say how the voting went, and return whether it was complete."""
    if recorded:
        say(f"Used {counted(recorded.used, 'recorded vote')}.")
        if recorded.unmatched:
            say(f"Left out {counted(recorded.unmatched, 'vote')} on other cases.")
        say_problems(
            [
                f"{counted(n, 'failed vote')}: {word!r} is not a verdict"
                for word, n in recorded.unclear.items()
            ]
        )
        say_problems(recorded.rejections)
        return not recorded.rejections
    say(f"Made {counted(work.calls, 'call')}; cost: {dollars(work.cost)}.")
    if work.shortened:
        say(f"The case was shortened to fit the model in {counted(work.shortened, 'vote')}.")
    say_problems(
        [f"{counted(n, 'failed vote')} from {cause}" for cause, n in work.failures.most_common()]
    )
    for member, why in work.stopped.items():
        say(f"{member}: {why}", style="red")
    return not work.stopped


def describe_totals(totals: Totals) -> str:
    parts = [f"{count:,} decided by {source}" for source, count in totals.by_source.most_common()]
    waiting = totals.by_lane["disagreement"]
    grouped = (
        f" (as {counted(totals.queue_items, 'item')})" if totals.queue_items != waiting else ""
    )
    parts.append(f"{waiting:,} in the review queue{grouped}")
    others = {
        "novel": totals.by_lane["novel"],
        "drawn for a spot check": totals.by_lane["spot-check"],
        "parked": totals.by_lane["parked"],
        "pending": totals.by_status["pending"],
    }
    parts += (f"{count:,} {words}" for words, count in others.items() if count)
    return f"{counted(totals.cases, 'case')}: {', '.join(parts)}."
