"""`onboard`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.options import (
    Analyst,
    DayFirst,
    Fields,
    Minutes,
    Report,
    Source,
    Truth,
    Votes,
    pairs,
)
from triage.cli.output import AsJson, confirmed, given, opened, say, show, show_json, some
from triage.cli.run import describe_estimate
from triage.cli.trust import show_trust
from triage.domain.errors import InputError
lazy from triage.cases.intake import check_source
lazy from triage.cases.items import Hints
lazy from triage.committee.runner import Work
lazy from triage.simulation import onboarding
lazy from triage.simulation.report import describe_onboarding, onboarding_figures, onboarding_page

commands = typer.Typer()


def check_page(page: Path | None) -> None:
    """Before the long work, not after it."""
    if page and (page.is_dir() or not page.parent.is_dir()):
        raise InputError(f"{page}: a page needs a file's name, in a folder that exists.")


@commands.command()
def onboard(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Files or folders of past cases.")],
    truth: Truth = None,
    report: Report = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="The labelled cases were picked at random.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Make the committee's calls without asking.")
    ] = False,
    votes: Votes = None,
    minutes: Minutes = 10,
    source: Source = None,
    fields: Fields = None,
    day_first: DayFirst = None,
    analyst: Analyst = None,
    as_json: AsJson = False,
) -> None:
    """Store a labelled history, replay it, and earn trust from it."""

    def approve(work: Work) -> bool:
        say(f"The committee earns its trust on a sample. {describe_estimate(work)}")
        return yes or confirmed(unattended=False)

    check_page(report)
    with opened(context) as workspace:
        done = onboarding.onboard(
            workspace,
            *map(given, files),
            truth=truth,
            sample=sample,
            approve=approve,
            votes=votes,
            source=check_source(source),
            hints=Hints(pairs("--field", fields), day_first),
            analyst=analyst,
        )
    task = workspace.config.task
    page = report or workspace.folder / "onboarding.html"
    page.write_text(onboarding_page(done, task, minutes), "utf-8")
    figures = onboarding_figures(done, task)
    if as_json:
        show_json(figures)
    for line in describe_onboarding(done, task):
        (say if as_json else show)(line)
    if figures["missed_ids"] and not as_json:
        show(f"Missed: {some(figures['missed_ids'])}")
    if done.trust and not as_json:
        show_trust(done.trust)
    if done.estimate and not done.work:
        say(
            "The committee was not asked. To let it earn trust, give the same command with --yes.",
            "yellow",
        )
    say(
        f"Wrote {page}. `triage feedback undo {done.import_number}` "
        "takes back the labels and their trust."
    )
