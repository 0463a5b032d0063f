"""`trust`."""

import typer

from triage.cli.output import AsJson, opened, say, show_json, show_table

commands = typer.Typer()


@commands.command()
def trust(context: typer.Context, as_json: AsJson = False) -> None:
    """Show what each source of decisions has earned from spot checks."""
    with opened(context) as workspace:
        found = workspace.trust()
    if as_json:
        show_json(found)
    elif found:
        show_table(
            [
                "Source",
                "Verdict",
                "Checks",
                "Errors",
                "Error at most",
                "Limit",
                "Its decisions are",
            ],
            (
                (
                    t.source,
                    t.verdict,
                    t.checks,
                    t.errors,
                    f"{t.bound:.2%}",
                    f"{t.limit:.2%}",
                    t.standing,
                )
                for t in found
            ),
        )
    else:
        say("No spot check is answered for this committee. See `triage queue --lane spot-check`.")
