"""Draws the console, once for each rerun.

Text from cases, models and analysts goes only into templates, `st.text`, `st.code`, input values
and plots. Other Streamlit elements read Markdown, and would fetch an image that an attacker named.
"""

from contextlib import suppress
from functools import cache
from importlib.resources import files

import streamlit as st

from triage import TriageError
from triage.service.sessions import SignedOut
from ui import audit, cases, escalations, insights, my_work, review, rules, status
from ui.shared import console, role, shift


@cache
def _assets() -> tuple[str, str]:
    style, script = (
        (files("ui") / "static" / n).read_text("utf-8") for n in ("style.css", "keys.js")
    )
    return f"<style>{style}</style>", f"<script>{script}</script>"


def draw() -> None:
    # An icon from Streamlit's set would be fetched from Google.
    st.set_page_config(page_title="Grayzone", page_icon="🌗", layout="wide")
    style, script = _assets()
    st.html(style)
    if not _signed_in():
        return
    queues = [
        st.Page(review.disagreements, title="Review", icon=":material/rate_review:", default=True),
        st.Page(review.novel, title="Novel", icon=":material/new_releases:"),
        st.Page(review.spot_checks, title="Spot checks", icon=":material/casino:"),
    ]
    attacks = st.Page(
        escalations.escalations, title="Escalations", icon=":material/e911_emergency:"
    )
    others = [
        st.Page(my_work.my_work, title="My work", icon=":material/assignment_ind:"),
        st.Page(rules.rules, title="Rules", icon=":material/gavel:"),
        st.Page(cases.cases, title="Cases", icon=":material/search:"),
        st.Page(insights.insights, title="Insights", icon=":material/monitoring:"),
        st.Page(audit.audit, title="Audit", icon=":material/history:"),
    ]
    page = st.navigation([queues[0], attacks, *queues[1:], *others], position="top")
    if st.session_state.get("page") != page.title:
        st.session_state.update(page=page.title, outcome=None, labelled=None)
        shift().leave()
    try:
        status.header()
        page.run()
    except TriageError as error:
        st.error("That did not work.")
        st.text(str(error))
    with st.container(key="hidden"):
        st.html(script, unsafe_allow_javascript=True)


def _signed_in() -> bool:
    try:
        held = role()
    except TriageError as error:
        st.title("Grayzone")
        st.text(str(error))
        if console().sign_in.oidc:
            signed_out = isinstance(error, SignedOut)
            st.button("Sign in again" if signed_out else "Sign out", on_click=st.logout)
        return False
    if console().sign_in.signs_in:
        with st.container(key="hidden-watch"):
            _watch(held)
    return True


@st.fragment(run_every=2)
def _watch(held: str) -> None:
    """Clears a tab that was left open, once its owner signs out or loses the role."""
    with suppress(TriageError):
        if role() == held:
            return
    st.rerun()
