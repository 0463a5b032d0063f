"""`rules`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any
lazy from dataclasses import replace

import typer

from triage.cli.options import Analyst, Embedded, Override, Preview
from triage.cli.output import AsJson, opened, say, show_json, show_table, some
from triage.cli.rule_output import approval, describe, show_saved, show_trial
from triage.domain.wording import counted
lazy from triage.domain.people import acting
lazy from triage.domain.rule import Rule
lazy from triage.rules.editing import edited
lazy from triage.rules.files import read_expiry
lazy from triage.rules.saving import Saved

commands = typer.Typer()
rules = typer.Typer(no_args_is_help=True, help="Write, test and manage policy rules.")
commands.add_typer(rules, name="rules")

Verdict = Annotated[str | None, typer.Option(help="What the rule says such cases are.")]
When = Annotated[
    str | None, typer.Option(metavar="CONDITION", help="Such as: ip in 10.0.0.0/8 and user = scan")
]
Expires = Annotated[
    str | None, typer.Option(metavar="DATE", help="The last day on which it applies.")
]
AlwaysAsk = Annotated[
    bool | None,
    typer.Option("--always-ask/--no-always-ask", help="No machine may dismiss what it matches."),
]
Text = Annotated[str | None, typer.Option()]
Draft = Annotated[bool, typer.Option("--draft", help="Store without activating.")]


def _finish(*results: Saved) -> None:
    show_saved(results)
    if any(saved.held for saved in results):
        say("`triage rules test ID` shows the cases. To insist, give --override REASON.")
        raise typer.Exit(1)


@rules.command()
def add(
    context: typer.Context,
    text: str,
    verdict: Verdict = None,
    when: When = None,
    expires: Expires = None,
    always_ask: AlwaysAsk = None,
    draft: Draft = False,
    override: Override = None,
    analyst: Analyst = None,
) -> None:
    """Add a rule. With no condition, it acts through the next run's prompts."""
    with opened(context) as workspace:
        saved = workspace.rules.add(
            text,
            verdict=verdict,
            when=when,
            expires=read_expiry(expires or ""),
            always_ask=bool(always_ask),
            draft=draft,
            override=override,
            author=analyst,
        )
    _finish(saved)


def _changes(expires: str | None, **given: Any) -> dict[str, Any]:
    changes = {name: value for name, value in given.items() if value is not None}
    return changes | ({} if expires is None else {"expires": read_expiry(expires)})


@rules.command()
def edit(
    context: typer.Context,
    id: int,
    text: Text = None,
    verdict: Verdict = None,
    when: When = None,
    expires: Expires = None,
    always_ask: AlwaysAsk = None,
    override: Override = None,
    analyst: Analyst = None,
) -> None:
    """Write a new version of a rule. An empty value removes that part."""
    changes = _changes(
        expires, text=text, verdict=verdict, when=when, always_ask=always_ask, override=override
    )
    with opened(context) as workspace:
        saved = workspace.rules.edit(id, author=analyst, **changes)
    _finish(saved)


@rules.command()
def activate(
    context: typer.Context, id: int, override: Override = None, analyst: Analyst = None
) -> None:
    """Put a draft or retired rule in force."""
    with opened(context) as workspace:
        saved = workspace.rules.activate(id, override=override, author=analyst)
    _finish(saved)


@rules.command()
def retire(context: typer.Context, id: int, analyst: Analyst = None) -> None:
    """Take a rule out of force."""
    with opened(context) as workspace:
        saved = workspace.rules.retire(id, author=analyst)
    _finish(saved)


@rules.command()
def test(
    context: typer.Context,
    rule: Annotated[
        str, typer.Argument(help="A rule's id, or the text of one that is not stored.")
    ],
    text: Text = None,
    verdict: Verdict = None,
    when: When = None,
    expires: Expires = None,
    always_ask: AlwaysAsk = None,
    override: Override = None,
    retire: Annotated[bool, typer.Option("--retire", help="Try taking it out of force.")] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Make the model calls without asking.")
    ] = False,
    embedded: Embedded = False,
    as_json: AsJson = False,
) -> None:
    """Show what a rule, or a change to one, would do. Exit 1 if it dismisses a labelled attack."""

    with opened(context) as workspace:
        base = workspace.rules.get(int(rule)) if rule.isdecimal() and len(rule) < 9 else Rule(rule)
        changes = _changes(
            expires, text=text, verdict=verdict, when=when, always_ask=always_ask, override=override
        )
        candidate = edited(base, state="retired" if retire else "active", **changes)
        (trial,) = workspace.rules.test(candidate, approve=approval(yes), embedded=embedded)
    (show_json if as_json else show_trial)(trial)
    if untested := trial.needs_votes:
        say(
            "Not voted on: a rule that acts through the prompt needs a committee, and --yes.",
            "yellow",
        )
    raise typer.Exit(1 if trial.dismissed_attacks or untested else 0)


@rules.command("list")
def list_rules(context: typer.Context, as_json: AsJson = False) -> None:
    """List the rules, each with its record."""
    with opened(context) as workspace:
        found, all_fit = workspace.rules.list(), workspace.rules.all_fit_a_prompt()
    if as_json:
        show_json(found)
    elif found:
        rows = (
            (r.id, r.standing, r.touched, r.resolved, r.overruled, r.author, describe(r))
            for r in found
        )
        show_table(["Id", "State", "Touched", "Resolved", "Overruled", "By", "Rule"], rows)
    else:
        say("There are no rules yet. Write one with `triage rules add TEXT`.")
    if worried := sum(bool(rule.concerns) for rule in found):
        say(f"`triage rules upkeep` has {counted(worried, 'rule')} to look at.", style="yellow")
    if not all_fit:
        say(
            "The rules exceed memory.rule_tokens. `triage show ID` lists those left out for a case."
        )


@rules.command()
def upkeep(context: typer.Context, as_json: AsJson = False) -> None:
    """List the rules that no longer fire, are overruled, are covered by another, or expire soon."""
    with opened(context) as workspace:
        found = [rule for rule in workspace.rules.list() if rule.concerns]
    if as_json:
        show_json(found)
    elif found:
        rows = ((r.id, " ".join(c.why for c in r.concerns), describe(r)) for r in found)
        show_table(["Id", "Why", "Rule"], rows)
    else:
        say("No rule needs attention.")


@rules.command()
def propose(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=100)] = 10,
    draft: Annotated[bool, typer.Option("--draft", help="Store them as drafts.")] = False,
    analyst: Analyst = None,
    as_json: AsJson = False,
) -> None:
    """Propose rules from the labels, those that would clear the most cases first."""
    with opened(context) as workspace:
        found = workspace.rules.propose(limit)
        drafts = [replace(proposal.rule, author=acting(analyst)) for proposal in found]
        saved = workspace.rules.save(drafts) if draft and drafts else []
    if as_json:
        return show_json(found)
    if not found:
        return say("The labels suggest no new rule. One takes at least three that agree.")
    rows = (
        (
            p.verdict,
            p.when,
            p.waiting,
            p.matches,
            p.support,
            f"{p.error_bound:.0%}",
            some(p.counter_examples),
        )
        for p in found
    )
    show_table(
        ["Verdict", "When", "Waiting", "Matches", "Labels for", "Error at most", "Labels against"],
        rows,
    )
    say(
        f"Stored as drafts: {some([s.rule.id for s in saved])}."
        if saved
        else "--draft stores them, to test and activate."
    )


@rules.command()
def history(context: typer.Context, id: int, as_json: AsJson = False) -> None:
    """Show every version of a rule."""
    with opened(context) as workspace:
        found = workspace.rules.history(id)
    if as_json:
        return show_json(found)
    rows = (
        (r.version, f"{r.written_at:%F %R}", r.author, r.state, describe(r), some(r.cases))
        for r in found
    )
    show_table(["Version", "Written", "By", "State", "Rule", "From cases"], rows)


@rules.command("import")
def import_rules(
    context: typer.Context,
    file: Path,
    draft: Draft = False,
    dry_run: Preview = False,
    analyst: Analyst = None,
) -> None:
    """Import rules from YAML, or from a Markdown or text list."""
    with opened(context) as workspace:
        job = partial(workspace.rules.import_file, file, draft=draft, author=analyst)
        saved = workspace.preview(job).result if dry_run else job()
    if dry_run:
        say("Dry run: nothing is stored.")
    _finish(*saved)


@rules.command()
def export(context: typer.Context) -> None:
    """Print the rules as YAML."""
    with opened(context) as workspace:
        sys.stdout.buffer.write(workspace.rules.export().encode())
