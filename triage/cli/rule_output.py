"""Rules and their trials, for the terminal."""

from collections.abc import Sequence

from triage.cli.output import confirmed, say, show, show_moves, show_table, some
from triage.cli.run import describe_estimate
from triage.domain.wording import counted
lazy from triage.committee.runner import Work
lazy from triage.domain.rule import Rule
lazy from triage.rules.revoting import Approve
lazy from triage.rules.saving import Saved
lazy from triage.rules.trial import Trial


def approval(yes: bool, unattended: bool = False) -> Approve:
    """Shows the cost, and without a `yes` asks whether to go ahead."""

    def approve(work: Work) -> bool:
        say(f"The test votes on the nearest cases. {describe_estimate(work)}")
        return yes or confirmed(unattended)

    return approve


def describe(rule: Rule) -> str:
    asks, when = "always ask a person" * rule.always_ask, rule.when and f"when {rule.when}"
    notes = [
        " ".join(filter(None, [rule.verdict, asks, when])),
        rule.expires and f"last day {rule.last_day}",
        rule.worded_by and f"worded by {rule.worded_by}",
        rule.override and f"override: {rule.override}",
    ]
    return rule.text + "".join(f" [{note}]" for note in notes if note)


def show_saved(results: Sequence[Saved]) -> None:
    for saved in results:
        rule, trial = saved.rule, saved.trial
        state = rule.standing + ("" if saved.changed else ", unchanged")
        show(f"Rule {rule.id} ({state}): {describe(rule)}")
        if saved.held:
            say(f"Rule {rule.id} did not take effect: {saved.held}.", style="yellow")
        if trial and rule.when and not trial.matches:
            say(
                f"No case matches rule {rule.id} so far. `triage show ID` lists field names.",
                style="yellow",
            )
        if trial and (trial.moves or trial.agrees) and not saved.moves:
            effect = f"agrees with {len(trial.agrees):,}, fixes {len(trial.fixes):,} and breaks"
            show(
                f"  If active, it {effect} {counted(len(trial.breaks), 'label')}, "
                f"and clears {trial.clears:,} from the queue."
            )
            show_moves(trial.moves)
        show_moves(saved.moves)
        for how, others in (
            (("contradicts", trial.conflicts), ("is much like", trial.duplicates)) if trial else ()
        ):
            if others:
                say(f"Rule {rule.id} {how} rule {some(others)}.", style="yellow")


def show_trial(trial: Trial) -> None:
    show(describe(trial.rule), style="bold")
    if trial.rule.state == "retired":
        show(f"Retiring it moves {counted(len(trial.moves), 'case')}.")
        return show_moves(trial.moves)
    if trial.rule.when:
        show(f"Its condition matches {counted(trial.matches, 'case')}.")
    if trial.revoted is not None:
        show(
            f"The {counted(trial.revoted, 'case')} nearest to it had votes without it and with it."
        )
    does = "May dismiss" if trial.needs_votes else "Dismisses"
    rows: list[tuple[object, ...]] = []
    if not trial.needs_votes:
        effects = {"Agrees with labels": trial.agrees, "Fixes": trial.fixes, "Breaks": trial.breaks}
        rows = [(name, len(ids), some(ids)) for name, ids in effects.items()]
        rows += [("Clears from the queue", trial.clears, ""), ("Reopens", trial.reopens, "")]
    lists: dict[str, Sequence[object]] = {
        f"{does} labelled attacks": trial.dismissed_attacks,
        "Duplicates rules": trial.duplicates,
        "Conflicts with rules": trial.conflicts,
    }
    show_table(None, rows + [(name, len(ids), some(ids)) for name, ids in lists.items() if ids])
    show_moves(trial.moves)
