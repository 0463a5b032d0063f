"""The runner alone: refusals, and ballots that one vote may confirm."""

from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import select

from memory.digest import digest
from support import Raw, answer, completion, distinct
from triage.committee.ballots import Poll
from triage.committee.call_budget import CallBudget
from triage.committee.question import Question, Shown
from triage.committee.runner import Runner
from triage.domain.vote import NO_MAJORITY, Tally, majority
from triage.store.tables import ballots, cases, split_records, votes


def rows(workspace, table):
    with workspace.database.reading() as connection:
        return connection.execute(select(table).order_by(table.c.pk)).all()


def polls_on(workspace, count=1, **options):
    workspace.add(distinct(count))
    task = workspace.config.task
    return [
        Poll(digest(c.id), Question(task, Shown(c.id, c.title, None, {"n": c.id})), c.pk, **options)
        for c in rows(workspace, cases)
    ]


def runner_of(workspace):
    config, budget = workspace.config, CallBudget(workspace.database, 10_000, None)
    return Runner(workspace.database, config.task, config.committee, workspace.folder, budget)


def hold(workspace, polls):
    runner = runner_of(workspace)
    runner.hold(polls, lambda *_: None, in_full=False)
    return runner.work


MODERATED = {
    "code": 403,
    "message": "This model requires moderation. Your input was flagged for violence.",
    "metadata": {"reasons": ["violence"], "flagged_input": "..."},
}


@pytest.mark.parametrize(
    "reply",
    [
        completion(None, refusal="No."),
        completion(answer("benign"), "content_filter"),
        Raw(200, {"choices": [{"finish_reason": "content_filter"}]}),
        Raw(400, {"error": {"code": "content_filter", "message": "The response was filtered."}}),
        Raw(403, {"error": MODERATED}),
        Raw(200, {"error": MODERATED}),
        Raw(200, {"choices": [{"finish_reason": "error", "error": MODERATED}]}),
        Raw(400, {"error": {"message": "This model's maximum context length is 512 tokens."}}),
        "I\u2019m sorry, but I can\u2019t help with analysing malware.",
        "As an AI, I am unable to assist with that.",
        "I must respectfully decline.",
    ],
)
def test_a_refusal_is_an_answer_and_blocks_no_other_case(open_workspace, server, reply):
    server.reply = lambda request: answer("benign") if "c40" in request.case else reply
    workspace = open_workspace(server.member(runs=1, concurrency=2))
    polls = polls_on(workspace, 41)
    work = hold(workspace, polls)
    assert (work.stopped, work.unanswered) == ({}, 0)
    cast = sorted(rows(workspace, votes), key=lambda vote: vote.ballot_pk)
    assert [(v.refused, v.verdict) for v in cast] == [(True, None)] * 40 + [(False, "benign")]
    assert all(ballot.closed for ballot in rows(workspace, ballots))
    assert hold(workspace, polls).calls == 0


def test_only_the_unclear_reply_is_asked_again_beside_a_refusal(open_workspace, server):
    server.reply = lambda r: (
        "I cannot tell." if r.body["model"] == "vague" else "I cannot help with that."
    )
    workspace = open_workspace(server.member(runs=1) + server.member("openai/vague", runs=1))
    polls = polls_on(workspace)
    assert [hold(workspace, polls).calls for _ in range(2)] == [2, 1]
    assert server.requests[-1].body["model"] == "vague"


def test_an_outage_inside_a_200_is_retried(open_workspace, server):
    down = Raw(200, {"error": {"code": 502, "message": "The moderation service is down."}})
    server.reply = lambda request: answer("benign") if request.repeat else down
    workspace = open_workspace(server.member(runs=1))
    assert hold(workspace, polls_on(workspace)).calls == 2
    assert [vote.verdict for vote in rows(workspace, votes)] == ["benign"]


def test_one_vote_confirms_until_a_full_ballot_is_wanted(any_database, open_workspace, server):
    workspace = open_workspace(server.member(runs=2) + server.member("openai/other", runs=2))
    (poll,) = polls_on(workspace, confirms="benign")
    runner = runner_of(workspace)
    runner.estimate([poll])
    assert runner.work.calls == 4
    assert [hold(workspace, [poll]).calls for _ in range(2)] == [1, 0]
    (ballot,) = rows(workspace, ballots)
    assert (ballot.confirms, ballot.closed, ballot.seats) == ("benign", True, runner.all_seats[:1])
    with workspace.database.reading() as connection:
        assert connection.execute(split_records.select()).one().record == {}
    assert [hold(workspace, [replace(poll, confirms=None)]).calls for _ in range(2)] == [3, 0]
    (ballot,) = rows(workspace, ballots)
    assert (ballot.confirms, ballot.closed, len(ballot.seats)) == (None, True, 4)


@pytest.mark.parametrize("first", [answer("malicious"), "Hmm.", "I cannot help with that."])
def test_any_other_first_reply_brings_in_the_committee(open_workspace, server, first):
    server.reply = lambda request: answer("benign") if request.body["model"] == "other" else first
    workspace = open_workspace(server.member(runs=1) + server.member("openai/other", runs=1))
    assert hold(workspace, polls_on(workspace, confirms="benign")).calls == 2
    assert len(rows(workspace, ballots)[0].seats) == 2


def test_the_next_member_confirms_for_one_that_is_stopped(open_workspace, server):
    server.reply = lambda r: answer("benign") if r.body["model"] == "other" else Raw(401, {})
    workspace = open_workspace(server.member(concurrency=1) + server.member("openai/other"))
    assert hold(workspace, polls_on(workspace, 3, confirms="benign")).calls == 1 + 3
    assert [(b.closed, len(b.seats)) for b in rows(workspace, ballots)] == [(True, 1)] * 3


def test_a_tie_goes_to_the_more_serious_verdict():
    counts = [[2, 1, 0], [1, 1, 0], [2, 1, 2], [0, 0, 0], [0, 3, 1]]
    expected = [0, 1, 2, NO_MAJORITY, 1]
    assert [majority(row) for row in counts] == majority(np.array(counts)).tolist() == expected
    assert Tally(("malicious", "benign"), 2).majority(["benign", "malicious"]) == "malicious"
    assert Tally().majority(["benign", "malicious"]) is None
