"""Starting from a labelled history."""

import streamlit as st

from triage import Upload
from triage.domain.wording import counted, dollars
from triage.simulation.report import MINUTES_A_CASE, describe_onboarding, onboarding_page
from ui.shared import analyst, escaped, may, recorded, render, workspace
lazy from triage.simulation.onboarding import Onboarded, onboard


def onboarding() -> None:
    if not may("lead"):
        st.caption("A lead can start from the team's labelled history.")
        return
    st.caption(
        "Past alerts with your analysts' verdicts are replayed in time order. You get a report of "
        "what would have been closed and missed, and memory starts with the trust that it earns."
    )
    files = st.file_uploader("Past alerts", accept_multiple_files=True, key="history")
    truth = st.file_uploader("Their verdicts, as id and verdict, unless the alerts hold them")
    sample = st.checkbox("Only some have a verdict, and those were picked at random")
    minutes = st.number_input(
        "Minutes that an alert takes an analyst", 0.0, 1440.0, MINUTES_A_CASE, 1.0, width=260
    )
    names = [file.file_id for file in (*files, truth) if file] + [str(sample)]
    asked = st.session_state.get("onboarded", ([], None))[0] == names
    approved = asked and bool(st.session_state.get("ask the committee"))
    if st.button("Replay the history", type="primary", disabled=not files) or approved:
        uploads = [Upload(file.name, file) for file in files]
        st.session_state["onboarded"] = (
            names,
            _onboard(uploads, Upload(truth.name, truth) if truth else None, sample, approved),
        )
    if found := st.session_state.get("onboarded"):
        _show(found[1], minutes)


def _onboard(files: list[Upload], truth: Upload | None, sample: bool, approved: bool) -> Onboarded:
    bar = st.progress(0, "Replaying. Keep this tab open.")

    def progress(step: str, done: int, total: int | None) -> None:
        bar.progress(min(done / total, 1.0) if total else 0, f"{step}. Keep this tab open.")

    done = onboard(
        workspace(),
        *files,
        truth=truth,
        sample=sample,
        approve=lambda work: approved,
        analyst=analyst(),
        progress=progress,
    )
    bar.empty()
    return done


def _show(done: Onboarded, minutes: float) -> None:
    task = workspace().config.task
    render("onboarded", lines=describe_onboarding(done, task), trust=done.trust)
    with st.container(horizontal=True):
        st.download_button(
            "Download the report",
            recorded("onboarding report", onboarding_page(done, task, minutes)),
            "onboarding.html",
            "text/html",
            on_click="ignore",
        )
        if done.estimate and not done.work:
            calls, cost = counted(done.estimate.calls, "call"), escaped(dollars(done.estimate.cost))
            st.button(
                f"Test the committee with at most {calls}. Cost: {cost}", key="ask the committee"
            )
