"""`novelty`."""

from collections import Counter
from pathlib import Path

import typer

from triage.cli.output import AsJson, given, opened, say, show, show_json, show_table
from triage.domain.wording import counted

commands = typer.Typer()


@commands.command()
def novelty(context: typer.Context, file: Path, as_json: AsJson = False) -> None:
    """Score how unlike the labelled cases each case is, and store nothing."""
    with opened(context, existing=True) as workspace:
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
