"""One case, with its evidence and the buttons that judge it."""

from collections.abc import Sequence

import streamlit as st

from triage import Decision, Explanation, Filter, QueueItem
from triage.domain.member_config import EMBEDDED_NOTICE, EMBEDDED_PREFIX
from triage.domain.wording import counted
from triage.review import highlights
from triage.review.story import MAX_COUNTED, TIMELINE_DAYS
from ui.last_step import late_reason, mark_drawn, undo
from ui.rule_editor import edit_rule
from ui.shared import action, analyst, escaped, may, member_names, render, shift, workspace

# Streamlit keeps C and R for itself.
_TAKEN_KEYS = set("CRSU")
_MAX_TOGETHER = 200
_EVERYTHING = Filter()


def verdict_keys(verdicts: Sequence[str]) -> list[str | None]:
    """First letters where those are free and differ, else digits."""
    letters = [verdict[0].upper() for verdict in verdicts]
    free = {letter for letter in letters if "A" <= letter <= "Z" and len(letter) == 1} - _TAKEN_KEYS
    if len(free) == len(verdicts):
        return [*letters]
    return [str(n) if n < 10 else None for n in range(1, len(verdicts) + 1)]


def judge_linked(name: str, way_back: str) -> None:
    st.button(way_back, icon=":material/arrow_back:", on_click=st.query_params.clear)
    found = workspace().show(name)
    late_reason(found.decision.ref)
    judge(found, found.decision.ref)


def judge(
    found: Explanation, place: str, item: QueueItem | None = None, only: Filter = _EVERYTHING
) -> None:
    """With an `item`, the case is from a queue, and can be skipped or parked."""
    review, verdicts = workspace().review, workspace().config.task.verdicts
    members = review.members(item, _MAX_TOGETHER, only) if item and item.cases > 1 else []
    story = review.story(found.decision.ref)
    render("heading", found=found, case=found.decision, item=item, link=story.link)
    wants_rule = wants_more = False
    if may("review.label"):
        wants_rule, wants_more = _controls(found, place, item, members)
    elif item:
        st.button("Skip", key=f"skip {item.ref}", shortcut="S", on_click=_skip, args=(item,))
    embedded = any(vote.member.startswith(EMBEDDED_PREFIX) for vote in found.votes)
    render(
        "evidence",
        found=found,
        fields=highlights.key_fields(found),
        names=highlights.short_names(path for path, _ in found.fields),
        rounds=[highlights.vote_grid([v for v in found.votes if v.round == n]) for n in (1, 2)],
        arguments=highlights.best_arguments(found, verdicts),
        precedents=[(p, highlights.changed_fields(found, p.content)) for p in found.precedents],
        members=members,
        member_names=member_names(vote.member for vote in found.votes),
        notice=EMBEDDED_NOTICE if embedded else None,
        story=story,
        max_counted=MAX_COUNTED,
        timeline_days=TIMELINE_DAYS,
    )
    mark_drawn(found.decision.ref)
    reason = st.session_state.get("reason", "")
    if wants_rule:
        edit_rule(highlights.draft_rule(found, found.decision.verdict or verdicts[-1], reason))
    elif item and wants_more:
        _ask_what_is_missing(item, only, reason)


def _controls(
    found: Explanation, place: str, item: QueueItem | None, members: list[Decision]
) -> tuple[bool, bool]:
    """Returns whether the analyst wants to write a rule, and to park the case."""
    state, ref = st.session_state, found.decision.ref
    # Every button's key names the case, so that a late click cannot land on the next one.
    key = f"{ref} {len(found.labels)} {len(found.actions)}"
    # The form and its box keep their keys, and so the focus, from one case to the next.
    if not state.pop("moving on", False) and state.get("reason for", ref) != ref:
        state["reason"] = ""
    state["reason for"], verdicts = ref, workspace().config.task.verdicts
    with (
        st.container(key="controls"),
        st.form("judging", clear_on_submit=True, border=False, enter_to_submit=False),
        st.container(horizontal=True, vertical_alignment="center", gap="xsmall"),
    ):
        together = f"together {key} {members[-1].serial if members else ''}"
        for verdict, shortcut in zip(verdicts, verdict_keys(verdicts), strict=True):
            st.form_submit_button(
                escaped(verdict.capitalize()),
                key=f"verdict {verdict} {key}",
                type="primary",
                shortcut=shortcut,
                on_click=_label,
                args=(found, verdict, together, members),
            )
        if item:
            st.form_submit_button(
                "Skip", key=f"skip {key}", shortcut="S", on_click=_skip, args=(item,)
            )
        st.form_submit_button(
            "Undo",
            key=f"undo {key}",
            shortcut="U",
            on_click=undo,
            args=(place,),
            disabled=not shift().last_step(place),
        )
        st.text_input(
            "Reason",
            key="reason",
            placeholder="Reason for this case. Press / to type",
            label_visibility="collapsed",
            autocomplete="off",
        )
        if item and len(members) > 1:
            whole = len(members) == item.cases
            st.checkbox(f"Label {'all' if whole else 'the first'} {len(members)}", key=together)
        # A rule's preview would give away a spot check's verdict.
        wants_rule = found.decision.lane != "spot-check" and st.form_submit_button(
            "Make this a rule", key=f"rule {key}", type="tertiary", icon=":material/gavel:"
        )
        wants_more = item is not None and st.form_submit_button(
            "Needs more information",
            key=f"park {key}",
            type="tertiary",
            icon=":material/pause_circle:",
        )
        if found.parked:
            st.form_submit_button("Return to the queue", on_click=unpark, args=(ref,))
    return wants_rule, wants_more


@action
def _label(found: Explanation, verdict: str, together: str, members: list[Decision]) -> None:
    state = st.session_state
    also = [member.ref for member in members] if state.get(together) else []
    state["labelled"] = shift().label(found, verdict, state.get("reason", ""), analyst(), also)
    state["moving on"] = True


@action
def _skip(item: QueueItem) -> str:
    shift().skip(item)
    st.session_state["moving on"] = True
    return f"Skipped {item.id}. It comes back after the others."


@action
def unpark(*refs: str) -> str:
    workspace().review.unpark(refs, analyst=analyst())
    return f"Returned {counted(len(refs), 'case')} to the queue."


@action
def _park(item: QueueItem, only: Filter, note: str) -> str:
    count = shift().park(item, only, note, analyst())
    return f"Parked {counted(count, 'case')}. Find them under My work."


@st.dialog("Needs more information")
def _ask_what_is_missing(item: QueueItem, only: Filter, reason: str) -> None:
    with st.form("park", border=False):
        note = st.text_input("What is missing?", reason, key="missing", autocomplete="off")
        st.caption(
            f"This takes {counted(item.cases, 'case')} out of the queue until something changes, "
            "as when a related alert arrives."
        )
        if st.form_submit_button("Park it", type="primary"):
            _park(item, only, note)
            st.rerun()
