import random
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from memory.features import PRIOR, Features, Item
from memory.opinion import Model, idle_strength
from memory.pattern import pattern_of
from memory.ranking import Open, rank

BENIGN, MALICIOUS = [1, 0], [0, 1]


def item(text, label=None, **votes):
    votes = votes or {"a": BENIGN, "b": MALICIOUS}
    return Item(pattern_of("", [("text", text)]), None, None, votes, label, int(label is None))


def test_it_learns_which_member_to_believe():
    def case(n, label):
        right, wrong = (MALICIOUS, BENIGN) if n % 2 else (BENIGN, MALICIOUS)
        return item(f"unrelated{n}", label, good=right, bad=wrong, worse=wrong)

    items = [case(n, n % 2) for n in range(40)] + [case(40, None), case(41, None)]
    opinions = Model(items, 2).opinions(0.05, 0.01)[-2:]
    assert [(o.verdict, o.reliable) for o in opinions] == [(0, True), (1, True)]


def test_random_labels_make_no_opinion_reliable():
    rng = random.Random(0)
    texts = [" ".join(rng.sample([f"word{n}" for n in range(30)], 5)) for _ in range(300)]
    items = [item(text, rng.randrange(2) if n < 200 else None) for n, text in enumerate(texts)]
    assert not any(opinion.reliable for opinion in Model(items, 2).opinions(0.05, 0.01)[200:])


def test_dismissing_everything_is_not_reliable_just_because_attacks_are_rare():
    items = [item(f"login user{n}", int(n == 50)) for n in range(100)] + [item("login someone")]
    opinion = Model(items, 2).opinions(0.05, 0.01)[-1]
    assert (opinion.verdict, opinion.reliable) == (0, False)


def test_a_dismissal_that_would_do_for_one_case_will_not_for_hundreds():
    def case(n, label, cases=0):
        right, wrong = (MALICIOUS, BENIGN) if n % 2 else (BENIGN, MALICIOUS)
        return replace(
            item(f"unrelated{n}", label, good=right, bad=wrong, worse=wrong), cases=cases
        )

    labelled = [case(n, n % 2) for n in range(24)]
    found = [Model([*labelled, case(40, None, n)], 2).opinions(0.05, 0.01)[-1] for n in (1, 500)]
    assert [(opinion.verdict, opinion.reliable) for opinion in found] == [(0, True), (0, False)]


def test_the_queue_starts_with_the_largest_cluster_and_then_varies():
    texts = ["lonely case"] + [f"spray from hosting provider {n}" for n in range(8)]
    texts += [f"powershell encoded command child {n + 10}" for n in range(4)]
    order = rank(
        Model([item(text) for text in texts], 2), [Open(row, 1, True) for row in range(13)]
    )
    assert [texts[row].split()[0] for row in order[:2]] == ["spray", "powershell"]
    assert sorted(order) == list(range(13))


def test_likely_attacks_long_waits_and_many_twins_come_earlier():
    model = Model([item("one", a=[2, 1]), item("two", a=[1, 2])], 2)
    assert rank(model, [Open(0, 1, True), Open(1, 1, True)]) == [1, 0]
    assert rank(model, [Open(0, 1, True, days_waited=2), Open(1, 1, True)]) == [0, 1]
    assert rank(model, [Open(0, 50, True), Open(1, 1, True)]) == [0, 1]


def test_an_attack_that_memory_doubts_comes_before_one_that_it_would_dismiss_anyway():
    labelled = [item(f"nightly backup {n}", 0) for n in range(4)]
    model = Model([*labelled, item("nightly backup 8"), item("nightly backup 9")], 2)
    assert rank(model, [Open(4, 1, True), Open(5, 1, True, escalated=True)]) == [5, 4]


@given(st.lists(st.none() | st.sampled_from([0, 1, 60, 4000, 10**9]), min_size=2, max_size=9))
def test_the_quick_projection_equals_the_kernel(times):
    items = [
        replace(item(f"word{n % 3} other{n}"), time=time, entities=[f"host {n % 2}"] * (n > 1))
        for n, time in enumerate(times)
    ]
    features, rows = Features(items, 2), np.arange(len(items))
    amounts = np.random.default_rng(0).normal(size=(len(rows[::2]), 2))
    kernel = features.kernel(rows, rows, PRIOR)
    assert np.allclose(features.project(rows[::2], amounts, PRIOR), kernel[:, ::2] @ amounts)
    assert np.allclose(features.own(rows, PRIOR), np.diag(kernel))


def test_labels_reach_other_alerts_on_the_same_host_and_choose_the_weights():
    def case(n, label):
        return replace(item(f"unrelated{n}", label), entities=[f"host {n % 6}"])

    model = Model([*(case(n, n % 2) for n in range(36)), case(36, None), case(37, None)], 2)
    assert [opinion.verdict for opinion in model.opinions(0.05, 0.01)[-2:]] == [0, 1]
    assert model.weights["entities"] > PRIOR["entities"] > model.weights["words"]


def test_many_easy_labels_do_not_crowd_out_the_few_that_teach(monkeypatch):
    monkeypatch.setattr("memory.opinion.MAX_FITTED", 80)
    easy = [item(f"routine{n % 5} login u{n}", 0, a=BENIGN, b=BENIGN) for n in range(600)]
    hard = [item(f"{('backup job', 'ransom note')[n % 2]} h{n}", n % 2) for n in range(40)]
    asked = [item("backup job new"), item("ransom note new")]
    found = Model([*easy, *hard, *asked], 2).opinions(0.05, 0.01)[-2:]
    assert [(opinion.verdict, opinion.reliable) for opinion in found] == [(0, True), (1, True)]


def test_objections_that_analysts_keep_turning_down_stop_but_stronger_ones_go_on():
    def limit(weak, strong):
        strengths = np.array([0.1] * weak + [0.9] * len(strong))
        return idle_strength(strengths, np.array([False] * weak + strong), worth_it=0.05)

    assert (limit(10, []), limit(100, [])) == (0, 0.1)
    assert limit(100, [False] * 5) == limit(100, [True, False]) == 0.1


def test_it_doubts_a_unanimous_attack_only_after_a_false_alarm_and_a_few_real_attacks():
    def objects(voted, attacks):
        known = [item(f"nightly backup job{n}", 0, a=voted, b=voted) for n in range(6)]
        known += [item(f"mimikatz dump{n}", 1, a=MALICIOUS, b=MALICIOUS) for n in range(attacks)]
        asked = item("nightly backup job", a=MALICIOUS, b=MALICIOUS)
        return Model([*known, asked], 2).opinions(0.05, 0.01)[-1] is not None

    assert (objects(BENIGN, 4), objects(MALICIOUS, 4)) == (False, True)
    assert not objects(MALICIOUS, 0) and not objects(MALICIOUS, 3)
