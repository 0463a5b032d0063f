"""The organisation's named lists."""

import streamlit as st

from triage import Upload
from ui.shared import action, analyst, clear_uploader, may, render, uploader_key, workspace


def lists() -> None:
    st.caption(
        "Such as scanners, VIPs or assets. A rule uses one as `user in @vips`, and each "
        "case shows the rows that it names."
    )
    render("lists", lists=workspace().lists.list())
    if not may("lead"):
        return
    key = uploader_key("list")
    name = st.text_input("Name", placeholder="vips", key=f"name of {key}", width=260).strip()
    file = st.file_uploader("A table with headings, or one entry on each line", key=key)
    if name and file:
        upload = Upload(file.name, file)
        change = workspace().lists.import_file(name, upload, author=analyst(), dry_run=True)
        render("list_change", change=change)
        override = st.text_input("To insist, say why") if change.dismissed_attacks else ""
        st.button(
            "Import the list",
            key=f"import {name} {file.file_id}",
            type="primary",
            disabled=bool(change.dismissed_attacks and not override.strip()),
            on_click=_import,
            args=(name, upload, override),
        )


@action
def _import(name: str, upload: Upload, override: str) -> str:
    done = workspace().lists.import_file(name, upload, override=override, author=analyst())
    clear_uploader("list")
    return f"@{done.name} is at version {done.version}, with {done.entries:,} entries."
