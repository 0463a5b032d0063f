"""The three queues, one case at a time."""

import streamlit as st

from triage import Filter
from triage.domain.source import SEVERITIES
from ui.intake import first_run, is_onboarding
from ui.judging import judge, judge_linked
from ui.last_step import late_reason, mark_drawn, undo
from ui.shared import render, shift, workspace


def disagreements() -> None:
    _page("disagreement", "Nothing disagrees. To triage more alerts, upload them under Cases.")


def novel() -> None:
    _page(
        "novel",
        "Nothing novel waits. A case comes here when the committee dismisses it, though it is "
        "unlike all that you have labelled. Label more cases under Review to sharpen that.",
    )


def spot_checks() -> None:
    _page(
        "spot-check",
        "No spot check waits. A few of the machine's decisions are drawn at random, for you to "
        "judge blind. Come back after the next run: your answers are how it earns trust.",
    )


def _page(lane: str, when_empty: str) -> None:
    if linked := st.query_params.get("case"):
        return judge_linked(linked, "Go to the queue")
    only, undone = _filter(lane), st.session_state.pop("undone", None)
    late_reason(lane)
    item = None if is_onboarding() else shift().current(lane, only)
    render("elsewhere", case=undone, item=item)
    if item:
        return judge(workspace().show(item.ref), lane, item, only)
    health = workspace().health()
    if is_onboarding() or health.by_status.total() == health.by_status["pending"]:
        return first_run(health.by_status["pending"])
    if not health.waiting[lane]:
        st.info(when_empty)
    elif only != Filter():
        st.info("No free case matches the filter. Clear it to see the others.")
    else:
        st.info("Colleagues have the cases that are left on their screens.")
    with st.container(horizontal=True):
        st.button("Look again")
        st.button(
            "Undo",
            key="undo last",
            shortcut="U",
            on_click=undo,
            args=(lane,),
            disabled=not shift().last_step(lane),
        )
    mark_drawn()


def _filter(lane: str) -> Filter:
    with st.container(horizontal=True, key="filter", gap="xsmall", wrap=False):
        text = st.text_input(
            "Filter",
            key=f"filter {lane}",
            placeholder="Filter by any word",
            label_visibility="collapsed",
            icon=":material/filter_list:",
            autocomplete="off",
        )
        severity = st.selectbox(
            "Least severity",
            SEVERITIES[1:],
            index=None,
            key=f"severity {lane}",
            placeholder="Any severity",
            format_func=lambda name: f"At least {name}",
            label_visibility="collapsed",
        )
    return Filter(text.strip(), severity)
