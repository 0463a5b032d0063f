"""The queue, one case at a time."""

import streamlit as st

from triage import EMBEDDED_NOTICE, Explanation, QueueItem
from ui import evidence
from ui.shared import attempt, escaped, show_outcome, workspace

_LOOKAHEAD = 50


def disagreements() -> None:
    _page(
        "disagreement",
        "Nothing disagrees. To triage more cases, use `triage run FILE`; the splits appear here.",
    )


def spot_checks() -> None:
    _page(
        "spot-check",
        "No spot check waits. A few of the machine's decisions are drawn at random, for you to "
        "judge blind. Your answers are how it earns trust.",
    )


def _page(lane: str, when_empty: str) -> None:
    with st.container():
        show_outcome()
    totals = workspace().totals()
    if pending := totals.by_status["pending"]:
        st.warning(f"Cases with no quorum of votes yet: {pending:,}. `triage run` asks again.")
    item = _next_item(lane)
    if item is None:
        st.info(when_empty)
        return
    with st.spinner("Finding precedents…"):
        found = workspace().show(item.ref)
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.caption(f"Waiting: {totals.by_lane[lane]:,}")
        evidence.heading(item)
        _label_form(item, found)
        evidence.case(found)
    with right:
        if any(vote.member.startswith("embedded/") for vote in found.votes):
            st.caption(EMBEDDED_NOTICE)
        evidence.votes(found)
        evidence.precedents(found)
        evidence.rules(found)


def _next_item(lane: str) -> QueueItem | None:
    """The head of the queue. A case on show stays there, though the ranks change behind it."""
    skipped: set[str] = st.session_state.setdefault("skipped", set())
    items = workspace().queue(lane, len(skipped) + _LOOKAHEAD)
    if all(item.ref in skipped for item in items):
        skipped.difference_update(item.ref for item in items)
    choices = {item.ref: item for item in items if item.ref not in skipped}
    item = choices.get(st.session_state.get("on show", "")) or next(iter(choices.values()), None)
    st.session_state["on show"] = item.ref if item else ""
    return item


def _label_form(item: QueueItem, found: Explanation) -> None:
    # Every key holds the case's ref, so that a late click cannot land on the next case.
    key = f"{item.ref} {len(found.labels)}"
    with st.form(f"label {key}", border=False, enter_to_submit=False):
        st.text_input("Reason (optional)", key=f"reason {key}")
        st.text_input("Rule for future prompts (optional)", key=f"rule {key}")
        with st.container(horizontal=True):
            for verdict in workspace().config.task.verdicts:
                st.form_submit_button(
                    escaped(verdict.capitalize()),
                    key=f"verdict {verdict} {key}",
                    type="primary",
                    on_click=_label,
                    args=(item, verdict, key),
                )
            st.form_submit_button(
                "Skip",
                key=f"skip {key}",
                on_click=st.session_state["skipped"].add,
                args=(item.ref,),
            )


def _label(item: QueueItem, verdict: str, key: str) -> None:
    def save() -> str:
        reason, rule = st.session_state[f"reason {key}"], st.session_state[f"rule {key}"]
        decision = workspace().label(item.ref, verdict, reason, rule=rule, learn=False)
        workspace().learn_in_background()
        return f"{decision.id}: {decision.reason}" + (
            " The rule is active." if rule.strip() else ""
        )

    attempt(save)
