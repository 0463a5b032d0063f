"""The strip at the top of every page: what needs attention, what just happened, and who acts."""

from urllib.parse import quote

import streamlit as st

from triage import TriageError
from triage.service.runs import report_on
from ui.live import REFRESH_SECONDS
from ui.shared import NAME_COOKIE, analyst, console, given_name, render, shift, workspace


def header() -> None:
    if not console().sign_in.signs_in and not given_name():
        st.title("Grayzone")
        render("purpose")
        st.write("Every label and action records who gave it. This browser remembers your name.")
        _ask_name("Start")
        st.stop()
    with st.container(horizontal=True, wrap=False, key="header"):
        with st.container(width="stretch"):
            _strip()
        with st.popover("Terms", icon=":material/help:", type="tertiary", key="terms"):
            render("terms")
        _person()


@st.fragment(run_every=REFRESH_SECONDS)
def _strip() -> None:
    shared, state = console(), st.session_state
    try:
        analyst()
        shift().keep_claim()
        review, health = workspace().review, workspace().health()
        since = review.decided_since(done) if (done := state.get("labelled")) else 0
        run = report_on(workspace(), shared.runner) if shared.runner.busy else None
        # A run that is going has taken over from the one that failed.
        problems = run.failures if run else health.problems
        crash = shared.runner.problem if health.by_status["pending"] and not run else None
        own = [shared.live.problem, shared.learner.problem, crash]
        notice = workspace().config_notice
    except TriageError as error:
        st.text(str(error))
        return
    render(
        "status",
        health=health,
        problems=[*problems, *filter(None, own)],
        notice=notice,
        running=bool(run),
        outcome=state.get("outcome"),
        done=done,
        since=since,
    )


def _ask_name(button: str) -> None:
    def take_name() -> None:
        if name := st.session_state[f"name {button}"].strip():
            st.session_state["analyst"] = name

    with st.form(f"ask {button}", border=False, width=360):
        st.text_input("Your name", given_name(), key=f"name {button}", max_chars=100)
        st.form_submit_button(button, type="primary", on_click=take_name)


def _person() -> None:
    with st.popover("You", icon=":material/person:", type="tertiary"):
        if console().sign_in.signs_in:
            st.text(f"Signed in as {analyst()}")
            if console().sign_in.oidc:
                st.button("Sign out", on_click=st.logout)
            return
        _ask_name("Save")
    cookie = f"{NAME_COOKIE}={quote(analyst(), safe='')}; max-age=31536000; path=/; samesite=strict"
    with st.container(key="hidden-cookie"):
        st.html(f'<script>document.cookie = "{cookie}"</script>', unsafe_allow_javascript=True)
