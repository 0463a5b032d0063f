"""`feedback`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.options import Analyst, pairs
from triage.cli.output import (
    AsJson,
    opened,
    say,
    say_problems,
    show,
    show_json,
    show_moves,
    show_table,
    some,
)
from triage.cli.rules import approval, show_saved
from triage.domain.wording import counted

commands = typer.Typer()
feedback = typer.Typer(no_args_is_help=True, help="Import analysts' feedback, or undo an import.")
commands.add_typer(feedback, name="feedback")


@feedback.command("import")
def import_feedback(
    context: typer.Context,
    file: Path,
    column: Annotated[
        list[str] | None, typer.Option(metavar="ROLE=HEADING", help="Such as verdict=Outcome.")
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
        bool, typer.Option("--activate", help="Test the drafts, and turn on those that pass.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what it would do, and store nothing.")
    ] = False,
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
            activate=approval(unasked=True) if activate else None,
            dry_run=dry_run,
        )
    if as_json:
        show_json(done)
    else:
        name = "Dry run" if dry_run else f"Import {done.number}"
        made = f"{counted(done.labels, 'label')}, {counted(len(done.rules), 'rule')}"
        if done.number:
            show(
                f"{name}: {made} ({done.unchanged:,} unchanged, {len(done.rejections):,} rejected)."
            )
        show_saved(done.rules)
        show_moves(done.moves)
    if done.waiting:
        say(f"Kept until these cases are added: {some(done.waiting)}", style="yellow")
    say_problems(done.rejections, limit=len(done.rejections))
    raise typer.Exit(0 if not done.rejections else 1 if done.number else 2)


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
def undo(context: typer.Context, number: int, analyst: Analyst = None) -> None:
    """Take back an import as a whole."""
    with opened(context) as workspace:
        done = workspace.feedback.undo(number, analyst=analyst)
    show(f"Import {number} is undone: {counted(done.labels, 'label')} withdrawn.")
    show_saved(done.rules)
