"""What every page uses: the workspace, messages between reruns, and inert text."""

import re
from collections.abc import Callable

import streamlit as st

from triage import TriageError, Workspace, config_version


@st.cache_resource(show_spinner=False, max_entries=1)
def _open(version: int) -> Workspace:
    return Workspace()


def workspace() -> Workspace:
    """One for all sessions, opened again when triage.toml changes."""
    return _open(config_version())


def escaped(text: str) -> str:
    """For the team's own words, such as verdicts, in places that read Markdown."""
    return re.sub(r"([^\w\s]|_)", r"\\\1", text)


def attempt(action: Callable[[], str]) -> None:
    """Run a button's action, and keep what it says for the page that follows."""
    try:
        st.session_state["outcome"] = (True, action())
    except TriageError as error:
        st.session_state["outcome"] = (False, str(error))


def show_outcome() -> None:
    if outcome := st.session_state.pop("outcome", None):
        done, message = outcome
        with st.container(horizontal=True, vertical_alignment="center"):
            st.badge("Saved" if done else "Not done", color="green" if done else "red")
            st.text(message)


def footer() -> None:
    if problem := workspace().learning_problem:
        st.warning("Labels are saved, but memory could not be refitted.")
        st.text(problem)
