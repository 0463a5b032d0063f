"""All decisions: search, explain, correct and download them; add alerts and start a run."""

import io
from functools import partial

import streamlit as st

from triage import Filter, Upload, Workspace
from triage.domain.member_config import EMBEDDED_NOTICE
from triage.domain.source import SEVERITIES
from triage.domain.wording import counted, dollars
from triage.review.export import write_decisions
from ui.judging import judge
from ui.shared import action, console, render, tabs, workspace

_PAGE = 50
_STATUSES = ("review", "parked", "pending", "provisional", "settled")
_SOURCES = ("analyst", "precedent", "committee", "memory", "rule")


def cases() -> None:
    if linked := st.query_params.get("case"):
        st.button("All cases", icon=":material/arrow_back:", on_click=st.query_params.clear)
        return judge(workspace().show(linked))
    tabs("cases", {"Search": _search, "Add alerts": _intake})


def _search() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        text = st.text_input("Words in the id, title or fields", autocomplete="off")
        severity, status, verdict, source = (
            st.selectbox(label, options, index=None, placeholder="Any", width=150)
            for label, options in (
                ("Least severity", SEVERITIES[1:]),
                ("Status", _STATUSES),
                ("Verdict", workspace().config.task.verdicts),
                ("Decided by", _SOURCES),
            )
        )
        only = Filter(text.strip(), severity, status, verdict, source)
        page = st.number_input("Page", 1, 1_000_000, key=f"page {only}", width=120)
        with st.popover("Download", icon=":material/download:"):
            for form, name in (
                ("csv", "decisions.csv"),
                ("jsonl", "decisions.jsonl"),
                ("ocsf", "findings.jsonl"),
            ):
                st.download_button(
                    form.upper(), partial(_exported, workspace(), only, form), name, width="stretch"
                )
    if found := workspace().review.search(only, _PAGE, (page - 1) * _PAGE):
        render("decisions", decisions=found)
    elif only == Filter() and page == 1:
        st.info("There are no cases yet. Upload an export of your alerts under “Add alerts”.")
    else:
        st.info("No case matches. Try fewer words, or the first page.")


def _exported(source: Workspace, only: Filter, form: str) -> str:
    out = io.StringIO(newline="")
    write_decisions(source.decisions(only=only), form, source.config.task, out)
    return out.getvalue()


def _intake() -> None:
    files = st.file_uploader(
        "Exports of alerts: JSON, JSON Lines, CSV, XLSX or text, gzipped or not",
        accept_multiple_files=True,
        key=f"alerts {st.session_state.get('uploads', 0)}",
    )
    embedded = False
    if not workspace().config.committee:
        embedded = st.checkbox("There is no committee: use the small built-in models")
        st.caption(EMBEDDED_NOTICE)
    st.button(
        "Add and run" if files else "Run on the open cases",
        type="primary",
        on_click=_run,
        args=([Upload(file.name, file) for file in files or ()], embedded),
    )
    if rejections := st.session_state.get("rejections"):
        st.code("\n".join(rejections), language=None, wrap_lines=True)
    _progress()


@action
def _run(uploads: list[Upload], embedded: bool) -> str:
    added = workspace().add(*uploads)
    console().runner.request(embedded=embedded)
    st.session_state["uploads"] = st.session_state.get("uploads", 0) + 1
    st.session_state["rejections"] = list(map(str, added.rejections))
    counts = ", ".join(f"{count:,} {name}" for name, count in added.counts.items())
    return f"Cases: {counts}. The run has started." if uploads else "The run has started."


@st.fragment(run_every=1)
def _progress() -> None:
    runner = console().runner
    if runner.busy:
        step, done, total = runner.progress or ("Starting", 0, None)
        count = f": {done:,} of {total:,}" if total else ""
        st.progress(
            min(done / total, 1.0) if total else 0, f"{step}{count}. You may close this tab."
        )
    elif work := runner.result:
        cost = dollars(work["cost"])
        st.text(f"The run has finished, with {counted(work['calls'], 'call')}. Cost: {cost}.")
