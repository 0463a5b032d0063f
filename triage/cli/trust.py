"""`trust`."""

import typer

from triage.cli.output import AsJson, opened, say, show_json, show_table
lazy from triage.domain.trust import Trust

commands = typer.Typer()


@commands.command()
def trust(context: typer.Context, as_json: AsJson = False) -> None:
    """Show what each source of decisions has earned, and what it still needs."""
    with opened(context, existing=True) as workspace:
        found = workspace.trust()
    if as_json:
        show_json(found)
    elif found:
        show_trust(found)
    else:
        say(
            "No spot check is answered for this committee. See `triage queue --lane spot-check`, "
            "or earn trust from a labelled history with `triage onboard`."
        )


def show_trust(found: list[Trust]) -> None:
    headings = ["Source", "Verdict", "Checks", "Errors", "Error at most", "Limit"]
    rows = (
        (t.source, t.verdict, t.checks, t.errors, f"{t.bound:.2%}", f"{t.limit:.2%}", t.outlook)
        for t in found
    )
    show_table([*headings, "Its decisions are"], rows)
