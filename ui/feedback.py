"""Importing feedback, and undoing an import. Each is shown before it is done."""

from typing import Any

import streamlit as st

from triage import InputError, TriageError, Upload
from triage.domain.wording import counted
from triage.rules.feedback_columns import ROLES
from triage.rules.feedback_rows import headings_of
from triage.rules.imported import Imported
from ui.shared import (
    action,
    analyst,
    clear_uploader,
    escaped,
    may,
    one_page,
    render,
    show_failure,
    uploader_key,
    workspace,
)

_IGNORED = "(none)"


def feedback() -> None:
    if not may("lead"):
        st.info("A lead imports feedback.")
        return
    file = st.file_uploader(
        "A CSV, TSV, XLSX or JSON file with `id` and `verdict`, and if you like `comment`, "
        "`analyst`, `rule` and `when`",
        key=uploader_key("feedback"),
    )
    drafts = st.checkbox("Turn comments into draft rules", value=True)
    if file:
        _offer(Upload(file.name, file), file.file_id, drafts)
    for past in one_page(workspace().feedback.history()[::-1], "imports"):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            undone = f"; undone by {past.undone_by}" if past.undone_by else ""
            st.text(
                f"Import {past.number}: {past.file}, by {past.analyst}, "
                f"{past.made_at:%F %R} UTC{undone}",
                width="stretch",
            )
            if not undone and st.button("Undo this import", key=f"undo {past.number}"):
                _ask_to_undo(past.number)


def _offer(upload: Upload, file_id: str, drafts: bool) -> None:
    named: dict[str, str] = st.session_state.setdefault(f"columns {file_id}", {})
    options: dict[str, Any] = {
        "columns": dict(named),
        "spellings": _ask_spellings(file_id),
        "drafts": drafts,
        "analyst": analyst(),
    }
    try:
        with st.spinner("Trying it out…"):
            preview = workspace().feedback.import_file(upload, dry_run=True, **options)
    except InputError as error:
        preview = Imported(headings=headings_of(upload), columns=named)
        show_failure(error)
    with st.container(horizontal=True):
        for role in ROLES:
            choices = [_IGNORED, *preview.headings]
            key = f"{role} {file_id} {preview.columns.get(role)}"
            st.selectbox(
                role.capitalize(),
                choices,
                choices.index(preview.columns.get(role) or _IGNORED),
                key=key,
                on_change=_name_column,
                args=(named, role, key),
            )
    if preview.number or preview.rejections:
        render("feedback", done=preview, undoing=False)
    st.button(
        "Import",
        key=f"import {file_id} {options}",
        type="primary",
        on_click=_import,
        args=(upload, options),
        disabled=not preview.number,
    )


def _ask_spellings(file_id: str) -> dict[str, str]:
    spellings: dict[str, str] = {}
    with st.container(horizontal=True):
        for verdict in workspace().config.task.verdicts:
            words = st.text_input(
                f"Your other words for {escaped(verdict)}",
                key=f"words for {verdict} {file_id}",
                placeholder="Separated by commas",
                autocomplete="off",
            )
            spellings |= {word: verdict for word in words.split(",") if word.strip()}
    return spellings


def _name_column(named: dict[str, str], role: str, key: str) -> None:
    named[role] = "" if st.session_state[key] == _IGNORED else st.session_state[key]


@action
def _import(upload: Upload, options: dict[str, Any]) -> str:
    done = workspace().feedback.import_file(upload, **options)
    clear_uploader("feedback")
    return f"Imported {counted(done.labels, 'label')} and {counted(len(done.rules), 'rule')}."


@st.dialog("Undo an import", width="large")
def _ask_to_undo(number: int) -> None:
    try:
        render(
            "feedback",
            done=workspace().feedback.undo(number, analyst=analyst(), dry_run=True),
            undoing=True,
        )
    except TriageError as error:
        return show_failure(error)
    if st.button("Undo it", type="primary"):
        _undo(number)
        st.rerun()


@action
def _undo(number: int) -> str:
    done = workspace().feedback.undo(number, analyst=analyst())
    return f"Import {number} is undone: {counted(done.labels, 'label')} withdrawn."
