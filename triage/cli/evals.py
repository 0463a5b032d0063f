"""`evals`."""

import typer

from triage.cli.output import AsJson, opened, say, show, show_json, show_table, some
lazy from triage.evaluation.table import Table
lazy from triage.evaluation.tables import comparison_table, figure

stored = typer.Typer(no_args_is_help=True, help="List and compare stored evaluations.")


def print_tables(found: list[Table]) -> None:
    for table in found:
        show(f"\n{table.title}", style="bold")
        if table.note:
            show(table.note)
        if table.rows:
            show_table(table.headings, table.rows)


def print_ids(title: str, ids: list[str]) -> None:
    if ids:
        show(f"{title}: {some(ids)}")


@stored.command("list")
def list_evaluations(context: typer.Context, as_json: AsJson = False) -> None:
    """List the stored evaluations."""
    with opened(context, existing=True) as workspace:
        found = workspace.evaluations()
    if as_json:
        return show_json(found)
    if not found:
        return say("There are no evaluations yet. Make one with `triage eval FILE`.")
    rates = ("flip_rate", "split_rate", "accuracy")
    show_table(
        ["Number", "Name", "Made", "Cases", "Complete", "Flip rate", "Split rate", "Accuracy"],
        (
            (
                e.number,
                e.name,
                f"{e.made_at:%Y-%m-%d %H:%M}",
                e.summary["cases"],
                "yes" if e.summary["complete"] else "no",
                *(figure(e.summary, rate, "{:.1%}", "-") for rate in rates),
            )
            for e in found
        ),
    )


@stored.command()
def compare(context: typer.Context, before: str, after: str, as_json: AsJson = False) -> None:
    """Compare two evaluations, given by number or name, case by case."""
    with opened(context, existing=True) as workspace:
        found = workspace.compare_evaluations(before, after)
    if as_json:
        return show_json(found)
    print_tables([comparison_table(f"From {before} to {after}", found)])
    show()
    for measure, result in found["measures"].items():
        print_ids(f"No longer {measure}", result["fixed"])
        print_ids(f"Newly {measure}", result["broken"])
