"""The team's policy rules, and those that the labels suggest."""

import streamlit as st

from triage import Rule
from ui.feedback import feedback
from ui.lists import lists
from ui.rule_editor import edit_rule, retire_rule
from ui.shared import may, one_page, render, tabs, workspace

_STANDINGS = ("active", "draft", "expired", "retired")


def rules() -> None:
    tabs(
        "rules",
        {"Rules": _rule_book, "Proposals": _proposals, "Import feedback": feedback, "Lists": lists},
    )


def _rule_book() -> None:
    st.caption(
        "Your policy in plain words, which the models are told. A rule that also has a condition "
        "and a verdict decides the matching cases on which the votes split."
    )
    everything = workspace().rules.list()
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button(
            "New rule", type="primary", icon=":material/add:", disabled=not may("analyst")
        ):
            edit_rule(Rule(""))
        words = st.text_input(
            "Search rules", placeholder="Search", label_visibility="collapsed", width=260
        ).casefold()
        shown = st.pills(
            "Show",
            _STANDINGS,
            selection_mode="multi",
            default=_STANDINGS[:3],
            label_visibility="collapsed",
        )
        worried = sum(bool(rule.concerns) for rule in everything)
        upkeep = worried and st.toggle(f"Only the {worried:,} to look at", key="upkeep")
        st.download_button(
            "Export as YAML",
            workspace().rules.export,
            "rules.yaml",
            type="tertiary",
            icon=":material/download:",
        )
    if not everything:
        st.info("There are no rules yet. Write one, or use “Make this a rule” on a case.")
    found = [
        r
        for r in everything
        if r.standing in shown
        and words in f"{r.text} {r.when}".casefold()
        and (r.concerns or not upkeep)
    ]
    # The newest first, but an import's drafts stay in the order of their benefit.
    firsts = {rule.origin: rule.id for rule in reversed(everything) if rule.origin}
    for rule in one_page(
        sorted(found, key=lambda r: (-firsts.get(r.origin or 0, r.id), r.id)), "rules"
    ):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            render("rule", rule=rule, record=True)
            # A click is for the version on the screen.
            key, stored = f"{rule.id} {rule.version}", rule.stored
            if st.button(
                "Edit or test" if rule.state == "active" else "Test and activate", key=f"edit {key}"
            ):
                edit_rule(stored)
            if st.button("History", key=f"history {key}"):
                _history(rule.id)
            may_retire = may("lead" if rule.state == "active" else "analyst")
            if rule.state != "retired" and may_retire and st.button("Retire", key=f"retire {key}"):
                retire_rule(stored)


@st.dialog("History", width="large")
def _history(number: int) -> None:
    render("rule_history", versions=workspace().rules.history(number))


def _proposals() -> None:
    st.caption("Rules that your labels suggest. None acts until it is activated.")
    # They take seconds, so they are kept until the labels or the rules change.
    stamp = (
        workspace().totals().by_source["analyst"],
        [r.version for r in workspace().rules.list()],
    )
    if st.session_state.get("proposals", [None])[0] != stamp:
        with st.spinner("Looking through the labels…"):
            st.session_state["proposals"] = (stamp, workspace().rules.propose())
    if not (found := st.session_state["proposals"][1]):
        st.info("The labels suggest no new rule. One takes at least three that agree.")
    for proposal in found:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            render("proposal", proposal=proposal)
            if st.button("Test and activate", key=f"propose {proposal.verdict} {proposal.when}"):
                edit_rule(proposal.rule)
