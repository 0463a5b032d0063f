"""`eval`."""

from collections.abc import Callable
from pathlib import Path
from threading import Thread
from typing import Annotated, Any, Literal

import typer

from triage.cli.evals import print_ids, print_tables, stored
from triage.cli.options import DryRun, Embedded, MaxCost, Votes, pairs
from triage.cli.output import (
    AsJson,
    given,
    json_bytes,
    opened,
    say,
    show,
    show_json,
)
from triage.cli.run import describe_estimate, describe_totals, report_votes, warn_of_embedded
from triage.domain.errors import InputError
from triage.domain.wording import counted
lazy from triage.committee.secret_scanner import scanner
lazy from triage.evaluation import ci_reports
lazy from triage.evaluation.baseline import baseline_file, by_case
lazy from triage.evaluation.evaluate import Evaluation
lazy from triage.evaluation.gates import Gates
lazy from triage.evaluation.log_sheet import SOURCE
lazy from triage.evaluation.report import render_report
lazy from triage.evaluation.results import case_results, check_queueable, logged_cases, logged_votes
lazy from triage.evaluation.tables import tables
lazy from triage.workspace import Workspace

commands = typer.Typer()
commands.add_typer(stored, name="evals")

Gate = Annotated[
    float | None, typer.Option(min=0, max=1, metavar="SHARE", help="A gate: exit 1 if missed.")
]


@commands.command("eval")
def evaluate(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="Cases, or a regression set.")] = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows of id and verdict.")
    ] = None,
    votes: Votes = None,
    log: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Runs from Inspect AI, promptfoo, OpenTelemetry, Langfuse or any JSON.",
        ),
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field",
            metavar="NAME=PATH",
            help="Where a log has the id, run, member, verdict, rationale or steps.",
        ),
    ] = None,
    passing: Annotated[
        str | None, typer.Option("--pass", metavar="VALUE", help="The log's outcome that passes.")
    ] = None,
    queue: Annotated[
        bool, typer.Option("--queue", help="Also add the log's cases and votes, for review.")
    ] = False,
    memory: Annotated[
        Literal["none", "rules", "precedents", "both", "compare"] | None,
        typer.Option(help="What goes into prompts. The default is both; compare runs all four."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Votes are kept by name: a new one asks anew.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="Compare with this evaluation or baseline."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the HTML report here.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a baseline, for --against.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    summary_file: Annotated[
        Path | None, typer.Option("--summary", metavar="FILE", help="Write a summary in Markdown.")
    ] = None,
    rationales: Annotated[
        bool, typer.Option("--rationales", help="In the JSON: every case's votes and steps.")
    ] = False,
    miss_cost: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1e9,
            metavar="CASES",
            help="What a missed attack weighs, in queued cases (20).",
        ),
    ] = None,
    max_flip_rate: Gate = None,
    max_split_rate: Gate = None,
    max_failed_rate: Gate = None,
    min_accuracy: Gate = None,
    max_missed: Annotated[int | None, typer.Option(min=0, help="A gate on missed attacks.")] = None,
    no_regression: Annotated[
        bool, typer.Option("--no-regression", help="A gate: no attack lost, nothing clearly worse.")
    ] = False,
    embedded: Embedded = False,
    dry_run: DryRun = False,
    max_cost: MaxCost = None,
    as_json: AsJson = False,
) -> None:
    """Measure how often the committee disagrees with itself, and on which cases."""
    # Its rules load on another core while the rest is imported.
    Thread(target=scanner).start()

    if no_regression and against is None:
        raise InputError("--no-regression needs --against.")
    if queue and log is None:
        raise InputError("--queue goes with --log. For other cases, use `triage run`.")
    gates = Gates(
        max_flip_rate, max_split_rate, max_failed_rate, min_accuracy, max_missed, no_regression
    )
    options: dict[str, Any] = {"cases": file, "truth": truth, "votes": votes, "memory": memory}
    options |= {"log": log and given(log), "fields": pairs("--field", fields), "passing": passing}
    options |= {"name": name, "against": against, "embedded": embedded}
    options |= {} if miss_cost is None else {"miss_cost": miss_cost}
    options["needs_truth"] = gates.needs_truth
    options["anew"] = gates.any_set or baseline is not None
    with opened(context) as workspace:
        warn_of_embedded(workspace, embedded, votes or log)
        if dry_run:
            work = workspace.estimate_evaluation(**options)
            estimate = {"calls": work.calls, "cost": work.cost}
            show_json(estimate) if as_json else show(describe_estimate(work))
            if gates.any_set:
                raise InputError("No gate ran, as --dry-run evaluates nothing. Drop one of them.")
            return
        result = workspace.evaluate(max_cost=max_cost, **options)
        if queue:
            _queue(workspace, result, file)
    missed = gates.missed(result.summary)
    summary: dict[str, Any] = result.summary | {
        "missed_gates": missed,
        "details": case_results(result, rationales),
        "outcomes": by_case(result.outcomes),
    }
    kept = workspace.folder / "evaluations" / f"{summary['number']}.json"
    outputs: list[tuple[Path | None, Callable[[], bytes]]] = [
        (kept, lambda: json_bytes(summary)),
        (report or kept.with_suffix(".html"), lambda: render_report(result, missed).encode()),
        (junit, lambda: ci_reports.junit_xml(result, gates)),
        (summary_file, lambda: ci_reports.markdown(summary, missed).encode()),
        # A baseline that had failed would let the same failure pass the next time.
        (
            baseline if summary["complete"] and not missed else None,
            lambda: baseline_file(result.outcomes),
        ),
    ]
    for path, content in outputs:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content())
    show_json(summary) if as_json else _print_summary(summary)
    report_votes(result.work, result.recorded)
    if summary["complete"] and not result.recorded and not result.work.calls:
        say("Every vote was already stored. If the agent itself has changed, give a new --name.")
    say(f"Wrote {', '.join(str(path) for path, _ in outputs if path)}.")
    for caveat in summary["caveats"]:
        say(caveat, "yellow")
    if not summary["complete"]:
        say(ci_reports.INCOMPLETE, "red")
    for gate in missed:
        say(f"Gate missed. {gate}", "red")
    if baseline and (missed or not summary["complete"]):
        say(f"So {baseline} was not written.", "red")
    raise typer.Exit(0 if summary["complete"] and not missed else 1)


def _queue(workspace: Workspace, result: Evaluation, file: Path | None) -> None:
    check_queueable(result, workspace.config.task)
    # Under a source of their own, as a log's ids may be other cases' too.
    if file is None:
        workspace.add(logged_cases(result), source=SOURCE, fields={"id": "id"})
    else:
        workspace.add(file)
    say(describe_totals(workspace.run(votes=logged_votes(result)).totals))


def _print_summary(summary: dict[str, Any]) -> None:
    size = f"{counted(summary['cases'], 'case')}, {summary['votes']:,} votes"
    show(f"Evaluation {summary['number']}: {size}.")
    print_tables(tables(summary))
    print_ids("\nFlipping cases", summary["flip_ids"])
