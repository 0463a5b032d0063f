"""The team's policy rules."""

import streamlit as st

from ui.shared import attempt, show_outcome, workspace


def rules() -> None:
    with st.container():
        show_outcome()
    with st.form("new rule", clear_on_submit=True):
        st.text_area(
            "New rule",
            key="rule text",
            placeholder="A password spray with no successful login is benign.",
        )
        st.form_submit_button("Add rule", type="primary", on_click=attempt, args=(_add,))
    active = [rule for rule in workspace().rules() if rule.state == "active"]
    if not active:
        st.info("There are no rules yet. Each one that you add goes into the next run's prompts.")
    for rule in reversed(active):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            byline = f"Rule {rule.id}, by {rule.author} on {rule.written_at:%Y-%m-%d}"
            st.text(f"{rule.text}\n{byline}", width="stretch")
            st.button("Retire", key=f"retire {rule.id}", on_click=_retire, args=(rule.id,))


def _add() -> str:
    rule = workspace().add_rule(st.session_state["rule text"])
    return f"Rule {rule.id} is active. The next run puts it in the prompts of open cases."


def _retire(number: int) -> None:
    attempt(lambda: f"Rule {workspace().retire_rule(number).id} is retired.")
