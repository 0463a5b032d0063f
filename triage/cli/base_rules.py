"""`base-rules`."""

import typer

from triage.cli.options import Override, Preview
from triage.cli.output import AsJson, opened, say, show, show_json, show_moves

commands = typer.Typer()


@commands.command("base-rules")
def base_rules(
    context: typer.Context,
    dry_run: Preview = False,
    override: Override = None,
    as_json: AsJson = False,
) -> None:
    """Take up the changes in the shared file of rules. `run` and `serve` do it by themselves."""
    with opened(context) as workspace:
        changes = workspace.sync_base_rules(dry_run=dry_run, override=override)
    if as_json:
        show_json(changes)
    elif not changes:
        show("The base rules are as in the file.")
    for change in () if as_json else changes:
        number = f" {change.rule.id}" if change.rule.id else ""
        state = "Held" if change.held else "Would" if dry_run else "Done"
        show(f"{state}: {change.what} rule{number}: {change.rule.text}")
        show_moves(change.moves)
        if change.held:
            say(f"It is held, as {change.held}. To insist, give --override.", style="yellow")
    raise typer.Exit(int(any(change.held for change in changes)))
