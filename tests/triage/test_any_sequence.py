"""Random sequences of all that can be done. After each step, the decisions equal a rebuild's,
its preview was true, its undoing restores everything, and no escalation has slipped away.
"""

import random
from datetime import UTC, datetime, timedelta

import pytest

from support import alert, rebuild, standings, votes
from triage import Workspace
from triage.domain.decision import Standing

CONFIG = """[memory]
novelty_rate = 0.1
spot_check_rate = 0.3
spot_checks_per_day = 3
max_error = 0.6
max_missed = 0.5
"""
TITLES = ["Failed login", "Port scan", "New service", "Odd script"]
USERS = ["ann", "bob", "cy", "dee", "eve", "flo", "gil"]
VERDICTS = ["benign", "malicious"]


class Steps:
    """Each method returns a step, which returns its undoing if it has one."""

    def __init__(self, workspace: Workspace, seed):
        self.workspace, self.rng, self.count = workspace, random.Random(seed), 0
        self.acted_on = set()

    def _case(self, number):
        rng = self.rng
        fields = {
            "user": rng.choice(USERS[: rng.choice([1, 7])]),
            "host": rng.choice(["web1", "web2"]),
        }
        return alert(number, rng.choice(TITLES), rng.randrange(3000), **fields)

    def _some(self, most):
        found = list(self.workspace.decisions())
        return self.rng.sample(found, min(self.rng.randint(1, most), len(found)))

    def _verdict(self, decision):
        usual = VERDICTS[decision.title == TITLES[-1]]
        return usual if self.rng.random() < 0.8 else self.rng.choice(VERDICTS)

    def add(self, count=5):
        cases = [self._case(self.count + n) for n in range(count)]
        self.count += count
        return lambda: self.workspace.add(cases) and None

    def revise(self):
        case = self._case(self.rng.randrange(self.count))
        return lambda: self.workspace.add([case]) and None

    def vote(self, most=12):
        sides = ["bbb", "bbb", "bbm", "bmm", "mmm"]
        cast = [
            v for d in self._some(most) for v in votes([{"id": d.ref}], *self.rng.choice(sides))
        ]
        return lambda: self.workspace.run(votes=cast) and None

    def label(self):
        waiting = [
            item
            for lane in ("disagreement", "novel", "spot-check")
            for item in self.workspace.queue(lane, 2)
        ]
        case = self.rng.choice(waiting + self._some(2))
        verdict, analyst, review = self._verdict(case), self.rng.choice("ab"), self.workspace.review
        self.acted_on = {case.ref}

        def step():
            numbers = review.label([case.ref], verdict, analyst=analyst).numbers
            return lambda: review.undo(numbers)

        return step

    def feedback(self):
        rows = [
            {"id": d.ref, "verdict": self._verdict(d), "analyst": "sheet"} for d in self._some(10)
        ]
        feedback, self.acted_on = self.workspace.feedback, {row["id"] for row in rows}

        def step():
            known = len(feedback.history())
            number = feedback.import_file(rows).number
            return (lambda: feedback.undo(number)) if number > known else None

        return step

    def rule(self):
        rng, rules = self.rng, self.workspace.rules
        when = rng.choice(
            [None, f"user = {rng.choice(USERS)}", f'related = "{rng.choice(TITLES)}"']
        )
        text = f"Mind the {rng.choice(['login', 'scan', 'weather'])}, number {rng.random()}."
        options = {"verdict": rng.choice([*VERDICTS, None]), "when": when}
        options["expires"] = rng.choice([None, datetime.now(UTC) + timedelta(days=1)])

        def step():
            number = rules.add(text, **options).rule.id
            return lambda: rules.retire(number)

        return step

    def change_rule(self):
        """Retires one, or gives it an override. Either may take attacks off Escalations."""
        rules, known = self.workspace.rules, self.workspace.rules.list()
        if not known:
            return self.rule()
        change = self.rng.choice([{"state": "retired"}, {"state": "active", "override": "Seen."}])
        number, self.acted_on = (
            self.rng.choice(known).id,
            {d.ref for d in self.workspace.decisions()},
        )
        return lambda: rules.edit(number, **change) and None

    def park(self):
        review, items = self.workspace.review, self.workspace.queue(limit=3)
        item = self.rng.choice(items) if items else None

        def step():
            refs = review.park(item, "Ask the owner.") if item else []
            return lambda: review.unpark(refs)

        return step

    def acknowledge(self):
        refs = [decision.ref for decision in self.workspace.escalations(2)]
        self.acted_on = set(refs)

        def step():
            self.workspace.acknowledge(*refs)
            return lambda: self.workspace.review.unacknowledge(refs)

        return step


def with_twins(workspace, refs):
    with workspace.database.reading() as connection:
        patterns = dict(connection.exec_driver_sql("SELECT case_pk, pattern FROM decisions").all())
    of = {decision.ref: patterns[decision.serial] for decision in workspace.decisions()}
    return {ref for ref in of if of[ref] in {of[acted] for acted in refs}}


def play(workspace, seed, length):
    steps = Steps(workspace, seed)
    steps.add(30)()
    steps.vote(30)()
    names = [
        "add",
        "revise",
        "vote",
        "vote",
        "feedback",
        "rule",
        "change_rule",
        "park",
        "acknowledge",
        *["label"] * 4,
    ]
    for number in range(length):
        steps.acted_on, name = set(), steps.rng.choice(names)
        step, before, place = getattr(steps, name)(), standings(workspace), f"step {number}, {name}"
        shown = workspace.preview(step).moves
        assert standings(workspace) == before, place
        undo = step()
        workspace.learn()
        after = standings(workspace)
        moved = {
            ref: Standing(*now[:4]).blinded("benign")
            for ref, now in after.items()
            if before.get(ref, (None, "pending", None, False))[:4] != now[:4]
        }
        assert {move.ref: move.after for move in shown} == moved, place
        left = {ref for ref in before if before[ref][3] and not after[ref][3]}
        # A twin's earlier labels may have been waiting for this very step.
        assert all(
            after[ref][6] in ("repeats", "contrary_label", "spot_check", "by_rule")
            for ref in left - with_twins(workspace, steps.acted_on)
        ), place
        with workspace.pipeline.rehearsal():
            rebuild(workspace)
            assert standings(workspace) == after, place
        if undo and steps.rng.random() < 0.4:
            undo()
            workspace.learn()
            assert standings(workspace) == before, place


@pytest.mark.parametrize("seed", [0, 20])
def test_any_sequence(any_database, open_workspace, seed):
    play(open_workspace(CONFIG), seed, 20)


def test_undoing_a_label_restores_parking_and_acknowledgements(workspace):
    cases = [alert(n) for n in range(3)] + [alert(n, "Scan") for n in range(3, 6)]
    workspace.add(cases)
    workspace.run(votes=votes(cases[:3], "b", "m") + votes(cases[3:], "m", "m"))
    workspace.review.park(workspace.queue()[0], "Ask the owner.")
    workspace.acknowledge("c3", "c4", "c5")
    before = standings(workspace)
    for id, verdict in (("c0", "malicious"), ("c3", "benign")):
        numbers = workspace.review.label([id], verdict).numbers
        assert standings(workspace) != before
        workspace.review.undo(numbers)
        assert standings(workspace) == before
