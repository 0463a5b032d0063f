"""What to do about it, as tables: the causes of flips, and the committee to pay for."""

from triage.domain.wording import counted, dollars
from triage.evaluation.disagreements import EXAMPLES
from triage.evaluation.metrics import Figures
from triage.evaluation.table import Table

_SORTS = {
    "tool": "at another tool",
    "arguments": "at other arguments",
    "result": "at another result from the same call",
    "judgement": "only in judging the same evidence",
    "unexplained": "at no one step",
}
_REMEDIES = {
    "tool": "Say in the prompt when {tool} must be called, or call it from code.",
    "arguments": "Say how to fill in {tool}'s arguments, or check them in code.",
    "result": "Make {tool} steady: retry or cache it, and let no error pass for an answer.",
    "judgement": "Write a rule for these cases, or give the agent precedents.",
}


def cause_tables(summary: Figures) -> list[Table]:
    if not (examined := summary["flips_examined"]):
        return []
    causes, leads = summary["causes"], summary["leads"]
    where = ", ".join(f"{n:,} {_SORTS[sort]}" for sort, n in summary["flip_sorts"].items())
    note = f"Of {counted(examined, 'flip')} examined, the runs part: {where}. "
    if causes:
        explained = sum(cause["flips"] for cause in causes)
        note += f"{counted(len(causes), 'cause')} beyond chance, behind {explained:,} of them."
    else:
        note += "No one cause recurs more than chance would give, so none is claimed."
        if max(member["runs"] for member in summary["members"].values()) < 8:
            note += " More runs of the flipping cases would show a weaker one."

    def row(found: Figures) -> list[str]:
        member = f"{found['member']}: " * (len(summary["members"]) > 1)
        how = "; ".join(f"{way} ({n})" for way, n in found["how"].items())
        examples = ", ".join(found["ids"][:EXAMPLES]) + " …" * (found["flips"] > EXAMPLES)
        chance = "" if found["by_chance"] is None else f"{found['by_chance']:g}"
        p_value = "<0.001" if found["p_value"] < 0.001 else f"{found['p_value']:.2g}"
        return [member + found["headline"], f"{found['flips']:,}", chance, p_value, how, examples]

    headings = ["Flips", "By chance", "p", "How it goes", "Cases"]
    rows = [[*row(c), _REMEDIES[c["sort"]].format(tool=c["tool"])] for c in causes]
    found = [Table("Why it flips", ["Cause", *headings, "To try"], rows, note)]
    if leads:
        note = "These separate the verdicts of some cases, but may do so by chance."
        found.append(Table("Leads", ["Difference", *headings], [*map(row, leads)], note))
    return found


def _named(candidate: Figures) -> str:
    return (
        f"{' + '.join(candidate['members'])}, {counted(candidate['runs'], 'run')}"
        + " each" * bool(candidate["members"][1:])
    )


def _count(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def committee_table(found: Figures) -> Table:
    chosen, whole, held_out = found["recommended"], found["whole"], found["held_out"]
    if chosen == whole:
        note = "Keep the whole committee: choosing a part did no better on cases held out."
    else:
        note = (
            f"Recommended: {_named(chosen)}. It was the best of {found['candidates']:,} in "
            f"{chosen['chosen_in']:.0%} of cross-validation's folds. On cases held out, such a "
            f"choice missed {_count(held_out['missed'])} and queued {_count(held_out['queue'])}; "
            f"the whole committee, {_count(whole['missed'])} and {_count(whole['queue'])}."
        )
    if (alone := found["best_alone"])["errors"] < whole["errors"] and whole["members"][1:]:
        note += (
            f" Alone, {alone['members'][0]} makes {_count(alone['errors'])} errors where the "
            f"whole committee's majority makes {_count(whole['errors'])}."
        )
    note += (
        " Splits go to the queue, so a missed attack here is one that every vote dismissed. It "
        f"weighs as much as {found['miss_cost']:g} queued cases. Errors are the majority's."
    )
    if found["against"] != "truth":
        note += " With no truth, the whole committee's majority is taken to be right."
    marked = {"Recommended": chosen, "Now": whole, "Fewest errors": found["fewest_errors"]}
    marked["Best alone"] = alone
    shown = [*found["ranking"][:3], *marked.values()]
    rows = [
        (", ".join(mark for mark, same in marked.items() if same == one), _named(one), one)
        for one in sorted({_named(one): one for one in shown}.values(), key=lambda one: one["loss"])
    ]
    rows.append(("Held out", "each fold's choice, on the cases that it had not seen", held_out))
    counts = ("missed", "false_alarms", "queue", "errors", "calls")
    return Table(
        "Which committee to pay for",
        ["", "Committee", "Missed attacks", "False alarms", "Queue", "Errors", "Calls", "Cost"],
        [
            [mark, name, *(_count(one[count]) for count in counts), dollars(one["cost"])]
            for mark, name, one in rows
        ],
        note,
    )
