"""`lists`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.options import Analyst, Override, Preview
from triage.cli.output import (
    AsJson,
    given,
    opened,
    say,
    show,
    show_json,
    show_moves,
    show_table,
    some,
)
lazy from triage.rules.lists import ListRecord

commands = typer.Typer()
lists = typer.Typer(no_args_is_help=True, help="Named lists and tables, such as scanners and VIPs.")
commands.add_typer(lists, name="lists")

_TABLE_ROWS = 100


@lists.command("import")
def import_list(
    context: typer.Context,
    name: str,
    file: Path,
    dry_run: Preview = False,
    override: Override = None,
    analyst: Analyst = None,
    as_json: AsJson = False,
) -> None:
    """Make the file the list's next version. Conditions then use it as @NAME."""
    with opened(context) as workspace:
        done = workspace.lists.import_file(
            name, given(file), override=override, author=analyst, dry_run=dry_run
        )
    if as_json:
        return show_json(done)
    changes = (
        f"{done.added:,} added, {done.removed:,} removed"
        if done.added or done.removed
        else "unchanged"
    )
    name = f"{'Dry run: ' * dry_run}@{done.name}"
    show(f"{name}, version {done.version}: {done.entries:,} entries ({changes}).")
    if done.dismissed_attacks:
        say(
            f"With it, rules dismiss these attacks: {some(done.dismissed_attacks)}.",
            "yellow",
        )
    show_moves(done.moves)


def _show_versions(found: list[ListRecord], as_json: bool) -> None:
    if as_json:
        return show_json(found)
    if not found:
        return say("There are no lists yet. Make one with `triage lists import NAME FILE`.")
    rows = (
        (
            r.name,
            r.version,
            r.entries,
            ", ".join(r.columns),
            f"{r.written_at:%F %R}",
            r.author,
            r.override,
        )
        for r in found
    )
    show_table(["Name", "Version", "Entries", "Columns", "Written", "By", "Override"], rows)


@lists.command("list")
def list_lists(context: typer.Context, as_json: AsJson = False) -> None:
    """List them all."""
    with opened(context) as workspace:
        found = workspace.lists.list()
    _show_versions(found, as_json)


@lists.command()
def history(context: typer.Context, name: str, as_json: AsJson = False) -> None:
    """Show every version of a list."""
    with opened(context) as workspace:
        found = workspace.lists.history(name)
    _show_versions(found, as_json)


@lists.command("show")
def show_list(
    context: typer.Context,
    name: str,
    version: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="The default is the newest.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a list's entries."""
    with opened(context) as workspace:
        rows = workspace.lists.rows(name, version)
    if as_json:
        return show_json(rows)
    show_table(list(rows[0]), (list(row.values()) for row in rows[:_TABLE_ROWS]))
    if rows[_TABLE_ROWS:]:
        say(f"These are the first {_TABLE_ROWS} of {len(rows):,}. --json has them all.")


@lists.command()
def remove(context: typer.Context, name: str, analyst: Analyst = None) -> None:
    """Remove a list that no rule in force uses. Its versions stay on record."""
    with opened(context) as workspace:
        done = workspace.lists.remove(name, author=analyst)
    show(f"@{done.name} is removed.")
