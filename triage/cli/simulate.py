"""`simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.onboard import check_page
from triage.cli.options import Embedded, Minutes, Report, Truth, Votes
from triage.cli.output import AsJson, opened, say, show, show_json, show_table
from triage.cli.run import warn_of_embedded
from triage.domain.errors import InputError
lazy from triage.simulation import Point, Simulation, replay
lazy from triage.simulation.plot import save_plot
lazy from triage.simulation.report import render_report

commands = typer.Typer()

_PLOT_ROWS, _BAR_WIDTH = 10, 16


@commands.command()
def simulate(
    context: typer.Context,
    file: Path,
    truth: Truth = None,
    votes: Votes = None,
    budget: Annotated[
        int | None, typer.Option(min=0, help="Spend this many labels on the queue.")
    ] = None,
    stream: Annotated[
        bool, typer.Option("--stream", help="In time order; label all that is undecided.")
    ] = False,
    worked_queue: Annotated[
        bool, typer.Option("--worked-queue", help="Label the queue until it is empty.")
    ] = False,
    live: Annotated[bool, typer.Option("--live", help="Call the committee.")] = False,
    embedded: Embedded = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the plot, as .svg or .png.")
    ] = None,
    report: Report = None,
    minutes: Minutes = 10,
    as_json: AsJson = False,
) -> None:
    """Replay labelled history in a scratch workspace, and compare with simpler methods."""
    if stream + worked_queue + (budget is not None) != 1:
        raise InputError("Give one of --budget N, --worked-queue and --stream.")
    if plot and plot.suffix.lower() not in (".svg", ".png"):
        raise InputError(f"{plot}: a plot's name must end in .svg or .png.")
    check_page(report)
    with opened(context) as workspace:
        if live or embedded:
            warn_of_embedded(workspace, embedded, votes)
        result = replay.simulate(
            workspace,
            file,
            truth,
            budget=budget,
            votes=votes,
            live=live,
            embedded=embedded,
            worked_queue=worked_queue,
        )
    if as_json:
        show_json({name: value for name, value in vars(result).items() if name != "replayed"})
    else:
        _print(result)
    if report:
        cases, task = result.replayed, workspace.config.task
        report.write_text(render_report(cases, task, cases, minutes, work=result.work), "utf-8")
        say(f"Wrote {report}.")
    if plot:
        save_plot(result, plot)
        say(f"Wrote {plot}.")


def _print(result: Simulation) -> None:
    details = result.details
    show(
        f"{result.cases:,} cases, {result.reviewed:,} labels: {result.errors:,} errors, "
        f"{result.missed:,} of them missed attacks."
    )
    worst = max(point.errors for points in result.curves.values() for point in points) or 1

    def bar(point: Point) -> str:
        filled = round(_BAR_WIDTH * point.errors / worst)
        return f"{'█' * filled:<{_BAR_WIDTH}} {point.errors:,.0f} ({point.missed:,.0f})"

    if result.protocol == "stream":
        show(
            f"{details['spot_checks']:,} labels were spot checks, and "
            f"{details['one_vote']:,} were on variants"
            " that one agreeing vote would decide. Later labels reopened "
            f"{details['reopened']:,} cases, which count as first decided.\n"
        )
        ends = [(name, points[-1]) for name, points in result.curves.items()]
        show_table(
            ["Method", "Labels", "Without an analyst", "Errors (missed)"],
            (
                (name, f"{end.labels:,}", f"{1 - end.labels / result.cases:.1%}", bar(end))
                for name, end in ends
            ),
        )
        return
    show(f"The queue went from {details['queue_before']:,} items to {details['queue_after']:,}.\n")
    if result.protocol == "worked queue":
        show(
            f"Attacks dismissed: {details['dismissed_at_start']:,} at the start, "
            f"{details['dismissed_at_worst']:,} at worst and {result.missed:,} at the end. "
            f"False alarms at the end: {details['false_alarms']:,}.\n"
        )
    steps = list(zip(*result.curves.values(), strict=True))
    shown = steps[:: -max(1, len(steps) // _PLOT_ROWS)][::-1]
    show("Errors (missed attacks) against labels spent", style="bold")
    show_table(["Labels", *result.curves], ((step[0].labels, *map(bar, step)) for step in shown))
