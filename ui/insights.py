"""How the loop is doing, as plots."""

import time
from typing import Any

import streamlit as st

from triage import Rule
from triage.insight.overview import SAMPLED_BALLOTS
from ui import plots
from ui.rule_editor import edit_rule
from ui.shared import console, render, tabs, workspace

_FRESH_SECONDS, _ZONES_LISTED = 600, 12


def insights() -> None:
    views = {
        "Overview": _overview,
        "Drift": _drift,
        "Gray-zone map": _zones,
        "Evaluations": _evaluations,
    }
    tabs("insights", views)


def _panel(place: Any, title: str, note: str, chart: plots.Spec | None, when_empty: str) -> None:
    with place.container(border=True, gap="xsmall", height="stretch"):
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
        ("Split rate over time", sampled, plots.splits(found.splits), unvoted),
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
    for place, panel in zip([*st.columns(3), *st.columns(3)], panels, strict=True):
        _panel(place, *panel)


@st.fragment(run_every=1)
def _await_survey() -> None:
    if not console().surveyor.busy:
        st.rerun()
    st.caption("Looking through the cases…")


def _survey() -> dict[str, Any] | None:
    surveyor = console().surveyor
    found: dict[str, Any] | None = surveyor.result
    old = not surveyor.problem and (not found or time.time() - found["at"] > _FRESH_SECONDS)
    if not surveyor.busy and (st.button("Refresh", icon=":material/refresh:") or old):
        surveyor.request()
    if surveyor.busy:
        _await_survey()
    elif surveyor.problem:
        st.text(surveyor.problem)
    return found


def _drift() -> None:
    if not (found := _survey()):
        return
    if note := found["drift"]["note"]:
        st.info(f"{note} Come back when more have arrived.")
        return
    for place, change in zip(st.columns(3), found["changes"], strict=True):
        sign = ":material/warning: " if change["changed"] else ""
        note = "The share before, and in the recent window."
        _panel(
            place, f"{sign}{change['name']}", note, plots.moves(change["moved"]), change["summary"]
        )
    render("drift", drift=found["drift"])


def _zones() -> None:
    if not (found := _survey()):
        return
    if not (zones := found["zones"]):
        st.info("There are no cases to map. Upload alerts under Cases.")
        return
    left, right = st.columns([2, 3])
    left.vega_lite_chart(spec=plots.zone_map(zones), width="stretch", height=520)
    for number, zone in enumerate(zones[:_ZONES_LISTED], 1):
        with right.container(border=True, horizontal=True, vertical_alignment="center", wrap=False):
            render("zone", zone=zone, number=number)
            if (draft := zone["suggestion"]) and st.button("Draft this rule", key=f"zone {number}"):
                edit_rule(Rule(draft["text"], draft["verdict"], draft["when"]))


def _evaluations() -> None:
    if not (stored := workspace().evaluations()[-20:]):
        st.info("No evaluation is stored. `triage eval FILE` measures how often an agent flips.")
        return
    st.vega_lite_chart(spec=plots.evaluations(stored), width="stretch", height=280)
    render("evaluations", stored=stored[::-1])
