"""The team's policy rules."""

import streamlit as st

from triage import InputError, Saved
from ui.shared import attempt, show_outcome, workspace


def rules() -> None:
    with st.container():
        show_outcome()
    with st.form("new rule", enter_to_submit=False):
        st.text_area(
            "New rule",
            key="rule text",
            placeholder="A password spray with no successful login is benign.",
        )
        with st.container(horizontal=True):
            st.text_input(
                "Only when (optional)",
                key="rule when",
                placeholder="title contains spray and successful_logins = 0",
            )
            st.selectbox(
                "Verdict (optional)",
                workspace().config.task.verdicts,
                index=None,
                key="rule verdict",
                width=220,
            )
        st.form_submit_button("Add rule", type="primary", on_click=attempt, args=(_add,))
    current = [rule for rule in workspace().rules.list() if rule.state != "retired"]
    if not current:
        st.info("There are no rules yet. Each one that you add goes into the next run's prompts.")
    for rule in reversed(current):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.badge(rule.standing, color="green" if rule.in_force else "gray", width=70)
            scope = f"\n{rule.verdict or 'Applies'} when {rule.when}" if rule.when else ""
            wording = f", worded by {rule.worded_by}" if rule.worded_by else ""
            st.text(
                f"{rule.text}{scope}\nRule {rule.id}, by {rule.author}{wording}. Cases touched: "
                f"{rule.touched}; splits resolved: {rule.resolved}; overruled: {rule.overruled}.",
                width="stretch",
            )
            if rule.state == "draft":
                st.button(
                    "Activate", key=f"activate {rule.id}", on_click=_activate, args=(rule.id,)
                )
            st.button("Retire", key=f"retire {rule.id}", on_click=_retire, args=(rule.id,))


def _outcome(saved: Saved) -> str:
    if saved.held:
        raise InputError(f"Rule {saved.rule.id} stays a draft: {saved.held}.")
    return f"Rule {saved.rule.id} is {saved.rule.standing}."


def _add() -> str:
    state = st.session_state
    saved = workspace().rules.add(
        state["rule text"], verdict=state["rule verdict"], when=state["rule when"]
    )
    state.update({"rule text": "", "rule when": "", "rule verdict": None})
    return _outcome(saved)


def _activate(number: int) -> None:
    attempt(lambda: _outcome(workspace().rules.activate(number)))


def _retire(number: int) -> None:
    attempt(lambda: _outcome(workspace().rules.retire(number)))
