"""The cases decided as attacks, as incidents, until someone acknowledges them."""

from functools import partial

import streamlit as st

from triage import InputError
from triage.domain.wording import counted
from triage.review.acknowledgements import Acknowledgement
from triage.review.incidents import Incident
from ui.live import REFRESH_SECONDS, latest
from ui.shared import action, analyst, may, render, tabs, workspace

_CARDS, _CASES = 15, 100


def escalations() -> None:
    tabs("escalations", {"Open": _open, "Acknowledged": _acknowledged})


@st.fragment(run_every=REFRESH_SECONDS)
def _open() -> None:
    shown = st.session_state.get("incidents shown", _CARDS)
    incidents = latest(partial(workspace().review.escalations, shown + 1), "incidents", shown)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.caption(
            "Cases that were decided as attacks, grouped into incidents, the most severe first. "
            "Acknowledge one once it is in hand: it leaves this list, and its verdicts stay."
        )
        own = st.session_state.setdefault("own acknowledgements", [])
        if st.button("Undo", key=f"take back {len(own)}", disabled=not own):
            _put_back(own.pop())
            st.rerun()
    if not incidents:
        st.info("No escalation waits. Attacks appear here as they are decided; go on to Review.")
    for place, incident in enumerate(incidents[:shown]):
        with st.container(border=True, gap="xsmall"):
            render("incident", incident=incident, done=None)
            # A card that has moved or changed gets a new button, which a click on the old misses.
            key = f"acknowledge {place} {hash(incident.serials)}"
            if _card_buttons(incident, "Acknowledge", key):
                _acknowledge(incident)
                st.rerun()
    _show_more("incidents shown", shown, len(incidents))


@st.fragment(run_every=REFRESH_SECONDS)
def _acknowledged() -> None:
    shown = st.session_state.get("acknowledgements shown", _CARDS)
    found = latest(partial(workspace().review.acknowledgements, shown + 1), "acknowledged", shown)
    if not found:
        st.info("Nothing has been acknowledged.")
    for place, done in enumerate(found[:shown]):
        with st.container(border=True, gap="xsmall"):
            render("incident", incident=done.incident, done=done)
            if _card_buttons(done.incident, "Put back", f"acknowledge {place} {done.done_at}"):
                _put_back(done)
                st.rerun()
    _show_more("acknowledgements shown", shown, len(found))


def _card_buttons(incident: Incident, label: str, key: str) -> bool:
    with st.container(horizontal=True, vertical_alignment="center"):
        pressed = may("review.acknowledge") and st.button(label, key=key)
        listed = st.toggle("List cases", key=f"list {label} {min(incident.serials)}")
    if listed:
        found = workspace().review.escalated(incident, _CASES)
        render("incident_cases", decisions=found, total=incident.cases)
    return pressed


def _show_more(name: str, shown: int, found: int) -> None:
    if found > shown:
        st.button("Show more", on_click=st.session_state.update, args=({name: 2 * shown},))


@action
def _acknowledge(incident: Incident) -> str:
    review = workspace().review
    if not (count := review.acknowledge(incident, analyst=analyst())):
        raise InputError("That incident has changed, or a colleague has acknowledged it.")
    st.session_state["own acknowledgements"] += review.acknowledgements(1, analyst())
    return f"Acknowledged {counted(count, 'case')}: {incident.title[:200]}"


@action
def _put_back(done: Acknowledgement) -> str:
    if not (count := workspace().review.unacknowledge(done, analyst=analyst())):
        raise InputError("That acknowledgement has already been taken back.")
    return f"Took back the acknowledgement of {counted(count, 'case')}: {done.incident.title[:200]}"
