"""Turns comments into draft rules, with similar ones merged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from memory.digest import digest
from triage.committee.ballots import Poll
from triage.committee.question import Question, Shown
from triage.committee.runner import Runner
from triage.committee.secrets import mask_text
from triage.domain.errors import TriageError
from triage.domain.rule import MAX_RULE_CHARS, Rule
from triage.domain.task import Task
from triage.pipeline.retrieval import Retrieval
from triage.rules.feedback_rows import FeedbackRow

SAME_MEANING = 0.75
_COMMENTS_SHOWN = 20
_WORDING = (
    "Analysts wrote these comments on cases that they gave the same verdict. As your rationale, "
    "write the one general policy rule that they state, as a single sentence that adds nothing to "
    "them. As your verdict, repeat theirs."
)


@dataclass
class Draft:
    rule: Rule
    """With an id, if the comments say what a known rule does."""
    comments: list[str] = field(default_factory=list)


def draft_rules(
    rows: Sequence[FeedbackRow], known: Sequence[Rule], task: Task, retrieval: Retrieval
) -> list[Draft]:
    # A word or two, such as "ok" or "false positive", states no policy.
    rows = [
        r
        for r in rows
        if not r.rule and len(r.comment.split()) > 1 and not task.recognise(r.comment)
    ]
    drafts = []
    for verdict in task.verdicts:
        if theirs := [row for row in rows if row.verdict == verdict]:
            drafts += _merge(
                theirs, [Draft(r) for r in known if r.verdict == verdict and not r.when], retrieval
            )
    return drafts


def _merge(rows: Sequence[FeedbackRow], drafts: list[Draft], retrieval: Retrieval) -> list[Draft]:
    """Each comment joins the draft that it is most like, or starts one."""
    texts = list(
        dict.fromkeys([*(draft.rule.text for draft in drafts), *(row.comment for row in rows)])
    )
    vectors = dict(
        zip(texts, retrieval.embed(texts) if len(texts) > 1 else np.ones((1, 1)), strict=True)
    )
    leaders = np.zeros((len(drafts) + len(rows), len(vectors[texts[0]])), dtype=np.float32)
    for place, draft in enumerate(drafts):
        leaders[place] = vectors[draft.rule.text]
    cases: dict[int, list[str]] = {}
    for row in rows:
        likeness = leaders[: len(drafts) + 1] @ vectors[row.comment]
        if likeness[place := int(likeness.argmax())] < SAME_MEANING:
            leaders[place := len(drafts)] = vectors[row.comment]
            # Rules go into every prompt, and a comment may quote a credential from its case.
            text = mask_text(row.comment)[:MAX_RULE_CHARS]
            drafts.append(Draft(Rule(text, row.verdict, state="draft", author=row.analyst)))
        drafts[place].comments.append(row.comment)
        cases.setdefault(place, list(drafts[place].rule.cases)).append(row.id)
    return [
        Draft(replace(drafts[p].rule, cases=list(dict.fromkeys(ids))), drafts[p].comments)
        for p, ids in cases.items()
    ]


def reword(drafts: Sequence[Draft], task: Task, runner: Runner) -> None:
    """Have the runner's one member word each new draft. If it fails, the analyst's words stay."""
    wording = task.model_copy(update={"subject": "set of comments", "instructions": _WORDING})
    polls = []
    for draft in (new := [draft for draft in drafts if not draft.rule.id]):
        comments = [mask_text(comment) for comment in dict.fromkeys(draft.comments)][
            :_COMMENTS_SHOWN
        ]
        question = Question(
            wording, Shown("", "", None, {"labelled": draft.rule.verdict, "comment": comments})
        )
        polls.append(Poll(digest("wording", question.key), question))
    runner.hold(
        {poll.key: poll for poll in polls}.values(), lambda poll, complete: None, in_full=True
    )
    for member, why in runner.work.stopped.items():
        raise TriageError(f"{member}: {why}")
    for draft, poll in zip(new, polls, strict=True):
        for vote in runner.votes_on(poll):
            if vote.verdict == draft.rule.verdict and any(map(str.isalnum, vote.rationale)):
                draft.rule = replace(
                    draft.rule, text=vote.rationale[:MAX_RULE_CHARS], worded_by=vote.member
                )
