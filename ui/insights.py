"""How the loop is doing: the figures that matter, and the plots behind them."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import streamlit as st

from triage import Rule
from triage.insight.overview import SAMPLED_BALLOTS
from ui import plots
from ui.rule_editor import edit_rule
from ui.shared import console, one_page, recorded, render, tabs, workspace

_MAX_EVALUATIONS_PLOTTED = 20


def insights() -> None:
    if (report := st.query_params.get("report")) is not None:
        return _report(report)
    views = {
        "Overview": _overview,
        "Drift": _drift,
        "Gray-zone map": _zones,
        "Evaluations": _evaluations,
    }
    tabs("insights", views)


def _panel(title: str, note: str, chart: plots.Spec | None, when_empty: str) -> None:
    with st.container(border=True, gap="xsmall", height="stretch"):
        st.markdown(f"**{title}**", help=note)
        if chart:
            st.vega_lite_chart(spec=chart, width="stretch", height=250)
        else:
            st.caption(when_empty)


def _overview() -> None:
    found = workspace().overview()
    if not found.outcomes:
        st.info("There is nothing to plot yet. Upload alerts under Cases, and run them.")
        return
    render("headline", figures=found.headline)
    verdicts = workspace().config.task.verdicts
    sampled = f"From first rounds: all, or a sample of about {SAMPLED_BALLOTS:,}."
    unvoted = "No case has votes yet. Start a run under Cases."
    panels = [
        (
            "Where cases end up",
            "By who decided them, or where they wait.",
            plots.outcomes(found.outcomes, verdicts),
            "",
        ),
        (
            "Split rate over time",
            f"The share of cases whose votes disagree. {sampled}",
            plots.splits(found.splits),
            unvoted,
        ),
        (
            "Members",
            f"Flips: against itself. Dissent: not with the majority. {sampled}",
            plots.members(found.members),
            unvoted,
        ),
        (
            "Labels spent, cases resolved",
            "Cases that precedents or memory now decide, by the labels given until then.",
            plots.payoff(found.payoff),
            "Label a few cases under Review to see what they resolve.",
        ),
        (
            "Bound on missed attacks and errors",
            "At 95% confidence. A source is trusted once its bound is under its limit.",
            plots.bounds(found.trust),
            "Answer spot checks, and each source gets a bound here.",
        ),
        (
            "Calls and cost",
            "By day and member.",
            plots.costs(found.costs),
            "No model has been called.",
        ),
    ]
    with st.container(horizontal=True, key="panels"):
        for panel in panels:
            _panel(*panel)
    if found.trust:
        render("section", title="Trust")
        render("trust", trust=found.trust)


@st.fragment(run_every=1)
def _survey_state(shown: dict[str, Any] | None) -> None:
    surveyor = console().surveyor
    if not surveyor.busy and surveyor.result is not shown:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            "Refresh", icon=":material/refresh:", on_click=surveyor.request, disabled=surveyor.busy
        )
        render(
            "survey",
            at=shown and datetime.fromtimestamp(shown["at"], UTC),
            stale=_is_stale(shown),
            busy=surveyor.busy,
            problem=surveyor.problem,
        )


def _is_stale(found: dict[str, Any] | None) -> bool:
    return not found or tuple(found["version"]) != workspace().review.version()


def _survey() -> dict[str, Any] | None:
    """Asked for once a visit: in a busy workspace, each would be out of date as it ended."""
    surveyor, state = console().surveyor, st.session_state
    found: dict[str, Any] | None = surveyor.result
    # The state of a widget is dropped when a page is drawn without it.
    if "surveyed" not in state and _is_stale(found) and not surveyor.busy:
        surveyor.request()
    with st.container(key="hidden-surveyed"):
        st.checkbox("Surveyed", key="surveyed")
    _survey_state(found)
    return found


def _drift() -> None:
    st.caption("Whether recent alerts, verdicts or labels differ from those before them.")
    if not (found := _survey()):
        return
    if note := found["drift"]["note"]:
        st.info(f"{note} Come back when more have arrived.")
        return
    render("drift", drift=found["drift"], sentence=found["sentence"])
    with st.container(horizontal=True, key="panels"):
        for change in found["changes"]:
            sign = ":material/warning: " if change["changed"] else ""
            note, chart = (
                "The share before, and in the recent window.",
                plots.moves(change["moved"]),
            )
            _panel(f"{sign}{change['name']}", note, chart, change["summary"].capitalize())


def _zones() -> None:
    st.caption("Each circle is a group of similar cases. The more orange, the more votes split.")
    if not (found := _survey()):
        return
    if not (zones := found["zones"]):
        st.info("There are no cases to map. Upload alerts under Cases.")
        return
    left, right = st.columns([2, 3])
    left.vega_lite_chart(spec=plots.zone_map(zones), width="stretch", height=420)
    with right:
        for number, zone in one_page(list(enumerate(zones, 1)), "zones"):
            with st.container(border=True, gap="xsmall"):
                render("zone", zone=zone, number=number)
                draft = zone["suggestion"]
                if draft and st.button("Draft this rule", key=f"zone {number} {draft['when']}"):
                    edit_rule(Rule(draft["text"], draft["verdict"], draft["when"]))


def _evaluations() -> None:
    if not (stored := workspace().evaluations()):
        st.info("No evaluation is stored. `triage eval FILE` measures how often an agent flips.")
        return
    chart = plots.evaluations(stored[-_MAX_EVALUATIONS_PLOTTED:])
    st.vega_lite_chart(spec=chart, width="stretch", height=280)
    render("evaluations", stored=one_page(stored[::-1], "evaluations"), reports=_reports())


def _reports() -> dict[str, Path]:
    return {path.stem: path for path in (workspace().folder / "evaluations").glob("*.html")}


def _report(number: str) -> None:
    with st.container(horizontal=True):
        st.button("Insights", icon=":material/arrow_back:", on_click=st.query_params.clear)
        if not (path := _reports().get(number)):
            st.info("This workspace's folder has no such report.")
            return
        page = path.read_text("utf-8")
        name = f"evaluation-{path.name}"
        st.download_button("Download", recorded(name, page), name, on_click="ignore")
    with st.container(key="report"):
        st.iframe(page, height=600)
