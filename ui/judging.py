"""One case, with its evidence and the buttons that judge it."""

from collections.abc import Sequence

import streamlit as st

from triage import Decision, Explanation, QueueItem
from triage.domain.member_config import EMBEDDED_NOTICE, EMBEDDED_PREFIX
from triage.domain.wording import counted
from triage.review import highlights
from ui.rule_editor import edit_rule
from ui.shared import action, analyst, escaped, render, shift, workspace

# Streamlit keeps C and R for itself.
_TAKEN_KEYS = set("CRSU")
_MAX_TOGETHER = 200


def verdict_keys(verdicts: Sequence[str]) -> list[str | None]:
    """First letters where those are free and differ, else digits."""
    letters = [verdict[0].upper() for verdict in verdicts]
    free = {letter for letter in letters if "A" <= letter <= "Z" and len(letter) == 1} - _TAKEN_KEYS
    if len(free) == len(verdicts):
        return [*letters]
    return [str(n) if n < 10 else None for n in range(1, len(verdicts) + 1)]


def judge(found: Explanation, item: QueueItem | None = None) -> None:
    """With an `item`, the case is from a queue, and can be skipped or parked."""
    members = workspace().review.members(item, _MAX_TOGETHER) if item and item.cases > 1 else []
    render("heading", found=found, case=found.decision, item=item)
    _controls(found, item, members)
    verdicts = workspace().config.task.verdicts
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
        notice=EMBEDDED_NOTICE if embedded else None,
    )


def _controls(found: Explanation, item: QueueItem | None, members: list[Decision]) -> None:
    # Every key names the case, so that a late click cannot land on the next one.
    key = f"{found.decision.ref} {len(found.labels)} {len(found.actions)}"
    verdicts = workspace().config.task.verdicts
    row = st.container(horizontal=True, vertical_alignment="center", key="controls")
    with (
        row,
        st.form(f"form {key}", border=False, enter_to_submit=False),
        st.container(horizontal=True, vertical_alignment="center", gap="xsmall"),
    ):
        for verdict, shortcut in zip(verdicts, verdict_keys(verdicts), strict=True):
            st.form_submit_button(
                escaped(verdict.capitalize()),
                key=f"verdict {verdict} {key}",
                type="primary",
                shortcut=shortcut,
                on_click=_label,
                args=(found, verdict, key, members),
            )
        if item:
            st.form_submit_button(
                "Skip", key=f"skip {key}", shortcut="S", on_click=_skip, args=(item,)
            )
        st.form_submit_button(
            "Undo", key=f"undo {key}", shortcut="U", on_click=undo, disabled=not shift().can_undo
        )
        reason = st.text_input(
            "Reason",
            key=f"reason {key}",
            placeholder="Reason, if you like. Press / to type, Enter to leave",
            label_visibility="collapsed",
            autocomplete="off",
        )
        if len(members) > 1:
            st.checkbox(f"Label all {len(members)}", key=f"together {key}")
        wants_rule = st.form_submit_button(
            "Make this a rule", key=f"rule {key}", type="tertiary", icon=":material/gavel:"
        )
        wants_more = item and st.form_submit_button(
            "Needs more information",
            key=f"park {key}",
            type="tertiary",
            icon=":material/pause_circle:",
        )
        if found.parked:
            st.form_submit_button(
                "Return to the queue", on_click=_unpark, args=(found.decision.ref,)
            )
    if wants_rule:
        guess = found.decision.verdict or verdicts[-1]
        edit_rule(highlights.draft_rule(found, guess, reason))
    elif item and wants_more:
        _ask_what_is_missing(item, reason)


@action
def _label(found: Explanation, verdict: str, key: str, members: list[Decision]) -> str:
    state = st.session_state
    also = [member.ref for member in members] if state.get(f"together {key}") else []
    done = shift().label(found, verdict, state.get(f"reason {key}", ""), analyst(), also)
    state["labelled"], decision = done, done.decisions[0]
    if decision.status == "review":
        return (
            f"{decision.id}: your label conflicts with another. Both are kept; the next settles it."
        )
    what = counted(len(done.decisions), "case") if also else decision.id
    if done.machine_said:
        agreed = "agreed" if done.machine_said == verdict else f"said {done.machine_said}"
        return f"Labelled {what} {verdict}. The machine {agreed}."
    return f"Labelled {what} {verdict}. That resolved {counted(done.resolved, 'other case')}."


@action
def _skip(item: QueueItem) -> str:
    shift().skip(item)
    return f"Skipped {item.id}. It comes back after the others."


@action
def undo() -> str:
    return f"Undid {shift().undo()}."


@action
def _unpark(ref: str) -> str:
    workspace().review.unpark([ref], analyst=analyst())
    return "It is back in the queue."


@action
def _park(item: QueueItem, note: str) -> str:
    count = shift().park(item, note, analyst())
    return f"Parked {counted(count, 'case')}. Find them under Cases, with the status parked."


@st.dialog("Needs more information")
def _ask_what_is_missing(item: QueueItem, reason: str) -> None:
    with st.form("park", border=False):
        note = st.text_input("What is missing?", reason, autocomplete="off")
        st.caption("The case leaves the queue until it changes, as when a related alert arrives.")
        if st.form_submit_button("Park it", type="primary"):
            _park(item, note)
            st.rerun()
