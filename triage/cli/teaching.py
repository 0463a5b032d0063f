"""`label`, `feedback` and `rules`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.output import (
    AsJson,
    counted,
    opened,
    say,
    say_problems,
    show,
    show_json,
    show_table,
)

commands = typer.Typer()
feedback = typer.Typer(no_args_is_help=True, help="Import analysts' feedback.")
rules = typer.Typer(no_args_is_help=True, help="Manage policy rules.")
commands.add_typer(feedback, name="feedback")
commands.add_typer(rules, name="rules")

Analyst = Annotated[
    str | None, typer.Option(metavar="NAME", help="The default is your login name.")
]


@commands.command()
def label(
    context: typer.Context,
    id: str,
    verdict: str,
    reason: Annotated[str, typer.Option(help="Shown to the committee with this precedent.")] = "",
    analyst: Analyst = None,
) -> None:
    """Record an analyst's verdict on a case."""
    with opened(context) as workspace:
        decision = workspace.label(id, verdict, reason, analyst=analyst, learn=False)
        conflict = " Label it once more to settle that." if decision.status == "review" else ""
        show(f"{decision.id}: {decision.reason}{conflict}")
        workspace.learn()


@feedback.command("import")
def import_feedback(context: typer.Context, file: Path, analyst: Analyst = None) -> None:
    """Import rows of id and verdict, and optionally comment, analyst and rule."""
    with opened(context) as workspace:
        done = workspace.import_feedback(file, analyst=analyst)
    others = f"{done.unchanged:,} unchanged, {len(done.rejections):,} rejected"
    show(f"Imported {counted(done.labels, 'label')} and {counted(done.rules, 'rule')} ({others}).")
    say_problems(done.rejections)
    raise typer.Exit(0 if not done.rejections else 1 if done.labels or done.unchanged else 2)


@rules.command("add")
def add_rule(context: typer.Context, text: str, analyst: Analyst = None) -> None:
    """Add a rule. The next run puts it in the prompts of open cases."""
    with opened(context) as workspace:
        rule = workspace.add_rule(text, author=analyst)
    show(f"Rule {rule.id} is active.")


@rules.command("retire")
def retire_rule(context: typer.Context, id: int, analyst: Analyst = None) -> None:
    """Take a rule out of later prompts."""
    with opened(context) as workspace:
        rule = workspace.retire_rule(id, author=analyst)
    show(f"Rule {rule.id} is retired.")


@rules.command("list")
def list_rules(context: typer.Context, as_json: AsJson = False) -> None:
    """List the rules."""
    with opened(context) as workspace:
        found = workspace.rules()
    if as_json:
        show_json(found)
    elif found:
        show_table(
            ["Id", "State", "Author", "Text"], ((r.id, r.state, r.author, r.text) for r in found)
        )
    else:
        say("There are no rules yet. Write one with `triage rules add TEXT`.")
