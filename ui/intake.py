"""Naming a committee, adding alerts and running on them, which is also the first screen."""

import streamlit as st

from triage import InputError, Upload
from triage.service.runs import add_and_run, name_committee, report_on
from ui.onboarding import onboarding
from ui.shared import action, clear_uploader, console, may, render, tabs, uploader_key, workspace

HISTORY = "Start from a labelled history"
_DAY_FIRST = {"As the file shows": None, "Day first": True, "Month first": False}


def first_run(pending: int) -> None:
    render("welcome", pending=pending)
    tabs("first", {"Add alerts": _first_intake, HISTORY: onboarding})


def is_onboarding() -> bool:
    """The first screen then stays, so that the replay's report can be read."""
    return st.session_state.get("first tab") == HISTORY


def _first_intake() -> None:
    intake()
    _await_decisions()


@st.fragment(run_every=2)
def _await_decisions() -> None:
    counts = workspace().health().by_status
    if counts.total() > counts["pending"]:
        st.rerun()


def intake() -> None:
    if not may("run"):
        st.info("Adding alerts and starting a run take a lead.")
        return
    embedded = not workspace().config.committee and _choose_committee()
    with st.container(border=True):
        files = st.file_uploader(
            "Exports of alerts: JSON, JSON Lines, CSV, XLSX or text, gzipped or not",
            accept_multiple_files=True,
            key=uploader_key("alerts"),
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            order = st.selectbox("Dates such as 03/04", _DAY_FIRST, width=190)
            st.button(
                "Add and run" if files else "Run on the open cases",
                type="primary",
                on_click=_run,
                args=(
                    [Upload(file.name, file) for file in files or ()],
                    embedded,
                    _DAY_FIRST[order],
                ),
            )
        if added := st.session_state.get("added"):
            render("added", added=added)
        _progress()


def _choose_committee() -> bool:
    """Returns whether the built-in models are to stand in for one."""
    with st.container(border=True):
        with (
            st.form("committee", border=False),
            st.container(horizontal=True, vertical_alignment="bottom"),
        ):
            st.text_input("Models that vote", key="models", placeholder="openai/gpt-4o-mini")
            st.text_input("Their server, if it is your own", key="server", placeholder="https://")
            st.form_submit_button("Name the committee", on_click=_name_committee)
        st.caption("The console reads a provider's key from its environment, as `OPENAI_API_KEY`.")
        embedded = st.checkbox("Or use the small built-in models")
        st.caption(
            "They need no key, and are for trying the loop: alone, they do no better than chance."
        )
    return embedded


@action
def _name_committee() -> str:
    names = name_committee(workspace(), st.session_state["models"], st.session_state["server"])
    # That takes up the new settings.
    workspace().learn()
    return f"The committee is {', '.join(names)}."


@action
def _run(uploads: list[Upload], embedded: bool, day_first: bool | None) -> None:
    state = st.session_state
    state["added"] = None
    state["added"] = added = add_and_run(
        workspace(), console().runner, uploads, embedded, day_first
    )
    clear_uploader("alerts")
    if added and not added.added + added.duplicates:
        raise InputError("No alert could be read from the upload, so no run was started.")


@st.fragment(run_every=1)
def _progress() -> None:
    if not (report := report_on(workspace(), console().runner)):
        return
    render("run", report=report)
    if report.state == "going" and may("run"):
        st.progress(report.share)
        st.button("Stop", icon=":material/stop_circle:", on_click=_stop)


@action
def _stop() -> None:
    console().runner.close()
    # The votes that had come are then decided.
    workspace().learn()
