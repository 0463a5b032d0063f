"""The dialogs in which a rule is written, tested, saved and retired."""

from dataclasses import replace

import streamlit as st

from triage import Rule, Saved, TriageError, Trial
from triage.domain.rule_wording import with_verdict
from triage.domain.wording import counted, dollars
from triage.rules.editing import edited
from triage.rules.files import read_expiry
from ui.shared import analyst, escaped, may, render, show_failure, workspace
lazy from triage.committee.runner import Work

_NO_VERDICT, _ALWAYS_ASK = "No verdict", "Always ask a person"


def edit_rule(start: Rule) -> None:
    """The dialog keeps to the version that it was opened with, so it overwrites no later one."""
    said = _ALWAYS_ASK if start.always_ask else start.verdict or _NO_VERDICT
    st.session_state.update({"rule text": start.text, "rule verdict": said, "rule said": said})
    _editor(start)


@st.dialog("Rule", width="large")
def _editor(start: Rule) -> None:
    try:
        rule = _fields(start)
        if rule.text.strip():
            _test_and_save(replace(rule, author=analyst()))
        else:
            st.caption("Write the rule as you would tell it to a new colleague. It is then tested.")
    except TriageError as error:
        show_failure(error)


def _follow_verdict() -> None:
    state = st.session_state
    old, state["rule said"] = state["rule said"], state["rule verdict"]
    if {old, state["rule said"]} <= {*workspace().config.task.verdicts}:
        state["rule text"] = with_verdict(state["rule text"], old, state["rule said"])


def _fields(start: Rule) -> Rule:
    verdicts = workspace().config.task.verdicts
    text = st.text_area(
        "Text",
        key="rule text",
        height=68,
        placeholder="A password spray with no successful login is benign.",
    )
    with st.container(horizontal=True):
        when = st.text_input(
            "Only when",
            start.when or "",
            placeholder="title contains spray and successful_logins = 0",
            help="Optional. Tests: =, !=, <, >, contains, matches (wildcards), in (values, a "
            "network or a @list), between, exists; joined by and, or, not. With a condition and a "
            "verdict, a rule resolves splits itself. Otherwise it acts through the prompt.",
        )
        options = [_NO_VERDICT, *verdicts, _ALWAYS_ASK]
        said = st.selectbox(
            "Verdict", options, key="rule verdict", on_change=_follow_verdict, width=200
        )
        day = st.text_input(
            "Last day", start.last_day, placeholder="YYYY-MM-DD, or none", width=170
        )
    return edited(
        start,
        text=text,
        when=when.strip() or None,
        verdict=said if said in verdicts else None,
        always_ask=said == _ALWAYS_ASK,
        expires=start.expires if day == start.last_day else read_expiry(day),
        state="active",
    )


def _test_and_save(rule: Rule) -> None:
    estimates: list[Work] = []
    state = st.session_state

    def approve(work: Work) -> bool:
        estimates.append(work)
        return bool(state.get(f"vote {rule.meaning}"))

    rule = replace(
        rule, override=state.get(f"override {rule.meaning}", "").strip() or rule.override
    )
    with st.spinner("Testing…"):
        by_votes = state.get(f"estimate {rule.meaning}")
        (trial,) = workspace().rules.test(rule, approve=approve if by_votes else None)
    render("trial", trial=trial)
    if trial.acts_through_prompt and workspace().config.committee:
        st.toggle(
            "Test it with the committee, on the nearest cases", key=f"estimate {rule.meaning}"
        )
        if estimates and trial.revoted is None:
            cost = escaped(dollars(estimates[0].cost))
            st.button(
                f"Make {counted(estimates[0].calls, 'call')}. Cost: {cost}",
                key=f"vote {rule.meaning}",
            )
    if trial.dismissed_attacks:
        st.text_input(
            "It may dismiss labelled attacks. To insist, say why", key=f"override {rule.meaning}"
        )
    with st.container(horizontal=True):
        blocked = bool(trial.dismissed_attacks and not rule.override) or not may("lead")
        if st.button("Activate", key=f"activate {_shown(trial)}", type="primary", disabled=blocked):
            _save(rule)
        in_force = rule.id and workspace().rules.get(rule.id).state == "active"
        if not in_force and st.button("Save as a draft"):
            _save(replace(rule, state="draft", override=None))
        st.caption(
            "Only what was tested above is saved: a click on an untested edit tests it."
            if may("lead")
            else "A lead activates rules."
        )


def _shown(trial: Trial) -> int:
    """For a button's key: a click counts only for the very trial that was on the screen."""
    attacks = [move.ref for move in trial.moves if move.leaves_escalations]
    return hash((trial.rule.meaning, trial.rule.expires, *trial.dismissed_attacks, *attacks))


@st.dialog("Retire", width="large")
def retire_rule(start: Rule) -> None:
    try:
        (trial,) = workspace().rules.test(rule := edited(start, state="retired", author=analyst()))
        render("rule", rule=start, record=False)
        render("trial", trial=trial)
        if st.button("Retire it", key=f"retire {_shown(trial)}", type="primary"):
            _save(rule)
    except TriageError as error:
        show_failure(error)


def _save(rule: Rule) -> None:
    with st.spinner("Deciding the cases that it bears on…"):
        (saved,) = workspace().rules.save([rule])
    st.session_state.update(outcome=(not saved.held, _describe(saved)), labelled=None)
    st.rerun()


def _describe(saved: Saved) -> str:
    if saved.held:
        return f"Rule {saved.rule.id} did not take effect: {saved.held}."
    clears = saved.trial.clears if saved.trial else 0
    effect = f" It cleared {counted(clears, 'waiting case')}." if clears else ""
    return f"Rule {saved.rule.id} is {saved.rule.standing.replace('draft', 'a draft')}.{effect}"
