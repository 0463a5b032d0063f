"""An analyst's own labels and parked cases, and the summary of the shift."""

import streamlit as st

from triage.review.own_work import OwnWork
from ui.judging import unpark
from ui.shared import analyst, one_page, recorded, render, workspace

_PERIODS = {"8 hours": 8, "12 hours": 12, "24 hours": 24, "7 days": 168, "30 days": 720}


def my_work() -> None:
    period = st.selectbox("The last", _PERIODS, index=1, width=160)
    work = workspace().review.work_of(analyst(), _PERIODS[period])
    with st.container(horizontal=True, key="halves"):
        with st.container(gap="xsmall"):
            _handover(work)
            _parked(work)
        with st.container(gap="xsmall"):
            render("section", title=f"Your labels: {len(work.labels):,}")
            render("own_labels", labels=one_page(work.labels, "labels"))


def _handover(work: OwnWork) -> None:
    render("section", title="To hand over")
    st.code(work.summary, language=None, wrap_lines=True)
    st.download_button(
        "Download",
        recorded("handover", work.summary),
        "handover.txt",
        icon=":material/download:",
        on_click="ignore",
    )


def _parked(work: OwnWork) -> None:
    render("section", title=f"Parked by you: {sum(len(p.cases) for p in work.parked):,}")
    if not work.parked:
        st.caption("“Needs more information”, on a case, parks it here.")
    for parking in one_page(work.parked, "parked"):
        with st.container(border=True, gap="xsmall"):
            render("parking", parking=parking)
            refs = tuple(case.ref for case in parking.cases)
            st.button("Return to the queue", key=f"unpark {refs[0]}", on_click=unpark, args=refs)
