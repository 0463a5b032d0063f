"""Turns comments into draft rules: chatter is dropped, and similar ones are merged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from memory.digest import digest
from memory.embedding import distinctive
from memory.terms import words_in
from triage.committee.ballots import Poll
from triage.committee.question import Question, Shown
from triage.committee.runner import Runner
from triage.committee.secrets import mask_text
from triage.domain.rule import MAX_RULE_CHARS, Rule
from triage.domain.rule_wording import conclusion
from triage.domain.task import Task
from triage.pipeline.failures import raise_if_stopped
from triage.pipeline.pipeline import Pipeline
from triage.pipeline.retrieval import Retrieval
from triage.rules.chatter import is_policy, may_be_policy
from triage.rules.draft_conditions import Conditions
from triage.rules.examples import IS_LABELLED, MAX_LABELLED, load_examples
from triage.rules.feedback_rows import FeedbackRow
from triage.store import among
from triage.store.cases import find_cases
from triage.store.lists import current_lists
from triage.store.tables import decisions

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
    pipeline: Pipeline, rows: Sequence[FeedbackRow], known: Sequence[Rule]
) -> list[Draft]:
    """Call it once the rows' labels are stored."""
    task = pipeline.config.task
    drafts: list[Draft] = []
    rows = [row for row in rows if may_be_policy(row.comment, task)]
    for verdict in task.verdicts:
        if theirs := [row for row in rows if row.verdict == verdict]:
            same = [Draft(rule) for rule in known if rule.verdict == verdict]
            drafts += _with_conditions(pipeline, _merge(theirs, same, pipeline.retrieval), verdict)
    return drafts


def _with_conditions(pipeline: Pipeline, drafts: list[Draft], verdict: str) -> Iterator[Draft]:
    task = pipeline.config.task
    with pipeline.database.reading() as connection:
        found = find_cases(connection, [name for draft in drafts for name in draft.rule.cases])
        pks = {name: pk for name, pk in found.items() if isinstance(pk, int)}
        parts = (IS_LABELLED, IS_LABELLED & among(decisions.c.case_pk, pks.values()))
        cases = {c.pk: c for part in parts for c in load_examples(connection, part, MAX_LABELLED)}
        lists = current_lists(connection)
    conditions = Conditions(
        [*cases.values()], pks.values(), verdict, verdict == task.dismissal, lists
    )
    for draft in drafts:
        rule, own = (
            draft.rule,
            [pk for name in draft.rule.cases if (pk := pks.get(name, 0)) in cases],
        )
        words = words_in(
            " ".join(value for pk in own[:_COMMENTS_SHOWN] for _, value in cases[pk].fields)
        )
        said = conclusion(rule.text, task) or {verdict}
        if not rule.id and not (
            verdict in said and is_policy(rule.text, task, words, len(rule.cases) > 1)
        ):
            continue
        # What a person has activated or edited is theirs.
        if not rule.id or (rule.state == "draft" and rule.origin):
            draft.rule = replace(
                rule, when=conditions.of(own, " ".join([rule.text, *draft.comments]))
            )
        yield draft


def _merge(rows: Sequence[FeedbackRow], drafts: list[Draft], retrieval: Retrieval) -> list[Draft]:
    """Each comment joins the draft that it is most like, or starts one."""
    texts = list(
        dict.fromkeys([*(draft.rule.text for draft in drafts), *(row.comment for row in rows)])
    )
    found = distinctive(retrieval.embed(texts)) if len(texts) > 1 else np.ones((1, 1))
    vectors = dict(zip(texts, found, strict=True))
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
    raise_if_stopped(runner.work)
    for draft, poll in zip(new, polls, strict=True):
        for vote in runner.votes_on(poll):
            if vote.verdict == draft.rule.verdict and any(map(str.isalnum, vote.rationale)):
                draft.rule = replace(
                    draft.rule, text=vote.rationale[:MAX_RULE_CHARS], worded_by=vote.member
                )
