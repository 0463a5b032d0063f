"""Undoing the last step or adding a reason to it, and telling keys.js what is on screen."""

import uuid

import streamlit as st

from ui.shared import action, analyst, render, shift


def late_reason(place: str) -> None:
    """It is always there, if unseen, so that it can take the focus before the label has landed."""
    with (
        st.container(key="late"),
        st.form("late reason", clear_on_submit=True, border=False),
        st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False),
    ):
        render("last_label", step=shift().last_label(place))
        st.text_input(
            "Add to your last label",
            key="late-text",
            placeholder="Why? Press ? to type, Enter to store",
            label_visibility="collapsed",
            autocomplete="off",
        )
        st.form_submit_button("Add", key="late-add", on_click=_add_reason, args=(place,))


def mark_drawn(ref: str = "") -> None:
    """Call it last: the case is then on screen in full."""
    with st.container(key="hidden-drawn"):
        render("drawn", ref=ref, draw=uuid.uuid4().hex)


@action
def _add_reason(place: str) -> str:
    step = shift().add_reason(place, st.session_state["late-text"], analyst())
    return f"Added the reason to your label on {step.case.id}."


@action
def undo(place: str) -> str:
    step = shift().undo(place)
    st.session_state.update({"moving on": True, "undone": step.case})
    return f"Undid the {step.what} {'on' if step.what == 'label' else 'of'} {step.case.id}."
