"""All decisions: search, explain, correct and download them."""

import io
from functools import partial

import streamlit as st

from triage import Filter, Workspace
from triage.domain.source import SEVERITIES
from triage.review.export import write_decisions
from ui.intake import HISTORY, intake
from ui.judging import judge_linked
from ui.live import REFRESH_SECONDS, latest
from ui.onboarding import onboarding
from ui.shared import render, tabs, workspace

_PAGE = 50
_STATUSES = ("review", "parked", "pending", "provisional", "settled")
_SOURCES = ("analyst", "precedent", "committee", "memory", "rule")
_DOWNLOADS = {"csv": "decisions.csv", "jsonl": "decisions.jsonl", "ocsf": "findings.jsonl"}


def cases() -> None:
    if linked := st.query_params.get("case"):
        return judge_linked(linked, "All cases")
    tabs("cases", {"Search": _search, "Add alerts": intake, HISTORY: onboarding})


def _search() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", key="search"):
        text = st.text_input("Words in the id, title or fields", key="words", autocomplete="off")
        chosen = (
            st.selectbox(label, options, index=None, placeholder="Any", key=label, width=140)
            for label, options in (
                ("Least severity", SEVERITIES[1:]),
                ("Status", _STATUSES),
                ("Verdict", workspace().config.task.verdicts),
                ("Decided by", _SOURCES),
                ("Labelled by", workspace().review.analysts()),
            )
        )
        only = Filter(text.strip(), *chosen)
        with st.popover("Download", icon=":material/download:"):
            st.caption("Every match, in the order of the list.")
            for form, name in _DOWNLOADS.items():
                data = partial(_exported, workspace(), only, form)
                # A rerun would replace the callable before the browser had asked for it.
                st.download_button(form.upper(), data, name, on_click="ignore", width="stretch")
    _matches(only)


@st.fragment(run_every=REFRESH_SECONDS)
def _matches(only: Filter) -> None:
    page = st.session_state.get(f"page {only}", 1)
    load = partial(workspace().review.matches, only, _PAGE, (page - 1) * _PAGE)
    found = latest(load, "matches", only, page)
    if not found.count and only == Filter():
        st.info("There are no cases yet. Upload an export of your alerts under “Add alerts”.")
        return
    render("matches", found=found, first=(page - 1) * _PAGE + 1)
    if found.count > _PAGE or page > 1:
        st.number_input("Page", 1, key=f"page {only}", width=140)


def _exported(source: Workspace, only: Filter, form: str) -> str:
    out = io.StringIO(newline="")
    write_decisions(source.review.every_match(only), form, source.config.task, out)
    return out.getvalue()
