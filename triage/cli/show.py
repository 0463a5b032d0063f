"""`show`."""

import typer

from triage.cli.output import AsJson, opened, show, show_json, show_table
from triage.domain.wording import one_line
lazy from triage.review.explain import Explanation, Vote

commands = typer.Typer()


@commands.command("show")
def show_case(context: typer.Context, id: str, as_json: AsJson = False) -> None:
    """Show a case with its votes, precedents, rules and history."""
    with opened(context, existing=True) as workspace:
        found = workspace.show(id)
    if as_json:
        show_json(
            {
                **vars(found.decision),
                **{k: v for k, v in vars(found).items() if k not in ("decision", "fields")},
            }
        )
    else:
        _print_explanation(found)


def _vote_row(vote: Vote) -> tuple[object, ...]:
    said = f"{vote.error}: {vote.rationale[:300]}" if vote.error else vote.rationale
    note = " (The case was shortened for this vote.)" if vote.shortened else ""
    if vote.trace.steps:
        note += f" Steps: {', '.join(step.tool for step in vote.trace.steps)[:600]}."
    if vote.trace.url:
        note += f" Trace: {vote.trace.url}"
    return vote.member, f"run {vote.run}", vote.verdict or "failed", said + note


def _print_explanation(found: Explanation) -> None:
    decision = found.decision
    show(one_line(decision.title), style="bold")
    state = f"{decision.status} ({decision.lane or decision.decided_by or 'no decision'})"
    show(f"{one_line(decision.ref)}  {decision.time or ''}")
    show(f"{state}: {decision.verdict or 'no verdict'}. {decision.reason}")
    if found.contradicted:
        show("A rule contradicts this label, so it decides no other case.", style="yellow")
    sections: dict[str, list[tuple[object, ...]]] = {
        "Case": list(found.fields),
        "Kept from prompts": list(found.set_aside),
        "Unlike any labelled case": [(line,) for line in found.strange],
        "From your lists": [(line,) for line in found.context],
        "Related alerts": [(line,) for line in found.related],
        "Votes": [_vote_row(vote) for vote in found.votes if vote.round == 1],
        "Where the runs part": [
            (
                parting.member,
                f"step {finding.step}" if finding.step else "",
                finding.headline + (f" ({finding.field})" if finding.field else ""),
                "\n".join(f"{verdict}: {seen}" for verdict, seen in finding.sides.items()),
            )
            for parting in found.partings
            for finding in parting.findings
        ],
        "Votes with precedents": [_vote_row(vote) for vote in found.votes if vote.round == 2],
        "Precedents": [
            (
                p.id,
                "repeated" if p.similarity is None else f"{p.similarity:.0%} alike",
                p.label.verdict,
                p.title,
                p.label.reason,
            )
            for p in found.precedents
        ],
        "Rules in the prompt": [(f"rule {r.id}, version {r.version}", r.text) for r in found.rules],
        "Rules left out, for lack of room": [(", ".join(map(str, found.rules_left_out)),)]
        * bool(found.rules_left_out),
        "Rules that match": [
            (f"rule {r.id}", r.verdict, r.when, r.text) for r in found.matching_rules
        ],
        "Labels": [
            (f"{x.given_at:%Y-%m-%d %H:%M}", x.analyst, x.verdict, x.reason) for x in found.labels
        ],
        "Actions": [(f"{a.done_at:%F %R}", a.analyst, a.what, a.note) for a in found.actions],
        "Earlier votes": [
            (f"{vote.cast_at:%Y-%m-%d %H:%M}", *_vote_row(vote)) for vote in found.earlier_votes
        ],
        "Other revisions": [(d.ref, d.status, d.verdict, d.reason) for d in found.other_revisions],
    }
    for heading, rows in sections.items():
        if rows:
            show(f"\n{heading}", style="bold")
            show_table(None, rows)
