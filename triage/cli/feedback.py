"""`feedback`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.options import Analyst, Preview, pairs
from triage.cli.output import (
    AsJson,
    confirmed,
    opened,
    say,
    say_problems,
    show,
    show_json,
    show_moves,
    show_table,
    some,
)
from triage.cli.rule_output import approval, show_saved
from triage.domain.wording import counted
lazy from triage.rules.imported import Imported

_SAME_CAUSE_SHOWN = 3

commands = typer.Typer()
feedback = typer.Typer(no_args_is_help=True, help="Import analysts' feedback, or undo an import.")
commands.add_typer(feedback, name="feedback")


@feedback.command("import")
def import_feedback(
    context: typer.Context,
    file: Path,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=HEADING", help="Such as verdict=Outcome; rule= ignores that one."
        ),
    ] = None,
    spelling: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="WORD=VERDICT", help="Such as Noise=benign."),
    ] = None,
    drafts: Annotated[bool, typer.Option(help="Turn comments into draft rules.")] = True,
    word_with: Annotated[
        str | None, typer.Option(metavar="MEMBER", help="Have this member word the drafts.")
    ] = None,
    activate: Annotated[
        bool, typer.Option("--activate", help="Turn on the drafts that show a benefit.")
    ] = False,
    dry_run: Preview = False,
    analyst: Analyst = None,
    as_json: AsJson = False,
) -> None:
    """Import rows of id and verdict, and optionally comment, analyst, rule and when."""
    with opened(context) as workspace:
        done = workspace.feedback.import_file(
            file,
            analyst=analyst,
            columns=pairs("--column", column),
            spellings=pairs("--map", spelling),
            drafts=drafts,
            word_with=word_with,
            activate=approval(yes=False, unattended=True) if activate else None,
            dry_run=dry_run,
        )
    if as_json:
        show_json(done)
    elif done.number:
        _show_import(done, dry_run)
    if done.waiting:
        say(f"Kept until these cases are added: {some(done.waiting)}", style="yellow")
    if done.revised:
        say(
            f"Perhaps changed since they were judged, so left open: {some(done.revised)}. "
            "To label the new revision, write ID@2.",
            style="yellow",
        )
    say_problems(
        [
            f"{c.id} is {c.verdict} here, but {c.colleague} said {c.theirs}: it goes to review."
            for c in done.conflicts
        ]
    )
    _say_rejections(done)
    raise typer.Exit(0 if not done.rejections else 1 if done.number else 2)


def _say_rejections(done: Imported) -> None:
    for cause, places in done.rejected_places.items():
        say_problems([f"{place}: {cause}" for place in places[:_SAME_CAUSE_SHOWN]])
        if more := len(places[_SAME_CAUSE_SHOWN:]):
            say_problems([f"And {counted(more, 'more row')}, which --json lists: {cause}"])
    kinds = {rejection.kind for rejection in done.rejections}
    if "unknown word" in kinds:
        say("For this import alone, --map WORD=VERDICT says what a word means.")
    if "missing column" in kinds:
        say("--column verdict=HEADING or --column id=HEADING names a column.")


def _show_import(done: Imported, dry_run: bool) -> None:
    taken = ", ".join(f"the {role} from {heading!r}" for role, heading in done.columns.items())
    say(f"Took {taken}. --column ROLE=HEADING names another, and --column ROLE= none.")
    if dry_run:
        rows = (
            (r.id, r.verdict, r.analyst, r.comment, r.rule and r.rule.text) for r in done.sample
        )
        show_table(["Id", "Verdict", "Analyst", "Comment", "Rule"], rows)
    name = "Dry run" if dry_run else f"Import {done.number}"
    made = f"{counted(done.labels, 'label')}, {counted(len(done.rules), 'rule')}"
    blank = f", {done.blank:,} with no verdict" * bool(done.blank)
    show(
        f"{name}: {made} ({done.unchanged:,} unchanged, {len(done.rejections):,} rejected{blank})."
    )
    show_saved(done.rules)
    if done.moves:
        show("All together:", style="bold")
        show_moves(done.moves)


@feedback.command("list")
def list_imports(context: typer.Context, as_json: AsJson = False) -> None:
    """List past imports."""
    with opened(context) as workspace:
        found = workspace.feedback.history()
    if as_json:
        return show_json(found)
    rows = (
        (i.number, f"{i.made_at:%Y-%m-%d %H:%M}", i.analyst, i.file, i.undone_by) for i in found
    )
    show_table(["Number", "Made", "By", "File", "Undone by"], rows)


@feedback.command()
def undo(
    context: typer.Context, number: int, dry_run: Preview = False, analyst: Analyst = None
) -> None:
    """Take back an import. It first shows what that does, and at a terminal, asks."""
    with opened(context) as workspace:
        found = workspace.feedback.undo(number, analyst=analyst, dry_run=True)
        kept = f"; {found.unchanged:,} stay, as others also gave them" * bool(found.unchanged)
        show(f"Undoing import {number} withdraws {counted(found.labels, 'label')}{kept}.")
        show_saved(found.rules)
        show_moves(found.moves)
        if dry_run or not confirmed(unattended=True):
            return
        done = workspace.feedback.undo(number, analyst=analyst)
    show(f"Import {number} is undone: {counted(done.labels, 'label')} withdrawn.")
