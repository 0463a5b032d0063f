"""Who did what, and when."""

from functools import partial

import streamlit as st

from triage import Workspace
from triage.admin.audit import ACTIONS, as_line
from ui.shared import render, workspace

_PAGE = 50


def audit() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        who = st.text_input("Who", placeholder="Any part of a name", autocomplete="off").strip()
        action = st.selectbox("Action", ACTIONS, index=None, placeholder="Any", width=190)
        page = st.number_input("Page", 1, 2000, key=f"audit page {who} {action}", width=120)
        lines = partial(_exported, workspace(), who, action)
        st.download_button(
            "Download", lines, "audit.jsonl", icon=":material/download:", on_click="ignore"
        )
    found = list(workspace().audit(who=who, action=action, newest=page * _PAGE))
    if shown := found[(page - 1) * _PAGE :]:
        render("audit", entries=shown)
    elif who or action or page > 1:
        st.info("Nothing matches. Clear the filter, or go to the first page.")
    else:
        st.info("Nobody has done anything yet. Labels, rules, imports and downloads appear here.")


def _exported(source: Workspace, who: str, action: str | None) -> str:
    return "".join(map(as_line, source.audit(who=who, action=action)))
