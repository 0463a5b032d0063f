"""`export`."""

import io
import sys
from typing import Annotated, Literal

import typer

from triage.cli.output import opened, say
from triage.domain.errors import InputError
from triage.domain.wording import counted
lazy from triage.domain.decision import Decision
lazy from triage.review.export import write_decisions, write_lines
lazy from triage.review.regression_set import regression_set

commands = typer.Typer()


@commands.command()
def export(
    context: typer.Context,
    format: Literal["jsonl", "csv", "ocsf", "regression"] = "jsonl",
    since: Annotated[
        int | None,
        typer.Option(min=0, max=1 << 62, metavar="CURSOR", help="Only what changed after it."),
    ] = None,
    rationales: Annotated[
        bool, typer.Option("--rationales", help="Add the votes, and the analyst with their reason.")
    ] = False,
    every_label: Annotated[
        bool, typer.Option("--all", help="In a regression set: every labelled case, hard or not.")
    ] = False,
) -> None:
    """Print every decision, those that changed since a cursor, or a regression set."""
    if format == "regression" and (since is not None or rationales):
        raise InputError("A regression set is whole, and takes neither --since nor --rationales.")
    if every_label and format != "regression":
        raise InputError("--all goes with --format regression.")

    cursor = since or 0

    def noted(decision: Decision) -> Decision:
        nonlocal cursor
        cursor = max(cursor, decision.cursor)
        return decision

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    if format == "regression":
        return _write_regression_set(context, every_label)
    with opened(context, existing=True) as workspace:
        found = workspace.decisions() if since is None else workspace.changes(since)
        source = workspace.database if rationales else None
        write_decisions(map(noted, found), format, workspace.config.task, sys.stdout, source)
    say(f"For later changes: --since {cursor}")


def _write_regression_set(context: typer.Context, every_label: bool) -> None:
    with opened(context, existing=True) as workspace:
        workspace.pipeline.finish_backlog()
        cases = list(regression_set(workspace.database, every_label))
    write_lines(cases, sys.stdout)
    say(f"{counted(len(cases), 'labelled case')}. `triage eval FILE` reads them, with their truth.")
