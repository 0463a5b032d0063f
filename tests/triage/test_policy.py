from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory.recurrence import Recalled
from triage.domain.evidence import Evidence, Standards
from triage.domain.policy import decide
from triage.domain.related import Related
from triage.domain.vote import Tally

B, S, M = VERDICTS = ("benign", "suspicious", "malicious")
STANDARDS = Standards(VERDICTS, trusted={("precedent", B), ("committee", B)}, spot_checks=True)
AGREE, SPLIT, ATTACK = Tally((B, B, B), 3), Tally((B, B, M), 3), Tally((M, M, M), 3)
TWINS = Recalled(B, labels=2, twins=(B,), by_twins=True)
VARIANT = Recalled(labels=2, variant=True)
WARNED = replace(TWINS, warning=7, warning_is_new=True)
REOPENED = Recalled(labels=5, twins=(M, B, B, B, B, B), by_twins=True, reopened=True)
ALERT = Related("kind", "after", "Successful login", "user ann")


@pytest.mark.parametrize(
    ("evidence", "status", "verdict", "code"),
    [
        (Evidence(labels={M}, recalled=TWINS, votes=AGREE), "settled", M, "labelled"),
        (Evidence(labels={B, S}), "review", S, "labels_conflict"),
        (Evidence(rules={B, M}, recalled=TWINS), "review", M, "rules_conflict"),
        (Evidence(recalled=Recalled(M), votes=AGREE), "provisional", M, "repeats"),
        (Evidence(recalled=Recalled(M), revision_label=B), "provisional", M, "repeats"),
        (Evidence(recalled=Recalled(M, loosely=True), votes=SPLIT), "review", B, "split"),
        (Evidence(recalled=TWINS), "settled", B, "repeats"),
        (Evidence(recalled=TWINS, drawn=True), "review", B, "spot_check"),
        (Evidence(recalled=TWINS, drifted=[("precedent", B)]), "provisional", B, "drift"),
        (Evidence(recalled=TWINS, revision_label=B), "pending", None, "needs_votes"),
        (Evidence(recalled=TWINS, rules={M}), "pending", None, "needs_votes"),
        (Evidence(recalled=TWINS, place=31), "pending", None, "needs_labels"),
        (Evidence(recalled=TWINS, votes=ATTACK), "review", M, "memory_objects"),
        (Evidence(recalled=replace(TWINS, labels=4), votes=ATTACK), "settled", B, "repeats"),
        (Evidence(recalled=TWINS, new_to_precedents=ALERT), "pending", None, "later_alert"),
        (Evidence(recalled=WARNED), "pending", None, "nearby_attack"),
        (Evidence(recalled=WARNED, votes=AGREE), "pending", None, "nearby_attack"),
        (Evidence(recalled=WARNED, votes=AGREE, saw_warning=True), "settled", B, "repeats"),
        (
            Evidence(recalled=TWINS, newer_rule=True, came_after_rule=True),
            "pending",
            None,
            "new_rule",
        ),
        (Evidence(recalled=REOPENED, votes=ATTACK), "review", None, "contrary_label"),
        (Evidence(recalled=VARIANT), "pending", None, "needs_one_vote"),
        (
            Evidence(recalled=VARIANT, votes=Tally((B,), 1), confirming=True),
            "provisional",
            B,
            "confirmed",
        ),
        (Evidence(votes=Tally((B,), 1), confirming=True), "pending", None, "needs_votes"),
        (Evidence(votes=Tally((B,), 3)), "pending", None, "needs_votes"),
        (Evidence(votes=Tally((), 3), refused=True), "review", None, "refused"),
        (Evidence(votes=Tally((B, B), 3), refused=True), "review", B, "refused"),
        (Evidence(votes=Tally((M, M), 3), refused=True), "provisional", M, "unanimous"),
        (Evidence(votes=AGREE, shortened=True), "review", B, "shortened"),
        (Evidence(votes=AGREE, recalled=Recalled(unseen_change=True)), "review", B, "set_aside"),
        (Evidence(votes=AGREE, withheld=True), "review", B, "set_aside"),
        (Evidence(votes=AGREE), "provisional", B, "unanimous"),
        (Evidence(votes=AGREE, novel=False), "settled", B, "unanimous"),
        (Evidence(votes=AGREE, novel=True), "review", B, "novel"),
        (Evidence(votes=AGREE, rules={M}), "review", M, "rule_objects"),
        (Evidence(votes=ATTACK, rules={B}), "review", M, "rule_objects"),
        (Evidence(votes=AGREE, opinion=M, opinion_objects=True), "review", M, "memory_objects"),
        (Evidence(votes=ATTACK, opinion=B, opinion_objects=True), "review", M, "memory_objects"),
        (Evidence(votes=AGREE, escalated_as=M), "review", M, "still_escalated"),
        (Evidence(votes=SPLIT, rules={M}), "provisional", M, "by_rule"),
        (Evidence(votes=SPLIT, rules={B}, escalated_as=M), "review", M, "still_escalated"),
        (
            Evidence(votes=SPLIT, rules={B}, escalated_as=M, overriding=True),
            "provisional",
            B,
            "by_rule",
        ),
        (Evidence(votes=SPLIT, second_votes=AGREE, precedents=B), "provisional", B, "second_round"),
        (Evidence(votes=SPLIT, second_votes=AGREE, precedents=M), "review", B, "split"),
        (
            Evidence(votes=Tally((B, M, M), 3), second_votes=AGREE, precedents=B),
            "review",
            M,
            "split",
        ),
        (Evidence(votes=SPLIT, opinion=M, opinion_reliable=True), "provisional", M, "opinion"),
        (Evidence(votes=SPLIT, opinion=B, opinion_reliable=True, place=101), "review", B, "split"),
        (Evidence(votes=Tally((S, M), 2), opinion=B, opinion_reliable=True), "review", M, "split"),
        (Evidence(votes=Tally((B, M), 2)), "review", M, "split"),
    ],
)
def test_the_table(evidence, status, verdict, code):
    assert decide(evidence, STANDARDS)[:3] == (status, verdict, code)


verdict, flag = st.sampled_from(VERDICTS), st.booleans()
maybe, seldom = st.none() | verdict, st.sampled_from([False, False, False, True])
tally = st.builds(
    lambda valid, failed: Tally(tuple(valid), len(valid) + failed),
    st.lists(verdict, max_size=4),
    st.integers(0, 1),
)
any_evidence = st.builds(
    Evidence,
    labels=st.just(()) | st.just(()) | st.frozensets(verdict, max_size=2),
    rules=st.just(()) | st.frozensets(verdict, max_size=2),
    recalled=st.sampled_from(
        [
            Recalled(),
            Recalled(M),
            Recalled(S),
            TWINS,
            VARIANT,
            WARNED,
            REOPENED,
            Recalled(B, labels=8),
            Recalled(twins=(B, M)),
        ]
    ),
    place=st.sampled_from([1, 6, 101]),
    new_to_votes=st.sampled_from([None, None, ALERT]),
    **dict.fromkeys(["votes", "second_votes"], tally),
    **dict.fromkeys(["precedents", "opinion", "revision_label", "escalated_as"], maybe),
    **dict.fromkeys(["refused", "shortened", "newer_rule", "overriding", "novel"], seldom),
    **dict.fromkeys(["opinion_objects", "opinion_reliable", "can_revote", "came_later"], flag),
)


@settings(max_examples=1500)
@given(any_evidence)
def test_invariants(evidence):
    found = decide(evidence, STANDARDS)
    assert (found.lane is not None) == (found.status == "review")
    assert found.verdict is None or found.status != "pending"
    backwards = replace(evidence.votes, verdicts=evidence.votes.verdicts[::-1])
    assert decide(replace(evidence, votes=backwards), STANDARDS) == found
    if evidence.labels:
        assert found.verdict in evidence.labels
        return
    if found.decided_by:
        assert set(evidence.rules) <= {found.verdict}
        assert found.decided_by == "precedent" or evidence.votes.quorum
    if found.verdict == B and found.decided_by != "precedent":
        assert B in evidence.votes.verdicts or (found.decided_by and evidence.rules)
        assert not found.decided_by or not (
            evidence.refused or evidence.shortened or evidence.new_to_votes
        )
    if evidence.escalated_as in (S, M) and not evidence.recalled.twins and not evidence.overriding:
        assert found.escalated
